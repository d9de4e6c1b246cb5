"""Building a config from the options that training and testing share."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine import Config, DictAction

from mmskel.data.raters import Rater
from mmskel.errors import InputError
from mmskel_ext.config.datasets import SPLIT_SUFFIXES
from mmskel_ext.config.loading import load_config
from mmskel_ext.config.overrides import (
    merge_options,
    override_annotation_file,
    override_datasets,
    override_train_split,
    replace_keys,
    select_dev_splits,
)
from mmskel_ext.config.resolve import apply_task_base
from mmskel_ext.engine.devices import choose_device


def parse_cfg_options(arguments: Sequence[str]) -> dict[str, Any]:
    """Parse the ``KEY=VALUE`` ``arguments`` of ``--cfg-options`` as MMEngine does, into values by dotted key."""
    if invalid := [argument for argument in arguments if "=" not in argument]:
        raise InputError(f"--cfg-options takes KEY=VALUE, but got '{invalid[0]}'. Put other arguments before it.")
    namespace = argparse.Namespace()
    DictAction([], "options")(argparse.ArgumentParser(), namespace, arguments)
    return namespace.options


def configure(
    config: str | Path | Config,
    ann_file: str | Path | None = None,
    work_dir: str | Path | None = None,
    dev: bool = False,
    launcher: str | None = None,
    cfg_options: dict[str, Any] | None = None,
    device: str | None = None,
    train_split: str | None = None,
    rater: Rater = None,
) -> Config:
    """Load a config for ``train`` or ``evaluate``, and apply the command options.

    Args:
        config: A path, the name of a shipped config, or a config, which is copied.
        ann_file: The annotation file, instead of the config's.
        work_dir: The work directory; by default ``work_dirs/<config name>``.
        dev: Use the development splits, and a separate default work directory.
        launcher: MMEngine's launcher. By default 'pytorch' under ``torchrun``, and otherwise 'none'.
        cfg_options: Values by dotted key, as for ``--cfg-options``.
        device: The device name, as for ``--device``.
        train_split: The training split, as for ``train --split``. ``<prefix>train`` also selects ``<prefix>val`` for
            validation and testing, if the file has it.
        rater: The rater whose labels of recordings to use, or several in the order of preference, as for ``--rater``.

    Returns:
        A new config.
    """
    options = dict(cfg_options or {})
    ann_file = ann_file or options.pop("ann_file", None)  # merging it would set a variable that nothing reads

    def apply_options(cfg: Config) -> Config:
        return override_annotation_file(merge_options(cfg, options), ann_file)

    cfg = apply_options(load_config(config))
    if task_cfg := apply_task_base(cfg):
        cfg = apply_options(task_cfg)  # the options take precedence over the task's base config
    if train_split:
        cfg = override_train_split(cfg, train_split)
    for phase in SPLIT_SUFFIXES if rater else ():
        cfg = override_datasets(cfg, phase, rater=rater)
    if dev:
        cfg = select_dev_splits(cfg)
    launcher = launcher or ("pytorch" if "TORCHELASTIC_RUN_ID" in os.environ else "none")
    return replace_keys(
        cfg,
        work_dir=str(work_dir or cfg.get("work_dir", "work_dirs/run") + ("_dev" if dev else "")),
        launcher=launcher,
        device=str(choose_device(device or cfg.get("device"), launcher)),
        runner_type="SkeletonRunner",
        quiet=True,
        custom_imports=cfg.get("custom_imports") or {"imports": ["mmskel_ext"]},
    )
