"""Random windows of unlabeled clips or recordings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.clip import Clip

_WINDOW_SECONDS = 1.5, 4.0  # about the duration of one action
_DEFAULT_FRAME_RATE = 30.0


class WindowSource:
    """Draws cleaned windows. A clip that is shorter than its window is used whole.

    Args:
        clips: Clips or recordings, none of them empty.
        cleaner: The model's cleaning rules.
        frame_range: The minimum and maximum frames of a window. By default they follow from each clip's frame rate.
    """

    def __init__(self, clips: Sequence[Clip], cleaner: Cleaner, frame_range: Sequence[int] | None = None) -> None:
        self.clips, self.cleaner = clips, cleaner
        rates = np.array([clip.timebase.frame_rate or _DEFAULT_FRAME_RATE for clip in clips])
        self.frame_ranges = np.tile(frame_range, (len(clips), 1)) if frame_range else np.outer(rates, _WINDOW_SECONDS)
        # Windows are centered on frames with a person, so that empty stretches of a recording cost no steps.
        self.valid_frames = [np.flatnonzero(clip.get_valid_mask().any((0, 2))) for clip in clips]
        window_counts = np.maximum(1, np.array(list(map(len, self.valid_frames))) / self.frame_ranges.mean(1))
        self.window_count = int(window_counts.sum())
        weights = np.sqrt(window_counts)  # a long clip repeats itself, so it counts less than in proportion
        self.cumulative_weights = np.cumsum(weights / weights.sum())

    def draw_windows(self, rng: np.random.Generator, count: int) -> list[NDArray]:
        """Return ``count`` arrays (M, T, V, C)."""
        windows = []
        for index in np.searchsorted(self.cumulative_weights[:-1], rng.random(count)):
            clip, length = self.clips[index], max(2, round(rng.uniform(*self.frame_ranges[index])))
            start = max(0, min(rng.choice(self.valid_frames[index]) - length // 2, clip.keypoint.shape[1] - length))
            windows.append(self.cleaner.clean_clip(clip.slice_frames(slice(start, start + length))))
        return windows
