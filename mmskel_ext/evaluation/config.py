"""The test options of a config, read once into an immutable object."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from mmengine import Config

from mmskel.data.raters import Rater
from mmskel.errors import InputError
from mmskel_ext.config.datasets import get_annotation_path, iter_dataset_configs
from mmskel_ext.config.folds import select_fold
from mmskel_ext.config.loading import uses_skeleton_recognizer
from mmskel_ext.engine.devices import choose_device
from mmskel_ext.evaluation.runner_scoring import RunnerEvaluation
from mmskel_ext.evaluation.splits import Fold


@dataclass(frozen=True)
class EvaluationConfig:
    """Which clips are tested, and how.

    Attributes:
        ann_file: None for a config without its own data.
        split_names: The test split of each fold.
        backbone_type: The config's. ``stream_weights``, ``engine`` and ``average_clips`` apply to checkpoints of it.
        num_clips: The number of test crops, or None for each checkpoint's own.
        runner: The parts of the config that MMEngine's runner and evaluator execute.
    """

    work_dir: Path
    ann_file: Path | None
    label_key: str
    rater: Rater
    split_names: dict[Fold, str | None]
    backbone_type: str | None
    stream_weights: dict[str, float]
    engine: str | None
    average_clips: str | None
    num_clips: int | None
    batch_size: int
    device: torch.device
    launcher: str
    dist_cfg: dict[str, Any]
    runner: RunnerEvaluation

    @classmethod
    def from_config(cls, cfg: Config, num_clips: int | None = None) -> Self:
        """Read ``cfg``, a result of ``configure``. ``num_clips`` is the ``--clips`` option."""
        test_datasets = list(iter_dataset_configs(cfg, "test"))
        if len(test_datasets) != 1:
            raise InputError(
                f"test_dataloader needs exactly one dataset with an ann_file, but has {len(test_datasets)}."
            )
        (dataset,) = test_datasets
        if dataset.get("indices") is not None:
            raise InputError(
                f"A test uses an entire split, but its dataset has indices={dataset.indices!r}. "
                "Omit indices, or pass another --split."
            )
        folds, backbone = cfg.get("folds") or [None], cfg.model.get("backbone", {})
        return cls(
            work_dir=Path(cfg.work_dir),
            ann_file=None if dataset.ann_file is None else get_annotation_path(dataset),
            label_key=dataset.get("label_key", "label"),
            rater=dataset.get("rater"),
            split_names={
                fold: next(iter_dataset_configs(select_fold(cfg, fold), "test")).get("split") for fold in folds
            },
            backbone_type=backbone.get("type"),
            stream_weights=dict(cfg.model.get("stream_weights") or {}),
            engine=backbone.get("engine"),
            average_clips=cfg.model.get("cls_head", {}).get("average_clips") if uses_skeleton_recognizer(cfg) else None,
            num_clips=num_clips,
            batch_size=cfg.test_dataloader.get("batch_size", 1),
            device=choose_device(cfg.get("device")),
            launcher=cfg.get("launcher", "none"),
            dist_cfg=dict(cfg.get("env_cfg", {}).get("dist_cfg", {})),
            runner=RunnerEvaluation(cfg),
        )
