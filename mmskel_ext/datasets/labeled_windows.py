"""Random windows of labeled recordings and their targets, for the backbone and for the context network."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.intervals import Interval, find_runs, get_frame_labels
from mmskel.data.metadata import EventSettings
from mmskel.tasks.detection.channels import (
    Channel,
    View,
    derive_ground_truth,
    get_channel,
    list_views,
    select_view,
)
from mmskel.tasks.detection.settings import REPEAT_GAP_BINS


def separate_repeats(actions: Sequence[Interval], gap: float) -> NDArray:
    """Return rows of label, start and end, with ``gap`` background frames between adjacent ``actions`` of one class.

    Without that gap their predicted events would merge. An action loses at most a quarter of its length at each end.
    """
    rows = np.array([action[:3] for action in actions], float).reshape(-1, 3)
    labels, starts, ends = rows.T
    missing_gap = (gap - (starts[1:] - ends[:-1])).clip(0) * (labels[1:] == labels[:-1])
    max_trim = (ends - starts) / 4
    ends[:-1] -= np.minimum(missing_gap / 2, max_trim[:-1])
    starts[1:] += np.minimum(missing_gap / 2, max_trim[1:])
    return rows


class LabeledWindow(NamedTuple):
    """A training sample.

    Attributes:
        clip: The view of the recording, or of a part of it.
        frames: The ascending indices (T,) of the window's frames in ``clip``. They may exceed it.
        targets: (bins, classes + 1), each label's fraction of each bin. A bin with an unscored frame is all zero.
    """

    clip: Clip
    frames: NDArray
    targets: NDArray


class LabeledRecording:
    """A ``recording``, and the targets that a model with ``settings`` has for it."""

    def __init__(self, recording: Clip, settings: EventSettings) -> None:
        self.recording, self.settings = recording, settings
        self.frame_scale = settings.get_rate_ratio(recording.timebase.frame_rate, recording.timebase.frame_step)
        self.truth = derive_ground_truth(recording, settings)
        self.views = list_views(settings, len(recording.keypoint))
        gap = REPEAT_GAP_BINS * settings.bin_length * self.frame_scale
        self.rows = {channel: separate_repeats(actions, gap) for channel, actions in self.truth.actions.items()}

    def compute_targets(self, view: View, frames: NDArray) -> NDArray:
        """Return the ``targets`` of a ``LabeledWindow``. Indices outside the recording are clamped."""
        settings, frames = self.settings, frames.clip(0, len(self.truth.scored_mask) - 1)
        background = settings.class_count
        is_active = np.zeros((len(frames), background + 1), np.float32)
        for channel in {get_channel(settings, label, *view) for label in range(background)} & self.rows.keys():
            is_active[np.arange(len(frames)), get_frame_labels(self.rows[channel], frames, background)] = 1
        is_active[:, background] = ~is_active[:, :background].any(1)
        is_scored = self.truth.scored_mask[frames].reshape(-1, settings.bin_length, 1).all(1)
        return is_active.reshape(-1, settings.bin_length, background + 1).mean(1) * is_scored

    def extract_window(self, view: View, frames: NDArray) -> LabeledWindow:
        """Return the window of ``view`` that has these ``frames``."""
        targets = self.compute_targets(view, frames)
        if view.actor is None:
            return LabeledWindow(self.recording, frames, targets)
        first, last = frames[[0, -1]].clip(0, len(self.truth.scored_mask) - 1)  # a view is a copy, so crop first
        crop = self.recording.crop_frames(slice(first, last + 1))
        return LabeledWindow(select_view(crop, view), frames - first, targets)


class WindowSource:
    """Draws windows from the scored frames of ``recordings``.

    Args:
        recordings: The labeled recordings.
        settings: The model's event settings.
        near_actions: The fraction of windows that overlap an action, balanced by class. The rest are uniform.
        max_speed_factor: The maximum factor by which a window is sped up or slowed down.

    Attributes:
        frame_count: The number of scored frames.
    """

    def __init__(
        self, recordings: Sequence[Clip], settings: EventSettings, near_actions: float, max_speed_factor: float
    ) -> None:
        self.settings, self.near_actions, self.max_speed_factor = settings, near_actions, max_speed_factor
        sources = [LabeledRecording(recording, settings) for recording in recordings]
        self.runs = [(source, *run) for source in sources for run in find_runs(source.truth.scored_mask)]
        self.run_offsets = np.cumsum([0, *(end - start for _, start, end in self.runs)])
        self.frame_count = int(self.run_offsets[-1])
        by_class: dict[int, list[tuple[LabeledRecording, Channel, Interval]]] = defaultdict(list)
        for source in sources:
            for channel, actions in source.truth.actions.items():
                for action in actions:
                    by_class[action.label].append((source, channel, action))
        self.actions_by_class = list(by_class.values())

    def draw_window(self, rng: np.random.Generator, bin_count: int) -> LabeledWindow:
        """Return a window of ``bin_count`` time bins, at a random position and speed."""
        length = bin_count * self.settings.bin_length
        if rng.random() < self.near_actions and self.actions_by_class:
            actions = self.actions_by_class[rng.integers(len(self.actions_by_class))]
            source, channel, action = actions[rng.integers(len(actions))]
            radius = source.frame_scale * length / 2
            center = rng.uniform(max(action.start - radius, 0), min(action.end + radius, len(source.truth.scored_mask)))
            views = [view for view in source.views if get_channel(self.settings, action.label, *view) == channel]
        else:
            frame = rng.integers(self.frame_count)
            index = int(self.run_offsets.searchsorted(frame, "right")) - 1
            source, start, _ = self.runs[index]
            center, views = start + frame - self.run_offsets[index], source.views
        step = source.frame_scale * self.max_speed_factor ** rng.uniform(-1, 1)
        frames = np.rint(center + step * (np.arange(length) - length / 2)).astype(int)
        return source.extract_window(views[rng.integers(len(views))], frames)
