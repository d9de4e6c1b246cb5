"""Cross-validation folds in a config: adding them, and selecting one."""

import logging
from collections.abc import Iterable, Sequence
from copy import deepcopy

from mmengine import Config
from mmengine.logging import print_log

from mmskel import limits
from mmskel.data.annotations import Annotations
from mmskel.data.splits import find_missing_classes
from mmskel.errors import InputError
from mmskel.utils.text import format_name_list
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.config.datasets import (
    SPLIT_SUFFIXES,
    get_pickle_datasets,
    iter_dataset_configs,
    load_dataset_annotations,
)
from mmskel_ext.config.fold_version import inherit_fold_version
from mmskel_ext.datasets.folds import get_fold_names, parse_fold_count, remove_fold_prefix


def resolve_folds(cfg: Config, fold_count: int | None, stored_runs: Iterable[Checkpoint]) -> Config:
    """Return ``cfg`` with the folds that it trains on.

    Args:
        cfg: The config.
        fold_count: The number of cross-validation folds to add, or None.
        stored_runs: A checkpoint of each run that the experiment already has. Their folds are kept.
    """
    if fold_count is None:
        return inherit_fold_version(cfg, stored_runs)
    cfg = inherit_fold_version(add_folds(cfg, fold_count), stored_runs)
    (dataset,) = get_pickle_datasets(cfg, "train")
    for fold in cfg.folds:
        prefix = fold + dataset.split.removeprefix(cfg.folds[0]).removesuffix("train")
        _warn_of_untrained_classes(load_dataset_annotations(dataset), prefix)
    return cfg


def add_folds(cfg: Config, fold_count: int) -> Config:
    """Return ``cfg`` with ``fold_count`` folds over the clips of its training split and the matching ``val`` split."""
    limits.validate_integer_range("--folds", fold_count, 2, limits.MAX_FOLDS)
    if cfg.get("folds") or cfg.get("run", {}).get("fold"):
        raise InputError("The config already defines folds. Remove --folds, or use the config tacnn, sc4d or stgcnpp.")
    cfg = deepcopy(cfg)
    train_datasets = get_pickle_datasets(cfg, "train")
    if len(train_datasets) != 1 or not str(train_datasets[0].get("split")).endswith("train"):
        raise InputError("--folds needs a config that trains on one split, whose name ends in 'train'.")
    (train_dataset,) = train_datasets
    prefix = train_dataset.split.removesuffix("train")
    cfg.folds = get_fold_names(fold_count)
    for phase, suffix in SPLIT_SUFFIXES.items():
        for dataset in iter_dataset_configs(cfg, phase):
            if dataset.ann_file != train_dataset.ann_file:
                raise InputError(
                    f"--folds partitions one file, but the config's {phase} dataset reads {dataset.ann_file}. "
                    "Pass --ann-file FILE."
                )
            dataset.split = f"{cfg.folds[0]}_{prefix}{suffix}"
    return cfg


def _warn_of_untrained_classes(annotations: Annotations, prefix: str) -> None:
    classes = annotations.classes or list(map(str, range(annotations.num_classes)))
    untrained, untested = (
        find_missing_classes(
            (annotations.clips[index] for index in annotations.get_split_indices(prefix + suffix)), classes
        )
        for suffix in ("train", "val")
    )
    if names := [name for name in untrained if name not in untested]:
        message = (
            f"{prefix}train has no clip of {format_name_list(names)}, so that fold misclassifies them. "
            "Add more subjects."
        )
        print_log(message, "current", logging.WARNING)


def restore_folds(cfg: Config, folds: Sequence[str]) -> Config:
    """Return the stored config of one run as a config that tests the runs of all ``folds`` in its work directory."""
    cfg = deepcopy(cfg)
    if (own_fold := cfg.get("run", {}).get("fold")) is None:
        return cfg
    if not parse_fold_count(own_fold):
        cfg.folds = list(dict.fromkeys([own_fold, *folds]))
        return cfg
    for dataset in iter_dataset_configs(cfg):  # a test derives the splits of generated folds from the file's own
        dataset.split = remove_fold_prefix(dataset.split)
    return cfg


def select_fold(cfg: Config, fold: str | None) -> Config:
    """Return the config of one fold, without the ``folds`` key.

    Args:
        cfg: A config whose split names start with the name of its first fold.
        fold: The name that replaces that prefix. None keeps the splits.
    """
    cfg = deepcopy(cfg)
    folds = cfg.pop("folds", None)
    for dataset in iter_dataset_configs(cfg) if fold and folds else ():
        if not dataset.split.startswith(folds[0]):
            raise InputError(f"The config has folds, so its split '{dataset.split}' must start with '{folds[0]}'.")
        dataset.split = fold + dataset.split.removeprefix(folds[0])
    return cfg
