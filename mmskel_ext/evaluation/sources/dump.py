"""A score dump as a score source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from numpy.typing import NDArray

from mmskel.errors import InputError
from mmskel.tasks import ClassificationTask
from mmskel.tasks.uncertainty import BatchPrediction
from mmskel.utils.text import error_context
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.score_files import ScoreDump, read_dump
from mmskel_ext.evaluation.sources.base import ScoreSource, stack_scores
from mmskel_ext.evaluation.splits import Fold, Split


@dataclass(frozen=True, kw_only=True, eq=False)
class DumpSource(ScoreSource):
    """The stored scores of ``mmskel test --dump`` or of MMAction2's ``tools/test.py --dump``."""

    dump: ScoreDump

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the dump at ``path``."""
        dump = read_dump(path)
        return cls(
            path=path,
            name=path.stem,
            qualified_name=str(path),
            model_key=str(path),
            stored_classes=dump.classes or (),
            task=ClassificationTask(dump.scores.shape[1]),
            training_data=dump.training_data,
            dump=dump,
        )

    def assign_to_folds(self, splits: Mapping[Fold, Split]) -> list[Self]:
        """A dump covers one fold or, if it stores clip ids, several complete folds."""
        parts = [
            replace(self, dump=part, fold=fold)
            for fold, split in splits.items()
            if (part := self.dump.select_clips(split.clips))
        ]
        if sum(len(splits[part.fold].clips) for part in parts) != len(self.dump.labels):
            raise InputError(
                f"{self.path} holds {len(self.dump.labels)} clips, which are not those of one fold or, by their ids, "
                "of several complete folds. Dump the scores with this config."
            )
        return parts

    @classmethod
    def score_split(cls, sources: Sequence[Self], split: Split, config: EvaluationConfig) -> BatchPrediction:
        return stack_scores([source._get_scores(split) for source in sources])

    def _get_scores(self, split: Split) -> NDArray:
        with error_context(self.path):
            return self.dump.get_scores(split.clips)
