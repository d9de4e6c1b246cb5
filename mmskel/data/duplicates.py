"""Groups of duplicate clips, exact or near, and the data leakage that they cause between splits."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.fingerprints import compute_fingerprint
from mmskel.data.sketches import match_clips


def group_duplicates(clips: Sequence[Clip]) -> list[bytes]:
    """Return a key for each of ``clips`` that is equal for duplicates: the fingerprint of the group's original.

    The original is the longest clip, and then the most precise. So a clip without near-duplicates has its own
    fingerprint as key, and keeps it when a trimmed or rounded copy is added.
    """
    fingerprints = [compute_fingerprint(clip) for clip in clips]
    clip_by_fingerprint = dict(zip(fingerprints, clips, strict=True))
    keys, distinct_clips = list(clip_by_fingerprint), list(clip_by_fingerprint.values())
    sketches, matches_by_clip = match_clips(distinct_clips)
    parents: dict[int, int] = {}  # a union-find forest, whose roots are the originals
    ranks: dict[int, tuple[int, bool, int, bytes]] = {}

    def find_root(index: int) -> int:
        if index not in parents:
            parents[index], sketch = index, sketches[index]
            is_float32 = not _fits_float16(distinct_clips[index].keypoint)
            ranks[index] = int(sketch["frame_count"]), is_float32, int(sketch["decimals"]), keys[index]
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for index, matches in matches_by_clip:
        roots = set(map(find_root, [index, *matches]))
        parents |= dict.fromkeys(roots, max(roots, key=ranks.__getitem__))
    original_keys = {keys[index]: keys[find_root(index)] for index in parents}
    return [original_keys.get(fingerprint, fingerprint) for fingerprint in fingerprints]


def _fits_float16(keypoint: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(keypoint.astype(np.float16), keypoint, equal_nan=True)


def find_data_leakage(clips: Sequence[Clip], splits: Mapping[str, Sequence[str]]) -> dict[str, list[tuple[str, str]]]:
    """Find the clips of each ``<prefix>val`` or ``<prefix>test`` split that duplicate a clip of ``<prefix>train``.

    Args:
        clips: All clips. Empty ones never count as duplicates.
        splits: The clip names of each split.

    Returns:
        For each split with data leakage, the pairs of (its clip's name, the training clip's name).
    """
    clips = [clip for clip in clips if not clip.is_empty]
    keys = {clip.name: key for clip, key in zip(clips, group_duplicates(clips), strict=True)}
    leaked_clips = {}
    for split, names in splits.items():
        if test_split := re.fullmatch("(.*)(?:val|test)", split):
            train_names = splits.get(f"{test_split[1]}train", ())
            originals = {keys[name]: name for name in reversed(train_names) if name in keys}
            if pairs := [(name, originals[keys[name]]) for name in names if keys.get(name) in originals]:
                leaked_clips[split] = pairs
    return leaked_clips
