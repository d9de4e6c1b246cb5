"""Fingerprints and sketches of a model's training clips, which detect data leakage under any file or clip name."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.fingerprints import compute_fingerprint
from mmskel.data.sketches import SKETCH_DTYPE, compute_sketches, match_sketches
from mmskel.errors import InputError
from mmskel.tasks import get_data_task
from mmskel.utils.text import format_name_list
from mmskel_ext.tasks import OBJECTIVES

TRAINING_DATA_KEY = "trained_on"  # the key in a checkpoint's meta, a dump's first record and an export's metadata
_FINGERPRINT_BYTES = 8
_MAX_DUPLICATE_FRACTION = 0.25  # of a test split; N-UCLA's has 0.2


class _StoredTrainingData(msgspec.Struct):
    """The stored form. Each byte string is a concatenation, in base64. Release 0.3 stored no sketches."""

    identity: str
    clips: bytes
    copies: bytes
    sketches: bytes = b""
    held_out: bytes = b""


@dataclass(frozen=True)
class TrainingData:
    """The fingerprints of the clips that a model was trained on, including those of its fine-tuning source.

    Attributes:
        identity: A digest that is equal for two runs if and only if their own training splits have the same clips
            with the same labels.
        fingerprints: The clips that no test split may contain.
        duplicates: The training clips that the training file also had outside its training split, as in some
            published splits.
        sketches: The sketches of the training clips, as bytes, which identify near-duplicates.
        held_out: The fingerprints of the clips outside the training split. A near-duplicate among them is allowed as
            ``duplicates`` are.
    """

    identity: str = ""
    fingerprints: frozenset[bytes] = frozenset()
    duplicates: frozenset[bytes] = frozenset()
    sketches: frozenset[bytes] = frozenset()
    held_out: frozenset[bytes] = frozenset()

    @classmethod
    def from_split(cls, annotations: Annotations, split: str | None) -> "TrainingData":
        """Return the training data of a run on one ``split`` of ``annotations``; None means the whole file."""
        fingerprints, indices = _compute_fingerprints(annotations), set(annotations.get_split_indices(split))
        in_split = frozenset(value for index, value in fingerprints.items() if index in indices)
        held_out = frozenset(value for index, value in fingerprints.items() if index not in indices)
        record = cls(compute_identity(annotations, split), in_split - held_out, in_split & held_out)
        return record.add_missing_sketches(annotations)

    @classmethod
    def from_clips(cls, clips: Sequence[Clip]) -> "TrainingData":
        """Return the record of unlabeled ``clips``, which has no identity."""
        return cls(fingerprints=frozenset(map(compute_fingerprint, clips)), sketches=_serialize_sketches(clips))

    def add_missing_sketches(self, annotations: Annotations) -> "TrainingData":
        """If there are no sketches, as in files of release 0.3, add those of the training clips in ``annotations``."""
        if self.sketches or not (known := self.fingerprints | self.duplicates):
            return self
        fingerprints = _compute_fingerprints(annotations)
        clips = [annotations.clips[index] for index, value in fingerprints.items() if value in known]
        return replace(self, sketches=_serialize_sketches(clips), held_out=frozenset(fingerprints.values()) - known)

    def __or__(self, other: "TrainingData") -> "TrainingData":
        """Return the union of the clips, with the first non-empty identity."""
        fingerprints = self.fingerprints | other.fingerprints
        duplicates = (self.duplicates | other.duplicates) - fingerprints
        sketches, held_out = self.sketches | other.sketches, (self.held_out | other.held_out) - fingerprints
        return TrainingData(self.identity or other.identity, fingerprints, duplicates, sketches, held_out)

    def find_overlap(self, clips: Sequence[Clip]) -> list[Clip]:
        """Return those of ``clips`` that the model was trained on, exactly or as near-duplicates."""
        known = self.fingerprints | self.duplicates
        sketches = np.frombuffer(b"".join(sorted(self.sketches)), SKETCH_DTYPE)
        matches = {index for index, _ in match_sketches(clips, sketches) if not clips[index].is_empty}
        return [
            clip
            for index, clip in enumerate(clips)
            if index in matches or (known and compute_fingerprint(clip) in known)
        ]

    def restrict_to_overlap(self, leaked_clips: Sequence[Clip]) -> "TrainingData":
        """Return a record of only ``leaked_clips``, the result of ``find_overlap``, without an identity."""
        leaked = frozenset(map(compute_fingerprint, leaked_clips))
        allowed = leaked & (self.duplicates | self.held_out)
        return TrainingData("", leaked - allowed, allowed, _serialize_sketches(leaked_clips))

    def validate_no_overlap(self, clips: Sequence[Clip], hint: str) -> None:
        """Raise ``InputError`` for train-test overlap. A small fraction that the training file already had is allowed.

        Args:
            clips: The test clips.
            hint: A sentence that says how to disable this check.
        """
        leaked_clips = self.find_overlap(clips)
        if (
            len(leaked_clips) > _MAX_DUPLICATE_FRACTION * len(clips)
            or self.restrict_to_overlap(leaked_clips).fingerprints
        ):
            names = format_name_list((clip.name for clip in leaked_clips), 3)
            raise InputError(
                f"it was trained on {len(leaked_clips):,} of the {len(clips):,} test clips ({names}) or on copies "
                f"of them, so its accuracy would be overestimated. Test on other clips, or retrain it. {hint}"
            )

    def to_dict(self) -> dict[str, str]:
        """Return the stored form."""
        joined = (
            b"".join(sorted(values)) for values in (self.fingerprints, self.duplicates, self.sketches, self.held_out)
        )
        return msgspec.to_builtins(_StoredTrainingData(self.identity, *joined))

    @classmethod
    def from_dict(cls, values: Any) -> "TrainingData | None":
        """Invert ``to_dict``. ``values`` is None for MMAction2's files, and for ours before 0.3."""
        if values is None:
            return None
        try:
            stored = msgspec.convert(values, _StoredTrainingData)
            sketches = _split_bytes(stored.sketches, SKETCH_DTYPE.itemsize)
            clips, copies, held_out = (
                _split_bytes(joined, _FINGERPRINT_BYTES) for joined in (stored.clips, stored.copies, stored.held_out)
            )
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"its {TRAINING_DATA_KEY} record of training clips is corrupt: {error}.") from None
        return cls(stored.identity, clips, copies, sketches, held_out)


def compute_identity(annotations: Annotations, split: str | None) -> str:
    """Return the ``identity`` of the training data of a run on one ``split`` of ``annotations``."""
    fingerprints, objective = _compute_fingerprints(annotations), OBJECTIVES[get_data_task(annotations).name]
    samples = sorted(
        (fingerprints[index], objective.get_label_rows(annotations.clips[index]))
        for index in fingerprints.keys() & annotations.get_split_indices(split)
    )
    # Checkpoints store the digest of this text, so its format must not change.
    text = ", ".join(f"({value!r}, {objective.format_label_rows(rows)})" for value, rows in samples)
    return hashlib.sha256(f"[{text}]".encode()).hexdigest()[:16]


def _serialize_sketches(clips: Sequence[Clip]) -> frozenset[bytes]:
    return _split_bytes(compute_sketches(clips).tobytes(), SKETCH_DTYPE.itemsize)


def _split_bytes(joined: bytes, item_size: int) -> frozenset[bytes]:
    if len(joined) % item_size:
        raise ValueError(f"{len(joined)} bytes are not a multiple of {item_size}")
    return frozenset(joined[start : start + item_size] for start in range(0, len(joined), item_size))


@functools.lru_cache(maxsize=1)
def _compute_fingerprints(annotations: Annotations) -> dict[int, bytes]:
    """Return the fingerprint of each non-empty clip, by index. All runs of a command share the result."""
    return {index: compute_fingerprint(clip) for index, clip in enumerate(annotations.clips) if not clip.is_empty}


def merge_training_data(records: Sequence[TrainingData]) -> TrainingData:
    """Merge the ``records`` of several training splits, or of the members of an ensemble."""
    merged = functools.reduce(TrainingData.__or__, records, TrainingData())
    return replace(merged, identity="+".join(record.identity for record in records))
