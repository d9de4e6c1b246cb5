"""An exported ONNX file as a score source."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmskel.inference.onnx_backend import ExportedModel
from mmskel.tasks.uncertainty import BatchPrediction, BatchPredictor, Uncertainty
from mmskel.utils.text import error_context
from mmskel_ext.checkpoints.training_data import TRAINING_DATA_KEY, TrainingData
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.sources.base import ScoreSource


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportedSource(ScoreSource):
    """A file that ``mmskel export`` wrote, run by onnxruntime."""

    model: ExportedModel

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the exported file at ``path``."""
        with error_context(path):
            model = ExportedModel(path.read_bytes())
            training_data = TrainingData.from_dict(model.read_property(TRAINING_DATA_KEY))
        return cls(
            path=path,
            name=path.stem,
            qualified_name=str(path),
            model_key=str(path),
            stored_classes=model.classes,
            task=model.task,
            layout=model.layout,
            is_calibrated=model.calibrated,
            training_data=training_data,
            model=model,
        )

    @classmethod
    def create_predictor(cls, sources: Sequence[Self], config: EvaluationConfig) -> BatchPredictor:
        for source in sources:
            source.validate_fixed_crop_count(config)

        def predict_batch(clips: Sequence[NDArray]) -> BatchPrediction:
            scores, codes = zip(*(source.model.predict_batch(clips) for source in sources), strict=True)
            # A file's uncertainty about its own scores is dropped: that about the fused scores replaces it.
            input_codes = [[Uncertainty(code).input_code for code in source_codes] for source_codes in codes]
            return BatchPrediction(np.stack(scores, 1), np.max(input_codes, 0))

        return predict_batch
