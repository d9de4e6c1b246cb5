"""Offline event detection in a whole recording."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.intervals import ScoredInterval
from mmskel.data.metadata import EventSettings
from mmskel.tasks.detection.channels import (
    Channel,
    View,
    collect_channel_scores,
    list_views,
    merge_view_scores,
    select_view,
)
from mmskel.tasks.detection.context import BinEncoder, ContextNetwork, mix_scores
from mmskel.tasks.detection.decoding import calibrate_events, close_repeat_gaps, decode_events
from mmskel.tasks.detection.scores import WINDOW_STRIDE, BatchScorer, average_windows, list_window_ends, score_windows


class DetectionResult(NamedTuple):
    """The scores over time and the events of a recording.

    Attributes:
        scores: Probabilities (bins, classes + 1), with the background last. With overlapping labels a row need not
            sum to 1, and with actors a class has the maximum over the persons.
        edges: The frame indices (bins + 1,) of the bin boundaries.
        events: The detected intervals, in order of their start.
    """

    scores: NDArray
    edges: NDArray
    events: list[ScoredInterval]


def get_bin_edges(frame_count: int, bin_length: int) -> NDArray:
    """Return the frame indices (bins + 1,) of the bin boundaries. The last bin may be shorter."""
    return np.append(np.arange(0, frame_count, bin_length), frame_count)


def encode_recording(recording: Clip, context: ContextNetwork, bin_length: int) -> NDArray:
    """Return the embeddings of all time bins of a non-empty ``recording``, for ``context.score_bins``."""
    return BinEncoder(context, bin_length).encode_bins(recording, 0, -(-recording.keypoint.shape[1] // bin_length))


def average_recording_windows(
    windows: Iterable[NDArray], frame_count: int, settings: EventSettings, hop: int = WINDOW_STRIDE
) -> NDArray:
    """Return the backbone's scores (bins, classes + 1), from those of the windows that ``list_window_ends`` lists."""
    ends, bin_count = list_window_ends(frame_count, settings.bin_length, hop), -(-frame_count // settings.bin_length)
    return average_windows(windows, ends, bin_count, settings.class_count)


def score_with_backbone(
    score_batch: BatchScorer, recording: Clip, settings: EventSettings, hop: int = WINDOW_STRIDE
) -> NDArray:
    """Return the backbone's scores (bins, classes + 1) for one view of a recording, from windows ``hop`` bins apart."""
    frame_count, bin_length = recording.keypoint.shape[1], settings.bin_length
    windows = score_windows(score_batch, recording, bin_length, list_window_ends(frame_count, bin_length, hop))
    return average_recording_windows(windows, frame_count, settings, hop)


def sort_events(events: Iterable[ScoredInterval]) -> list[ScoredInterval]:
    """Sort by start, end and label."""
    return sorted(events, key=lambda event: (event.start, event.end, event.label))


def decode_channel(channel: Channel, scores: NDArray, edges: NDArray, settings: EventSettings) -> list[ScoredInterval]:
    """Return the uncalibrated events of ``channel``. The other arguments are those of ``decode_events``."""
    settings = settings.select_class(channel.label)
    return list(map(channel.assign_event, close_repeat_gaps(decode_events(scores, edges, settings), settings)))


def decode_views(view_scores: Mapping[View, NDArray], frame_count: int, settings: EventSettings) -> DetectionResult:
    """Decode the events of every channel.

    Args:
        view_scores: The probabilities (bins, classes + 1) of each view.
        frame_count: The recording's length.
        settings: The model's settings, in the recording's frames.
    """
    edges = get_bin_edges(frame_count, settings.bin_length)
    events = sort_events(
        event
        for channel, scores in collect_channel_scores(view_scores, settings).items()
        for event in decode_channel(channel, scores, edges, settings)
    )
    return DetectionResult(merge_view_scores(view_scores.values()), edges, calibrate_events(events, settings))


def find_events(
    score_batch: BatchScorer, recording: Clip, settings: EventSettings, contexts: Sequence[ContextNetwork] = ()
) -> DetectionResult:
    """Score each view of ``recording`` with the backbone and the ``contexts``, and decode at its frame rate."""
    settings, view_scores = settings.adapt_to(recording.timebase), {}
    for view in list_views(settings, len(recording.keypoint)):
        clip = select_view(recording, view)
        view_scores[view] = score_with_backbone(score_batch, clip, settings)
        if len(view_scores[view]):
            embeddings = [encode_recording(clip, context, settings.bin_length) for context in contexts]
            view_scores[view] = mix_scores(view_scores[view], contexts, embeddings)
    return decode_views(view_scores, recording.keypoint.shape[1], settings)
