"""Training windows, sampled from entire recordings again in each epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmaction.registry import DATASETS
from numpy.typing import NDArray
from torch.utils.data import Dataset

from mmskel import limits
from mmskel.cleaning.confidence import zero_low_confidence
from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.clip import Clip
from mmskel.data.metadata.events import BINS_PER_WINDOW, EventSettings
from mmskel.data.raters import Rater, validate_single_rater
from mmskel.errors import InputError
from mmskel.tasks.detection.scores import extract_window
from mmskel_ext.datasets.batched import load_cached_annotations, select_nonempty_clips
from mmskel_ext.datasets.holdout import extract_span, remove_holdout, select_holdout
from mmskel_ext.datasets.labeled_windows import WindowSource

WindowKey = tuple[int, int, int]  # seed, epoch, index

_MAX_HOLDOUT_BINS = 40_000  # which bounds the cost of tuning


def draw_batch(source: WindowSource, keys: Sequence[WindowKey]) -> dict[str, Any]:
    """Return the backbone's training batch with one window of ``source`` for each of ``keys``."""
    arrays, targets = zip(*(_draw_window(source, np.random.default_rng(key)) for key in keys), strict=True)
    labels = torch.from_numpy(np.stack(targets)).flatten(1)
    return {"inputs": list(arrays), "labels": labels, "index": np.array(keys)[:, 2]}


def _draw_window(source: WindowSource, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Return a raw array (M, T, V, C) and its targets. A window without a person has none, as it is never scored."""
    window = source.draw_window(rng, BINS_PER_WINDOW)
    array, has_person = extract_window(window.clip, window.frames)
    return array, window.targets * has_person.any()


@DATASETS.register_module()
class WindowDataset(Dataset):
    """Batches of raw windows, with soft labels (N, time bins x (classes + 1)): each class's fraction of each bin.

    A bin with an unscored frame has only zeros, and no effect on the loss.

    Args:
        ann_file: The annotation file.
        split: The split's name, or None for the entire file.
        events: The model's ``EventSettings``.
        windows: The number of windows in an epoch.
        near_actions: The fraction of windows that overlap an action, balanced by class. The rest are sampled uniformly.
        pace: The maximum factor by which a window is sped up or slowed down.
        tuned: The keys of ``events`` that ``EventTuningHook`` may change.
        rater: The rater whose labels to use, if a recording has several.

    Attributes:
        source: The windows of all scored frames.
        reduced_source: The same without the held-out frames, for the first ``holdout_epochs`` epochs.
    """

    def __init__(
        self,
        ann_file: str,
        split: str | None,
        events: dict[str, Any],
        windows: int,
        near_actions: float,
        pace: float,
        tuned: Sequence[str] = (),
        rater: Rater = None,
    ) -> None:
        limits.validate_integer_range("windows", windows, 1, 10**9)
        if not (0 <= near_actions <= 1 and 1 <= pace <= 10):
            raise InputError(f"near_actions must be 0 to 1 and pace 1 to 10, but they are {near_actions} and {pace}.")
        annotations = validate_single_rater(load_cached_annotations(ann_file, rater=rater))
        indices = select_nonempty_clips(annotations, annotations.get_split_indices(split))
        self.settings = EventSettings.parse_options(events, annotations.num_classes)
        self.window_count, self.near_actions, self.max_speed_factor, self.tuned = windows, near_actions, pace, tuned
        self._set_recordings([annotations.clips[i] for i in indices if annotations.clips[i].get_scored_mask().any()])
        if not self.source.frame_count:
            raise InputError(f"{ann_file}: no training recording with a person has a scored frame. Label some of them.")
        self.metainfo: dict[str, Any] = {}

    def __len__(self) -> int:
        return self.window_count

    def _set_recordings(self, recordings: list[Clip]) -> None:
        self.recordings, self.holdout_epochs = recordings, 0
        self.source = self.reduced_source = self.create_source(recordings)

    def create_source(self, recordings: Sequence[Clip]) -> WindowSource:
        """Return the windows of ``recordings``, with this dataset's options."""
        return WindowSource(recordings, self.settings, self.near_actions, self.max_speed_factor)

    def apply_cleaning(self, cleaner: Cleaner) -> None:
        """Count what a model's ``cleaner`` changes, and empty the frames that it masks. Windows stay raw otherwise."""
        for recording in self.recordings:
            cleaner.count_recording(recording)
        self._set_recordings([zero_low_confidence(recording, cleaner.config) for recording in self.recordings])

    def hold_out(self, fraction: float, epoch_count: int) -> list[Clip]:
        """Exclude about ``fraction`` of the scored frames from the first ``epoch_count`` epochs, and return them."""
        spans = select_holdout(self.recordings, fraction, _MAX_HOLDOUT_BINS * self.settings.bin_length)
        self.reduced_source = self.create_source(remove_holdout(self.recordings, spans))
        self.holdout_epochs = epoch_count
        return [extract_span(self.recordings, span) for span in spans]

    def __getitems__(self, keys: Sequence[WindowKey]) -> dict[str, Any]:
        if not isinstance(keys[0], tuple):
            raise InputError("Training on recordings needs the WindowSampler. Omit train_dataloader.sampler.")
        _, epoch, _ = keys[0]
        return draw_batch(self.reduced_source if epoch < self.holdout_epochs else self.source, keys)
