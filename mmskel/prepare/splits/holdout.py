"""Hash-based holdout splits, for data that has no predefined validation split.

A clip's split depends only on its content, or its subject id, so it is stable when other clips are added or removed,
and duplicates cannot cause data leakage. In return, the held-out fraction is met only on average.

Near-duplicates, and the spellings of one subject, take the hash of one of them. Where that could move a clip, because a
longer copy or a new spelling was added, the file that is being replaced keeps it in its split.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.duplicates import group_duplicates
from mmskel.data.fingerprints import compute_fingerprint
from mmskel.data.splits import find_canonical_subjects
from mmskel.prepare.splits.settings import SplitSettings, parse_split_settings

_DEV_FRACTION = 0.2
_SEED_SEARCH_LIMIT = 1000


@dataclass
class Holdout:
    """Draws ``val``, and ``dev_val`` from the remaining clips.

    Args:
        val_fraction: The expected fraction of clips or subjects in ``val``.
        seed: The salt of the hash for ``val``.
        subjects: Each clip's subject id as written, by clip name. All clips of a subject then share a split.
        previous: The file that is being replaced. Its clips keep their splits, unless it has other split settings.

    Attributes:
        reassigned: For each drawn split, the names of the clips that were moved into or out of it against their hash,
            because the dataset is very small.
        conflicts: For each drawn split, the names of the clips that ``previous`` keeps in it, although it keeps a
            duplicate or another spelling of their subject in training.
    """

    val_fraction: float
    seed: int
    subjects: Mapping[str, str] | None = None
    previous: Annotations | None = None
    reassigned: dict[str, list[str]] = field(default_factory=dict, init=False)
    conflicts: dict[str, list[str]] = field(default_factory=dict, init=False)
    _group_keys: dict[Clip, bytes] = field(default_factory=dict, init=False)

    @property
    def settings(self) -> SplitSettings:
        """The settings that the annotation file stores."""
        return SplitSettings(self.val_fraction, self.subjects is not None, self.seed)

    @cached_property
    def _previous_names(self) -> dict[bytes | str, str]:
        """A clip's name in ``previous``, by its fingerprint and, for a clip that has been edited, by its name."""
        if self.previous is None:
            return {}
        stored = self.previous.stored_split_settings
        if stored is not None:
            settings = parse_split_settings(stored)
            if settings and all(clip.subject for clip in self.previous.clips):
                settings = settings._replace(by_subject=True)  # Release 0.3 stored "clips" for files with labels.
            if settings != self.settings:
                return {}
        return {key: clip.name for clip in self.previous.clips for key in (compute_fingerprint(clip), clip.name)}

    def draw_val(self, clips: Sequence[Clip]) -> set[str]:
        """Return the names of the ``clips`` to test on: none if ``val_fraction`` is 0."""
        if not self.val_fraction:
            return set()
        return self._draw_split(clips, "train", "val", self.val_fraction, str(self.seed))

    def draw_dev_val(self, train_clips: Sequence[Clip]) -> set[str]:
        """Return the names of the ``train_clips`` to tune hyperparameters on."""
        return self._draw_split(train_clips, "dev_train", "dev_val", _DEV_FRACTION, "dev")

    def find_seed_covering_all_classes(self, clips: Sequence[Clip]) -> int | None:
        """Return the lowest seed, if one is found, whose hashes alone put every class in both train and val."""
        keys_by_label: dict[int, set[bytes]] = defaultdict(set)
        for clip, key in zip(clips, self._get_group_keys(clips), strict=True):
            for label in clip.labels:
                keys_by_label[label].add(key)
        rarest_first = sorted(keys_by_label.values(), key=len)

        def is_in_both_splits(keys: set[bytes], seed: int) -> bool:
            is_held_out = (_hash_to_unit_interval(str(seed), key) < self.val_fraction for key in keys)
            first = next(is_held_out)
            return any(other != first for other in is_held_out)

        seeds = range(_SEED_SEARCH_LIMIT)
        return next((seed for seed in seeds if all(is_in_both_splits(keys, seed) for keys in rarest_first)), None)

    def draw_empty_val(self, empty_clips: Sequence[Clip], drawn_clips: Sequence[Clip], val_names: set[str]) -> set[str]:
        """Return the names of the ``empty_clips`` to test on. They have no content to hash, and move no other clip.

        Args:
            empty_clips: The clips without a person. Each follows its subject, or else the hash of its name.
            drawn_clips: The argument of ``draw_val``.
            val_names: Its result.
        """
        subjects = self.subjects or {}
        spellings = find_canonical_subjects(subjects.values())

        def get_key(clip: Clip) -> bytes:
            return _encode_name(spellings[subjects[clip.name]] if subjects else clip.name)

        is_held_out = {get_key(clip): clip.name in val_names for clip in drawn_clips}
        return {
            clip.name
            for clip in empty_clips
            if is_held_out.get(key := get_key(clip), _hash_to_unit_interval(str(self.seed), key) < self.val_fraction)
        }

    def _get_group_keys(self, clips: Sequence[Clip]) -> list[bytes]:
        """Return the split hash key of each of ``clips``: that of its subject, or else that of its duplicates."""
        if self.subjects:
            spellings = find_canonical_subjects(self.subjects[clip.name] for clip in clips)
            return [_encode_name(spellings[self.subjects[clip.name]]) for clip in clips]
        if not all(clip in self._group_keys for clip in clips):  # A later draw is from a subset of the first.
            self._group_keys = dict(zip(clips, group_duplicates(clips), strict=True))
        return [self._group_keys[clip] for clip in clips]

    def _draw_split(
        self, clips: Sequence[Clip], train_split: str, val_split: str, fraction: float, salt: str
    ) -> set[str]:
        previous_splits = self.previous.splits if self.previous else {}
        was_held_out = {
            name: split == val_split for split in (train_split, val_split) for name in previous_splits.get(split, ())
        }
        groups: dict[bytes, list[Clip]] = defaultdict(list)  # duplicates of a clip, or the clips of a subject
        for clip, key in zip(clips, self._get_group_keys(clips), strict=True):
            groups[key].append(clip)
        kept = self._find_previous_assignments(clips, was_held_out)
        assignments = {key: {kept[clip.name] for clip in group if clip.name in kept} for key, group in groups.items()}
        # A group follows its previous assignment. If it was divided, those clips stay and the new ones train.
        hashes = {key: _hash_to_unit_interval(salt, key) for key in groups if not assignments[key]}
        held_out = {key for key in groups if assignments[key] == {True}}
        held_out |= {key for key in hashes if hashes[key] < fraction}
        conflicts = [
            clip.name for key in groups if len(assignments[key]) > 1 for clip in groups[key] if kept.get(clip.name)
        ]
        rebalanced = _rebalance_groups(groups, held_out, sorted(hashes, key=hashes.__getitem__))
        self.conflicts[val_split] = conflicts
        self.reassigned[val_split] = sorted(clip.name for key in held_out ^ rebalanced for clip in groups[key])
        return {clip.name for key in rebalanced for clip in groups[key]}.union(conflicts)

    def _find_previous_assignments(self, clips: Sequence[Clip], was_held_out: Mapping[str, bool]) -> dict[str, bool]:
        """Return whether a clip stays held out, by name, if its exact content or subject id was in only one split."""
        keys: dict[str, bytes | str] = {}
        assignments: dict[bytes | str, set[bool]] = defaultdict(set)
        for clip in clips if self._previous_names else ():
            fingerprint = compute_fingerprint(clip)
            keys[clip.name] = self.subjects[clip.name] if self.subjects else fingerprint
            name = self._previous_names.get(fingerprint) or self._previous_names.get(clip.name)
            if name is not None and name in was_held_out:
                assignments[keys[clip.name]].add(was_held_out[name])
        return {name: True in assignments[key] for name, key in keys.items() if len(assignments[key]) == 1}


def _encode_name(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _hash_to_unit_interval(salt: str, key: bytes) -> float:
    """Return a uniformly distributed number in [0, 1) that depends only on ``salt`` and ``key``."""
    return int.from_bytes(hashlib.sha256(salt.encode() + b":" + key).digest()[:6]) / 2**48


def _rebalance_groups(groups: Mapping[bytes, list[Clip]], held_out: set[bytes], movable: list[bytes]) -> set[bytes]:
    """Return ``held_out``, changed so that every class has a training clip and at least one group is held out.

    ``movable`` is in ascending order of hash, so that the groups nearest to the threshold move first.
    """
    held_out = held_out.copy()
    labels = {key: {label for clip in group for label in clip.labels} for key, group in groups.items()}
    train_counts = Counter(label for key in groups.keys() - held_out for label in labels[key])
    for key in reversed(movable):
        if key in held_out and not all(train_counts[label] for label in labels[key]):
            held_out.remove(key)
            train_counts.update(labels[key])
    for key in movable:
        if not held_out and all(train_counts[label] > 1 for label in labels[key]):
            held_out.add(key)
    return held_out
