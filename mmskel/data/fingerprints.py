"""Content hashes of clips, which identify exact duplicates."""

import hashlib

import numpy as np

from mmskel.data.clip import Clip
from mmskel.limits import MAX_CLIP_FRAMES


def compute_fingerprint(clip: Clip) -> bytes:
    """Hash a clip's coordinates to eight bytes, ignoring padding, zero and non-finite values, and the dtype.

    Checkpoints store these hashes and splits are drawn from them, so the definition must never change.
    """
    digest = hashlib.sha256()
    for person in clip.keypoint:
        for start in range(0, len(person), MAX_CLIP_FRAMES):  # Chunks avoid a full copy of a long recording.
            values = np.ascontiguousarray(person[start : start + MAX_CLIP_FRAMES], "<f4").ravel()
            digest.update(values[np.isfinite(values) & (values != 0)].data)
    return digest.digest()[:8]
