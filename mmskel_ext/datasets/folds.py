"""Cross-validation folds. They are generated from a file's own splits on first use, so no file has to store them.

``fold2of5_train`` and ``fold2of5_val`` partition the union of ``train`` and ``val``. The same holds for any other pair
of splits: ``fold2of5_dev_val`` is a fifth of ``dev_train`` and ``dev_val``. ``fold2of5v1_val`` is that fold as release
0.3 drew it.

NTU's camera-1 subset is generated likewise, so that MMAction2's own files have it: ``camera1_xsub_train`` holds the
clips of ``xsub_train`` that the first camera recorded.
"""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.duplicates import group_duplicates
from mmskel.data.fingerprints import compute_fingerprint
from mmskel.data.splits import find_canonical_subjects
from mmskel.errors import InputError
from mmskel.utils.text import error_context

LEGACY_FOLD_VERSION = "v1"
_FOLD_PATTERN = re.compile(rf"fold[1-9]\d{{0,3}}of([1-9]\d{{0,3}})(?:(?:{LEGACY_FOLD_VERSION})?_(.*)(?:train|val))?")
_CAMERA_PREFIX, _FIRST_CAMERA_PATTERN = "camera1_", re.compile(r"S\d{3}C001P")


def get_fold_names(count: int) -> list[str]:
    """Return the names of ``count`` folds. Each is the prefix of its splits' names."""
    return [f"fold{number}of{count}" for number in range(1, count + 1)]


def parse_fold_count(name: str | None) -> int | None:
    """Return the number of folds in the ``name`` of a generated fold or of its split; None for other names."""
    return int(match[1]) if (match := _FOLD_PATTERN.fullmatch(name or "")) else None


def remove_fold_prefix(split: str) -> str:
    """Return the name of the file's own split that corresponds to ``split``: 'fold2of5_dev_val' gives 'dev_val'."""
    return split.partition("_")[2] if parse_fold_count(split) else split


def set_fold_version(split: str, version: str) -> str:
    """Return the name of the generated fold's ``split`` in this ``version``. Any other name is unchanged."""
    fold, _, own_split = split.partition("_")
    return f"{fold.removesuffix(LEGACY_FOLD_VERSION)}{version}_{own_split}" if parse_fold_count(split) else split


def get_pooled_split_names(split: str | None) -> list[str]:
    """Return both splits of the generated fold that ``split`` belongs to, or none. They hold the clips of all folds."""
    match = _FOLD_PATTERN.fullmatch(split or "")
    if not match or match[2] is None:
        return []
    prefix = match[0][: match.end(2)]
    return [f"{prefix}train", f"{prefix}val"]


def has_subjects(clips: Sequence[Clip]) -> bool:
    """Whether every clip has a subject id."""
    return all(clip.subject for clip in clips)


def assign_folds(clips: Sequence[Clip], count: int) -> NDArray:
    """Return the index (N,) of the fold, of ``count``, that tests each of ``clips``: a stratified group k-fold.

    To prevent data leakage, the clips of one subject share a fold, and so do duplicates of a clip. The folds get
    similar fractions of each class's clips or actions. They depend on the clips alone, and on no seed.
    """
    is_empty = np.array([clip.is_empty for clip in clips])
    nonempty_clips = [clip for clip in clips if not clip.is_empty]
    by_subject = has_subjects(clips)
    spellings = find_canonical_subjects(clip.subject or "" for clip in clips)
    groups = np.array([spellings[clip.subject or ""] if by_subject else clip.name for clip in clips], object)
    folds = np.empty(len(clips), int)
    subjects = groups[~is_empty].tolist() if by_subject else None
    folds[~is_empty] = _stratify_groups(nonempty_clips, group_duplicates(nonempty_clips), subjects, count)
    # Empty clips move no other clip. Each follows its subject, and the rest are distributed in turn.
    fold_by_group = dict(zip(groups[~is_empty], folds[~is_empty], strict=True))
    fold_by_group |= zip(sorted({*groups} - fold_by_group.keys()), cycle(range(count)))
    folds[is_empty] = [fold_by_group[group] for group in groups[is_empty]]
    return folds


def assign_legacy_folds(clips: Sequence[Clip], count: int) -> NDArray:
    """Return the folds of release 0.3, which compared clips and subjects exactly. Its runs keep them."""
    subjects = [clip.subject or "" for clip in clips] if has_subjects(clips) else None
    return _stratify_groups(clips, [compute_fingerprint(clip) for clip in clips], subjects, count)


def _stratify_groups(
    clips: Sequence[Clip], duplicate_keys: Sequence[bytes], subjects: Sequence[str] | None, count: int
) -> NDArray:
    """Return the fold of each of ``clips``. Those with equal ``duplicate_keys`` or ``subjects`` share one."""
    from sklearn.model_selection import StratifiedGroupKFold

    hashes = [key.hex() for key in duplicate_keys]
    group_by_hash = dict(zip(hashes, subjects or hashes, strict=True))
    if (group_count := len(set(group_by_hash.values()))) < count:
        unit = "subjects" if subjects else "distinct clips"
        hint = f"Pass --folds {group_count} or fewer." if group_count > 1 else "Add more, or omit --folds."
        raise InputError(f"--folds {count} needs at least {count} {unit}, but there are {group_count}. {hint}")
    # One row for each action of a recording. A recording without actions counts as a separate class.
    rows = [(index, label) for index, clip in enumerate(clips) for label in clip.labels or [-1]]
    clip_indices, labels = np.array(rows).T
    _, strata, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if class_sizes.max() < count:  # scikit-learn would raise
        strata[:] = 0
    folds, groups = np.empty(len(clips), int), [group_by_hash[hashes[index]] for index in clip_indices]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about classes with fewer clips than folds
        for fold, (_, test_rows) in enumerate(StratifiedGroupKFold(count).split(strata, strata, groups)):
            folds[clip_indices[test_rows]] = fold
    return folds


@dataclass(eq=False)
class FoldedAnnotations(Annotations):
    """Annotations that also provide the splits of any number of folds."""

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> "FoldedAnnotations":
        """Wrap ``annotations``, without copying its clips."""
        return cls(**{field.name: getattr(annotations, field.name) for field in fields(annotations)})

    def get_split_indices(self, split: str | None) -> list[int]:
        if split not in self.splits and (match := _FOLD_PATTERN.fullmatch(split or "")) and match[2] is not None:
            self._add_folds(int(match[1]), match[0][match.end(1) : match.start(2) - 1], match[2])
        elif split and split not in self.splits and split.startswith(_CAMERA_PREFIX):
            self._add_camera_subsets()
        return super().get_split_indices(split)

    def _add_camera_subsets(self) -> None:
        for name in [name for name in self.splits if not (name.startswith(_CAMERA_PREFIX) or parse_fold_count(name))]:
            if members := list(filter(_FIRST_CAMERA_PATTERN.match, self.splits[name])):
                self.splits[_CAMERA_PREFIX + name] = members

    def _add_folds(self, count: int, version: str, prefix: str) -> None:
        train_indices = set(self.get_split_indices(f"{prefix}train"))
        val_names = set(self.splits.get(f"{prefix}val", ()))
        clips = [clip for index, clip in enumerate(self.clips) if index in train_indices or clip.name in val_names]
        with error_context(self.path):
            folds = (assign_legacy_folds if version else assign_folds)(clips, count)
        names = np.array([clip.name for clip in clips], object)
        for index, fold in enumerate(get_fold_names(count)):
            self.splits[f"{fold}{version}_{prefix}train"] = names[folds != index].tolist()
            self.splits[f"{fold}{version}_{prefix}val"] = names[folds == index].tolist()
