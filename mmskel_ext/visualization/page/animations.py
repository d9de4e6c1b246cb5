"""Skeleton animations for the report page, quantized to one byte per coordinate."""

import base64
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.visualization.projection import fit_to_box, project_points
from mmskel.visualization.stick_figure import TRUNK_COLORS

_MAX_FRAMES, _MAX_POINTS = 60, 40_000
_MISSING, _MARGIN = 255, 6
_DEFAULT_FPS, _MIN_SECONDS, _MAX_SECONDS = 30, 1, 8


class SkeletonAnimation(NamedTuple):
    """``points`` is a Base64-encoded uint8 array (T, ``person_count``, V, 2), with 255 for a missing joint."""

    points: str
    person_count: int
    duration_seconds: float


def encode_animation(clip: Clip, view: NDArray) -> SkeletonAnimation | None:
    """Encode ``clip``, projected with the matrix ``view`` (C, 2). Returns None if it contains no person."""
    if clip.is_empty:
        return None
    projected = project_points(*_subsample_clip(clip), view)
    pixels = fit_to_box(projected, (_MARGIN, _MARGIN, _MISSING - _MARGIN, _MISSING - _MARGIN))
    points = np.nan_to_num(pixels, nan=_MISSING).round().astype(np.uint8).swapaxes(0, 1)
    duration_seconds = np.clip(
        clip.keypoint.shape[1] / (clip.timebase.frame_rate or _DEFAULT_FPS), _MIN_SECONDS, _MAX_SECONDS
    )
    return SkeletonAnimation(
        base64.b64encode(points.tobytes()).decode(), len(projected), round(float(duration_seconds), 2)
    )


def _subsample_clip(clip: Clip) -> tuple[NDArray, NDArray]:
    """Return the points (M, T, V, C) and valid mask of the most visible persons, in evenly spaced non-empty frames."""
    valid_mask = clip.get_valid_mask()
    valid_counts = valid_mask.sum((1, 2))
    persons = np.sort(
        np.argsort(-valid_counts, kind="stable")[: min(len(TRUNK_COLORS), np.count_nonzero(valid_counts))]
    )
    frames = np.flatnonzero(valid_mask[persons].any((0, 2)))
    frame_count = min(len(frames), _MAX_FRAMES, _MAX_POINTS // (len(persons) * valid_mask.shape[2]))
    selection = np.ix_(persons, frames[np.linspace(0, len(frames) - 1, frame_count).round().astype(int)])
    return clip.keypoint[selection], valid_mask[selection]
