"""Score dumps: files of class probabilities, one record for each clip, in MMAction2's format."""

import math
import pickle
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.pickle.safe_loader import load_pickle
from mmskel.utils.checksums import CHECKSUM_TAG
from mmskel.utils.outputs import OutputKind, write_output
from mmskel.utils.text import error_context, format_name_list
from mmskel_ext.checkpoints.training_data import TRAINING_DATA_KEY, TrainingData
from mmskel_ext.tasks.metrics.base import ClipScores

VERSION = 1
DUMP_SUFFIXES = (".pkl", ".pickle")
SCORE_DUMP = OutputKind("score dump", ".pkl", lambda path: {"mmskel_version", "pred_score"} <= {*load_pickle(path)[0]})


def convert_to_probabilities(scores: NDArray, is_normalized: bool = False) -> NDArray:
    """Validate ``scores`` (N, classes), and apply a softmax if they are logits.

    They are logits if one is negative or, unless the caller states ``is_normalized``, if a row does not sum to 1.
    """
    if scores.ndim != 2 or not scores.size or not np.isfinite(scores).all():
        raise InputError(f"expected one row of finite scores for each clip, but got NaN or the shape {scores.shape}.")
    if scores.min() < 0 or (not is_normalized and np.abs(scores.sum(1) - 1).max() > 0.02):
        return torch.from_numpy(scores).softmax(1).numpy()
    return scores


@dataclass
class ScoreDump:
    """The contents of a dump. MMAction2's own dumps have only ``scores`` and ``labels``.

    Attributes:
        scores: Probabilities (N, classes).
        labels: The ground-truth class indices (N,).
        ids: The clip names.
        classes: The class names.
        training_data: The fingerprints of the clips that the models were trained on.
    """

    scores: NDArray
    labels: NDArray
    ids: list[str] | None = None
    classes: list[str] | None = None
    training_data: TrainingData | None = None

    @classmethod
    def from_records(cls, records: Any, max_score_count: int) -> Self:
        """Parse ``records``, a list of dicts with ``pred_score`` and ``gt_label``.

        Their arrays may be broadcast views, so ``max_score_count`` bounds the number of scores that is allocated.
        """
        try:
            if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
                raise TypeError("not a list of dicts")
            rows = [record["pred_score"] for record in records]
            if sum(math.prod(row.shape) for row in rows) > max_score_count:
                raise ValueError("its shapes declare more scores than the file holds")
            scores = np.stack(rows).astype(float)
            labels = np.array([int(np.asarray(record["gt_label"]).item()) for record in records])
        except (AttributeError, KeyError, TypeError, ValueError, RuntimeError, OverflowError) as error:
            raise InputError(
                f"expected a score dump, a list of dicts with pred_score and gt_label ({error!r}). "
                "Write one with `mmskel test --dump`."
            ) from None
        header = records[0]
        scores = convert_to_probabilities(scores, is_normalized="mmskel_version" in header)
        if header.get("mmskel_version", VERSION) != VERSION:
            raise InputError(f"it has format {header['mmskel_version']!r}, not {VERSION}. Upgrade mmskel_ext.")
        has_ids = all("frame_dir" in record for record in records)
        ids = [str(record["frame_dir"]) for record in records] if has_ids else None
        classes = list(map(str, header["classes"])) if isinstance(header.get("classes"), list) else None
        return cls(scores, labels, ids, classes, TrainingData.from_dict(header.get(TRAINING_DATA_KEY)))

    def select_clips(self, clips: Sequence[Clip]) -> Self | None:
        """Return the rows that belong to ``clips``, or None. A dump without ids matches entirely, by its labels."""
        if self.ids is None:
            return self if [clip.label for clip in clips] == self.labels.tolist() else None
        names = {clip.name for clip in clips}
        rows = [row for row, name in enumerate(self.ids) if name in names]
        ids = [self.ids[row] for row in rows]
        return replace(self, scores=self.scores[rows], labels=self.labels[rows], ids=ids) if rows else None

    def get_scores(self, clips: Sequence[Clip]) -> NDArray:
        """Return the scores (N, classes) of exactly ``clips``, matched by id or else by index. Labels must agree."""
        rows = self._match_rows([clip.name for clip in clips])
        mismatched = [clip.name for clip, label in zip(clips, self.labels[rows], strict=True) if clip.label != label]
        if mismatched:
            raise InputError(
                f"its labels differ from the split's for {format_name_list(mismatched)}, "
                "so it has other data or another order. "
                "Dump the scores on this split."
            )
        return self.scores[rows]

    def _match_rows(self, names: list[str]) -> NDArray:
        if self.ids is None:
            if len(self.labels) != len(names):
                raise InputError(f"it has {len(self.labels)} clips and no ids, but the split has {len(names)} clips.")
            return np.arange(len(names))
        row_by_id = {name: row for row, name in enumerate(self.ids)}
        differences = {
            "it lacks": [name for name in names if name not in row_by_id],
            "the split lacks": sorted(set(self.ids) - set(names)),
            "it repeats": [name for name, count in Counter(self.ids).items() if count > 1],
        }
        if errors := [f"{prefix} {format_name_list(ids)}" for prefix, ids in differences.items() if ids]:
            raise InputError(f"its clips differ from the split's: {'; '.join(errors)}. Dump the scores on this split.")
        return np.array([row_by_id[name] for name in names])


def read_dump(path: Path) -> ScoreDump:
    """Read the dump at ``path``, ours or MMAction2's, without executing code from it."""
    records = load_pickle(path)
    with error_context(path):
        return ScoreDump.from_records(records, path.stat().st_size)


def write_dump(path: str | Path, clip_scores: ClipScores) -> None:
    """Write ``clip_scores`` to ``path`` in the format and order that MMAction2's ``report_accuracy.py`` reads.

    Clip ids are added, and the zeros of an empty clip are stored as a uniform distribution.
    """
    clips, scores, classes, trained_on = clip_scores
    scores = np.where(scores.any(1, keepdims=True), scores, 1 / scores.shape[1])
    records: list[dict[str, Any]] = [
        {
            "frame_dir": clip.name,
            "pred_score": torch.tensor(row, dtype=torch.float32),
            "pred_label": torch.tensor([row.argmax()]),
            "gt_label": torch.tensor([clip.label]),
        }
        for clip, row in zip(clips, scores, strict=True)
    ]
    records[0] |= {
        "mmskel_version": VERSION,
        "checksum": CHECKSUM_TAG,
        "classes": classes,
        TRAINING_DATA_KEY: trained_on,
    }
    with write_output(path, SCORE_DUMP) as file:
        pickle.dump(records, file)
