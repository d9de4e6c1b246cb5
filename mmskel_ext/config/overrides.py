"""Applying command options to a config. Each function returns a new config."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine import Config

from mmskel import limits
from mmskel.errors import InputError
from mmskel_ext.compat.options import get_unscoped_type
from mmskel_ext.config.datasets import SPLIT_SUFFIXES, iter_dataset_configs, load_dataset_annotations

NO_VALIDATION = dict.fromkeys(("val_cfg", "val_dataloader", "val_evaluator"))


def replace_keys(cfg: Config, **values: Any) -> Config:
    """Return ``cfg`` with ``values`` for these top-level keys."""
    cfg = deepcopy(cfg)
    for key, value in values.items():
        cfg[key] = value
    return cfg


def remove_keys(cfg: Config, *keys: str) -> Config:
    """Return ``cfg`` without these top-level ``keys``, which need not exist."""
    cfg = deepcopy(cfg)
    for key in keys:
        cfg.pop(key, None)
    return cfg


def merge_options(cfg: Config, options: Mapping[str, Any]) -> Config:
    """Return ``cfg`` with ``options``, which are values by dotted key, merged in as by ``--cfg-options``."""
    cfg = deepcopy(cfg)
    try:
        cfg.merge_from_dict(deepcopy(options))  # MMEngine removes the ``_delete_`` keys from its argument
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(f"--cfg-options does not match the config: {error}") from None
    return cfg


def override_datasets(cfg: Config, phase: str, **options: Any) -> Config:
    """Return ``cfg`` with other options for the datasets of one phase.

    Args:
        cfg: The config.
        phase: 'train', 'val' or 'test'.
        **options: Dataset options, such as ``split`` and ``ann_file``.
    """
    cfg = deepcopy(cfg)
    for dataset in iter_dataset_configs(cfg, phase):
        dataset.update(options)
    return cfg


def override_annotation_file(cfg: Config, ann_file: str | Path | None) -> Config:
    """Return ``cfg`` with ``ann_file``, unless it is None, for all datasets. They all load their file safely."""
    cfg = deepcopy(cfg)
    if ann_file and len({dataset.ann_file for dataset in iter_dataset_configs(cfg, "train")}) > 1:
        raise InputError("The config trains on several files, and --ann-file would replace them all. Edit the config.")
    has_model_cleaning = "cleaning" in ((cfg.get("model") or {}).get("data_preprocessor") or {})
    for dataset in iter_dataset_configs(cfg):
        if path := ann_file or dataset.ann_file:
            dataset.ann_file = str(path)
        # Only a config of release 0.3 has CheckedPoseDataset without cleaning options. It keeps that release's rules.
        is_stock = dataset.get("type") in ("PoseDataset", "mmaction.PoseDataset")
        if is_stock or (dataset.get("type") == "CheckedPoseDataset" and has_model_cleaning):
            dataset.type = "CheckedPoseDataset"
            dataset.setdefault("cleaning", {})
    return cfg


def override_train_split(cfg: Config, split: str) -> Config:
    """Return ``cfg`` with the training ``split``. ``<prefix>train`` is tested on ``<prefix>val``, if that exists."""
    if len(list(iter_dataset_configs(cfg, "train"))) != 1:
        raise InputError(f"--split {split} needs a config with exactly one training dataset. Edit the config instead.")
    cfg = override_datasets(cfg, "train", split=split)
    load_dataset_annotations(next(iter_dataset_configs(cfg, "train"))).get_split_indices(split)  # it may be generated
    paired_split = f"{split.removesuffix('train')}val"
    for dataset in iter_dataset_configs(cfg, "val", "test") if split.endswith("train") else ():
        if load_dataset_annotations(dataset).splits.get(paired_split):
            dataset.split = paired_split
    return cfg


def select_dev_splits(cfg: Config) -> Config:
    """Return ``cfg`` with the development splits: ``<prefix>dev_train`` for ``<prefix>train``, and so on."""
    cfg = deepcopy(cfg)
    for phase, suffix in SPLIT_SUFFIXES.items():
        for dataset in iter_dataset_configs(cfg, phase):
            dataset.split = f"{dataset.split.removesuffix(suffix)}dev_{suffix}"
    return cfg


def override_seed(cfg: Config, seed: int | None) -> Config:
    """Return ``cfg`` with an explicit seed: ``seed``, or else the config's, or else 0."""
    randomness = cfg.get("randomness") or {}
    seed = (randomness.get("seed") or 0) if seed is None else seed
    limits.validate_integer_range("The seed", seed, 0, 2**32 - 1)
    return replace_keys(cfg, randomness={**randomness, "seed": seed})


def enable_amp(cfg: Config) -> Config:
    """Return ``cfg`` with the optimizer wrapper for mixed precision."""
    wrapper_type = get_unscoped_type({"type": "OptimWrapper", **cfg.optim_wrapper})
    if wrapper_type not in ("OptimWrapper", "AmpOptimWrapper", "BFloat16OptimWrapper"):
        raise InputError(f"--amp would replace the config's optim_wrapper.type={wrapper_type}. Remove one of them.")
    return merge_options(cfg, {"optim_wrapper.type": "AmpOptimWrapper"})


def add_progress_hook(cfg: Config, title: str) -> Config:
    """Return ``cfg`` with a ``ProgressHook`` that shows the run as ``title``."""
    hooks = {**(cfg.get("default_hooks") or {}), "progress": {"type": "ProgressHook", "title": title}}
    return replace_keys(cfg, default_hooks=hooks)
