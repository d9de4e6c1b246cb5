"""A checkpoint as a score source."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from numpy.typing import NDArray

from mmskel.tasks import get_model_task
from mmskel.tasks.uncertainty import BatchPrediction, BatchPredictor
from mmskel_ext.checkpoints.files import FINAL_CHECKPOINT_FILE, Checkpoint
from mmskel_ext.checkpoints.training_data import TrainingData
from mmskel_ext.engine.cuda.backend_selection import enable_fast_paths
from mmskel_ext.engine.devices import disable_tf32_convolutions, move_to_device
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.sources.base import ScoreSource, stack_scores
from mmskel_ext.evaluation.splits import Split
from mmskel_ext.models.ensemble import Ensemble
from mmskel_ext.models.recognizer import SkeletonRecognizer


@torch.inference_mode()
def run_ensemble(ensemble: Ensemble, clips: Sequence[NDArray]) -> BatchPrediction:
    """Score raw ``clips`` (M, T, V, C) with every member of ``ensemble``, on its device.

    Returns:
        Probabilities (N, members, outputs), and the uncertainty code (N,) of each input.
    """
    batch = ensemble.collate_batch(clips)
    with disable_tf32_convolutions() if ensemble.device.type == "cuda" else nullcontext():
        scores, codes = ensemble(batch)
    return BatchPrediction(scores.cpu().numpy(), codes.cpu().numpy())


def get_model_key(backbone: dict[str, Any]) -> str:
    """Return the key that the streams of one model share, from the ``backbone`` options in its metadata."""
    return json.dumps(backbone, sort_keys=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class CheckpointSource(ScoreSource):
    """A checkpoint of a ``SkeletonRecognizer``, which is built from the metadata that it stores.

    Attributes:
        checkpoint: The file's contents.
        engine: The config's sparse engine, for a checkpoint of the config's backbone type.
        average_clips: The config's way to average test crops, likewise.
    """

    checkpoint: Checkpoint
    engine: str | None = None
    average_clips: str | None = None

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, seed: int | None = None) -> Self:
        """Create the source of ``checkpoint``, which is in the directory of ``seed`` unless that is None.

        A run is qualified by its work dir, so that its folds and seeds share a name.
        """
        path, metadata, run_name = checkpoint.path, checkpoint.metadata, checkpoint.get_meta("member", str)
        work_dir = path.parent.parent if seed is None else path.parents[2]
        source = cls(
            path=path,
            name=run_name or path.stem,
            qualified_name=str(work_dir / run_name if run_name and path.name == FINAL_CHECKPOINT_FILE else path),
            model_key=str(path),
            fold=checkpoint.get_meta("fold", str),
            seed=seed,
            training_data=checkpoint.training_data,
            ann_file=checkpoint.get_meta("ann_file", str),
            checkpoint=checkpoint,
        )
        if metadata is None:
            return source
        return replace(
            source,
            name=run_name or metadata.preprocessing.stream,
            model_key=get_model_key(metadata.backbone),
            weight=metadata.stream_weight,
            stored_classes=metadata.classes,
            task=get_model_task(metadata),
            layout=metadata.layout,
            is_calibrated=bool(metadata.temperature),
        )

    def apply_config(self, config: EvaluationConfig) -> Self:
        metadata = self.checkpoint.metadata
        if metadata is None or metadata.backbone["type"] != config.backbone_type:
            return self
        weight = config.stream_weights.get(metadata.preprocessing.stream, self.weight)
        return replace(self, weight=weight, engine=config.engine, average_clips=config.average_clips)

    def get_training_data(self, split: Split) -> TrainingData:
        """A checkpoint from before release 0.3 stores only the names of its annotation file and training split."""
        annotations, train_split = split.annotations, self.checkpoint.get_meta("train_split", str)
        is_same_file = self.ann_file and Path(self.ann_file).name == annotations.path.name
        if self.training_data is None and is_same_file and annotations.splits.get(train_split):
            return TrainingData.from_split(annotations, train_split)
        return super().get_training_data(split)

    @classmethod
    def create_predictor(cls, sources: Sequence[Self], config: EvaluationConfig) -> BatchPredictor:
        ensemble = Ensemble([source._build_model(config) for source in sources])
        return partial(run_ensemble, enable_fast_paths(move_to_device(ensemble, config.device)))

    @classmethod
    def score_split(cls, sources: Sequence[Self], split: Split, config: EvaluationConfig) -> BatchPrediction:
        if config.runner.has_skeleton_recognizer and config.runner.customizes_test_loop:
            return stack_scores([source._score_with_runner(split, config) for source in sources])
        return super().score_split(sources, split, config)

    @property
    def _backbone_options(self) -> dict[str, str]:
        return {"engine": self.engine} if self.engine else {}

    def _build_model(self, config: EvaluationConfig) -> SkeletonRecognizer:
        model = self.checkpoint.build_model(self.average_clips, **self._backbone_options)
        if config.num_clips is not None:
            model.adopt(model.metadata, config.num_clips)
        return model

    def _score_with_runner(self, split: Split, config: EvaluationConfig) -> NDArray:
        model = {"type": "SkeletonRecognizer", **self._build_model(config).metadata.build_recognizer_config()}
        model["backbone"] = {**model["backbone"], **self._backbone_options}
        return config.runner.score_split(self.path, split, model)
