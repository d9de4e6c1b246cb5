"""The number of epochs and the batch size: from the size of the training set, or from ``--epochs`` and ``--effort``."""

import math
from copy import deepcopy
from typing import Annotated

from mmengine import Config

from mmskel import limits
from mmskel.errors import InputError
from mmskel.utils.validation import between, convert_option
from mmskel_ext.compat.options import list_schedulers
from mmskel_ext.config.datasets import get_pickle_datasets, has_annotation_file, load_split_clips

_MIN_EPOCHS = 10
_MIN_CLIP_COUNT = 50  # smaller training sets get the epochs of this size
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 16, 128
# The scheduler options that are durations, and lists of durations.
_DURATION_KEYS = ("T_max", "step_size", "total_steps")
_DURATION_LIST_KEYS = ("milestones", "periods")


def compute_epoch_count(clip_count: int, epochs_at_1000_clips: float) -> int:
    """Scale ``epochs_at_1000_clips`` to ``clip_count`` training clips.

    Sixteen times the clips get half the epochs, since more of the variation then comes from the data itself.
    """
    epochs = epochs_at_1000_clips * (1000 / max(clip_count, _MIN_CLIP_COUNT)) ** 0.25
    return round(max(epochs, min(_MIN_EPOCHS, epochs_at_1000_clips)))


def compute_batch_size(clip_count: int) -> int:
    """Return the power of two nearest to the square root of ``clip_count``, clamped to the supported range."""
    return min(max(2 ** round(math.log2(max(clip_count, 1)) / 2), _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)


def resolve_training_length(cfg: Config) -> Config:
    """Return ``cfg`` with numbers for ``max_epochs``, ``batch_size`` and ``base_batch_size`` where they are 'auto'."""
    cfg = deepcopy(cfg)
    train_datasets = get_pickle_datasets(cfg, "train")
    if not all(map(has_annotation_file, train_datasets)):
        return cfg  # testing needs neither the training file nor a length
    clip_count = sum(len(load_split_clips(dataset)) for dataset in train_datasets)
    if (cfg.get("train_cfg") or {}).get("max_epochs") == "auto":
        epochs = convert_option(
            "epochs_at_1000_clips", cfg.get("epochs_at_1000_clips"), Annotated[float, between(1, 1e5)]
        )
        cfg.train_cfg.max_epochs = compute_epoch_count(clip_count, epochs)
    for section, key in (("train_dataloader", "batch_size"), ("auto_scale_lr", "base_batch_size")):
        if (cfg.get(section) or {}).get(key) == "auto":
            cfg[section][key] = compute_batch_size(clip_count)
    return cfg


def get_requested_epochs(max_epochs: int | None, epochs: int | None, effort: float | None) -> int | None:
    """Return the number of epochs that the command asks for, or None if it has neither option.

    Args:
        max_epochs: The config's resolved value; None for an iteration-based loop.
        epochs: The value of ``--epochs``.
        effort: The value of ``--effort``, a factor for ``max_epochs``.
    """
    if effort is None:
        return epochs
    if epochs is not None:
        raise InputError("--effort and --epochs both set the length of training. Pass only one of them.")
    if not max_epochs:
        raise InputError("--effort does not apply to an iteration-based loop. Use --cfg-options train_cfg.max_iters=N.")
    return max(1, round(validate_effort(effort) * max_epochs))


def validate_effort(effort: float) -> float:
    """Return the value of ``--effort``, or raise ``InputError`` if it is out of range."""
    return convert_option("--effort", effort, Annotated[float, between(0.001, 1000)])


def override_epochs(cfg: Config, epochs: int | None) -> Config:
    """Return ``cfg`` with ``epochs`` epochs, unless that is None, and with its schedule scaled in proportion."""
    cfg = deepcopy(cfg)
    if epochs is None or epochs == cfg.train_cfg.get("max_epochs"):
        return cfg
    limits.validate_integer_range("The number of epochs", epochs, 1, 10**6)
    if "max_iters" in cfg.train_cfg:
        raise InputError("--epochs does not apply to an iteration-based loop. Use --cfg-options train_cfg.max_iters=N.")
    factor = epochs / cfg.train_cfg.get("max_epochs", epochs)
    cfg.train_cfg.max_epochs = epochs

    def scale_duration(duration: int, minimum: int = 1) -> int:
        return max(minimum, round(duration * factor))

    for scheduler in list_schedulers(cfg.get("param_scheduler")):
        scheduler.update({key: scale_duration(scheduler[key]) for key in _DURATION_KEYS if scheduler.get(key)})
        scheduler.update(
            {key: list(map(scale_duration, scheduler[key])) for key in _DURATION_LIST_KEYS if key in scheduler}
        )
        if "begin" in scheduler:
            scheduler["begin"] = scale_duration(scheduler["begin"], minimum=0)
        if "end" in scheduler:
            scheduler["end"] = scale_duration(scheduler["end"], minimum=scheduler.get("begin", 0) + 1)
    return cfg
