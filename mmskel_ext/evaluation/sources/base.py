"""The protocol that every source of class scores implements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import build_raw_array
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.tasks import Task
from mmskel.tasks.uncertainty import BatchPrediction, BatchPredictor
from mmskel.utils.text import error_context
from mmskel_ext.checkpoints.training_data import TrainingData
from mmskel_ext.config.validation import get_data_layout
from mmskel_ext.engine.distributed import gather_shards, get_rank_shard
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.splits import Fold, Split
from mmskel_ext.models.recognizer import validate_layout


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoreSource:
    """A file that yields class scores. The sources of one test are its members.

    The scoring methods are class methods over several sources, so that those of one type share a pass over the data.

    Attributes:
        path: The file.
        name: Its row in the results. The files of one run's folds share it.
        qualified_name: The name that replaces an ambiguous ``name``.
        model_key: Equal for the streams of one model. Each model has the same total weight in fusion.
        weight: Its fusion weight among the streams of its model.
        fold: The cross-validation fold that it belongs to.
        seed: The seed of its seed directory. A source without one takes part in the fusion of every seed.
        stored_classes: The class names that the file stores. They may be the class indices as text.
        task: None for a stock checkpoint: a classifier whose number of classes is known only after scoring.
        layout: The skeleton layout, if the file stores one.
        is_calibrated: Whether the file stores a temperature from calibration.
        training_data: The fingerprints of its training clips, if the file stores them.
        ann_file: The annotation file that it was trained on, if the file stores the path.
    """

    path: Path
    name: str
    qualified_name: str
    model_key: str
    weight: float = 1.0
    fold: Fold = None
    seed: int | None = None
    stored_classes: Sequence[str] = ()
    task: Task | None = None
    layout: Layout | None = None
    is_calibrated: bool = False
    training_data: TrainingData | None = None
    ann_file: str | None = None

    @property
    def classes(self) -> list[str] | None:
        """The class names, or None if the file stores only indices."""
        names = list(self.stored_classes)
        return None if names == list(map(str, range(len(names)))) else names

    def apply_config(self, config: EvaluationConfig) -> Self:
        """Return this source with the options of ``config`` that override its stored ones."""
        return self

    def get_training_data(self, split: Split) -> TrainingData:
        """Return the fingerprints that the test clips of ``split`` are compared with to detect data leakage."""
        return self.training_data.add_missing_sketches(split.annotations) if self.training_data else TrainingData()

    def assign_to_folds(self, splits: Mapping[Fold, Split]) -> list[Self]:
        """Return a source for each fold of ``splits`` that this file covers. A model covers its own fold only."""
        if self.fold not in splits:
            raise InputError(
                f"{self.path} was not trained for any of the folds {', '.join(map(str, splits))}. "
                "To test it on one, pass the config.py in that fold's run directory as the config."
            )
        return [self]

    def validate_layout(self, split: Split) -> None:
        """Raise ``InputError`` if ``split`` has other joints or coordinates than the stored layout."""
        if self.layout is not None:
            with error_context(self.path):
                validate_layout(
                    self.layout, get_data_layout(split.annotations, self.layout), str(split.annotations.path)
                )

    def validate_fixed_crop_count(self, config: EvaluationConfig) -> None:
        """Reject ``config.num_clips``, for a source whose number of test crops cannot be changed."""
        if config.num_clips is not None:
            raise InputError(
                f"--clips {config.num_clips} cannot apply to {self.path}: its pipeline fixes the number of crops. "
                "Omit --clips."
            )

    @classmethod
    def create_predictor(cls, sources: Sequence[Self], config: EvaluationConfig) -> BatchPredictor:
        """Return a function from raw arrays to the scores (N, sources, outputs) and the codes (N,) of the input."""
        raise InputError(f"{sources[0].path} cannot score new input. Pass a checkpoint or an exported file.")

    @classmethod
    def score_split(cls, sources: Sequence[Self], split: Split, config: EvaluationConfig) -> BatchPrediction:
        """Score every clip of ``split``. The processes of a distributed test each score a shard.

        Returns:
            Probabilities (N, sources, classes), and the uncertainty code (N,) of each input.
        """
        predict, shard = cls.create_predictor(sources, config), get_rank_shard(split.clips)
        scores: list[NDArray] = []
        codes: list[NDArray] = []
        for start in range(0, len(shard), config.batch_size):
            clips = shard[start : start + config.batch_size]
            batch_scores, batch_codes = predict([build_raw_array(clip.keypoint, clip.score) for clip in clips])
            scores.extend(batch_scores)
            codes.extend(batch_codes)
        return BatchPrediction(gather_shards(scores, len(split.clips)), gather_shards(codes, len(split.clips)))


def stack_scores(scores: Sequence[NDArray]) -> BatchPrediction:
    """Stack the ``scores`` (N, classes) of sources that report no uncertainty about their input."""
    return BatchPrediction(np.stack(scores, 1), np.zeros(len(scores[0]), int))
