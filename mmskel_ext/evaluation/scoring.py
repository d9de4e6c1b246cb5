"""Scoring one test split with all members of a fold."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mmskel.errors import InputError
from mmskel.tasks import ClassificationTask, Task, fuse_tasks, validate_data_task
from mmskel.tasks.uncertainty import BatchPrediction, BatchPredictor
from mmskel.utils.text import error_context, format_name_list
from mmskel_ext.config.validation import validate_class_count
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.sources import ScoreSource
from mmskel_ext.evaluation.splits import Split


class EnsembleScorer:
    """The ``SplitScorer`` of ``members``, which are validated against ``split`` and against each other.

    Members of one source type are scored together, so checkpoints share one pass over the data.
    """

    def __init__(self, members: Sequence[ScoreSource], split: Split, config: EvaluationConfig) -> None:
        self.members, self.split, self.config = members, split, config
        self.annotations, self.clips = split.annotations, split.clips
        self._validate_class_names()
        self._groups: dict[type[ScoreSource], list[ScoreSource]] = defaultdict(list)
        for member in members:
            validate_data_task(self.annotations, member.task or ClassificationTask, member.path)
            member.validate_layout(split)
            self._groups[type(member)].append(member)
        self._validate_class_counts({member: member.task.class_count for member in members if member.task})

    def fuse_tasks(self) -> Task:
        return fuse_tasks([member.task for member in self.members if member.task])

    def score_split(self) -> BatchPrediction:
        outputs = [kind.score_split(group, self.split, self.config) for kind, group in self._groups.items()]
        self._validate_class_counts({member: scores.shape[1] for member, scores in self._index_scores(outputs).items()})
        return self._merge_outputs(outputs)

    def predict_batch(self, arrays: Sequence[NDArray]) -> BatchPrediction:
        return self._merge_outputs([predict(arrays) for predict in self._predictors])

    @cached_property
    def _predictors(self) -> list[BatchPredictor]:
        return [kind.create_predictor(group, self.config) for kind, group in self._groups.items()]

    def _index_scores(self, outputs: Sequence[BatchPrediction]) -> dict[ScoreSource, NDArray]:
        """Return the scores (N, outputs) of each member, from the ``outputs`` of the groups."""
        pairs = zip(self._groups.values(), outputs, strict=True)
        return {member: scores[:, index] for group, (scores, _) in pairs for index, member in enumerate(group)}

    def _merge_outputs(self, outputs: Sequence[BatchPrediction]) -> BatchPrediction:
        """Restore the order of the members. The highest uncertainty code of any group applies."""
        scores, codes = self._index_scores(outputs), np.max([codes for _, codes in outputs], 0)
        return BatchPrediction(np.stack([scores[member] for member in self.members], 1), codes)

    def _validate_class_names(self) -> None:
        """Reject files in which one class index has different names."""
        files = [(self.annotations.path, self.annotations.classes), *((m.path, m.classes) for m in self.members)]
        named = [(path, classes) for path, classes in files if classes]
        for path, classes in named[1:]:
            first_path, first_classes = named[0]
            if mismatches := [f"{a} / {b}" for a, b in zip(classes, first_classes, strict=False) if a != b]:
                raise InputError(
                    f"{path} and {first_path} have different classes: {format_name_list(mismatches)}. "
                    "Use models and data with the same class list."
                )

    def _validate_class_counts(self, counts: dict[ScoreSource, int]) -> None:
        if len(set(counts.values())) > 1:
            details = ", ".join(f"{member.path} has {count}" for member, count in counts.items())
            raise InputError(f"Members must have the same classes, but {details}. Test them separately.")
        for member, count in counts.items():
            with error_context(member.path):
                validate_class_count(self.annotations, count)
