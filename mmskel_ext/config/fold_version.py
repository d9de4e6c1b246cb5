"""Which version of the generated folds stored runs were trained on. They are resumed and tested on that version."""

from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy

from mmengine import Config

from mmskel.data.annotations import Annotations
from mmskel.errors import InputError
from mmskel.utils.logging import logger
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.checkpoints.training_data import TrainingData, compute_identity
from mmskel_ext.config.datasets import get_pickle_datasets, iter_dataset_configs, load_dataset_annotations
from mmskel_ext.datasets.folds import LEGACY_FOLD_VERSION, parse_fold_count, remove_fold_prefix, set_fold_version


def find_fold_version(
    annotations: Annotations, train_split: str, runs: Iterable[tuple[str | None, TrainingData | None]]
) -> str | None:
    """Return the version of the folds that reproduces the training data of ``runs``: '' for the current one.

    Args:
        annotations: The annotation file.
        train_split: The file's own training split, which the folds were generated from.
        runs: The fold and the training data of each run. Those without a generated fold are ignored.

    Returns:
        None if no run has a generated fold, or no version matches all of them.
    """
    identities = {(fold, data and data.identity) for fold, data in runs if parse_fold_count(fold)}
    for version in ("", LEGACY_FOLD_VERSION) if identities else ():
        with suppress(InputError):  # the data may have too few clips or subjects for these folds
            if all(
                identity and identity == compute_identity(annotations, f"{fold}{version}_{train_split}")
                for fold, identity in identities
            ):
                return version
    return None


def inherit_fold_version(cfg: Config, checkpoints: Iterable[Checkpoint]) -> Config:
    """Return ``cfg`` with the folds of release 0.3 if only those match the ``checkpoints`` that it continues.

    ``checkpoints`` is iterated only if ``cfg`` trains on a generated fold.
    """
    cfg = deepcopy(cfg)
    dataset = next(iter(get_pickle_datasets(cfg, "train")), None)
    if dataset is None or not parse_fold_count(dataset.get("split")):
        return cfg
    runs = ((checkpoint.get_meta("fold", str), checkpoint.training_data) for checkpoint in checkpoints)
    version = find_fold_version(load_dataset_annotations(dataset), remove_fold_prefix(dataset.split), runs)
    if version == LEGACY_FOLD_VERSION:
        for dataset in iter_dataset_configs(cfg):
            dataset.split = set_fold_version(dataset.split, version)
        logger.warning(
            "The stored runs keep their folds of release 0.3, which can separate near-duplicates and the spellings "
            "of a subject. `mmskel test` reports that leakage. For the current folds, use another --work-dir."
        )
    return cfg
