"""Event detection in a stream, from past frames only and in constant memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.intervals import ScoredInterval
from mmskel.data.metadata.events import BINS_PER_WINDOW, EventSettings
from mmskel.tasks.detection.channels import Channel, View, collect_channel_scores, merge_view_scores
from mmskel.tasks.detection.context import CONTEXT_BINS, ContextNetwork, mix_scores
from mmskel.tasks.detection.decoding import OnlineEventDecoder, calibrate_events
from mmskel.tasks.detection.detect import sort_events
from mmskel.tasks.detection.scores import BIN_WEIGHTS

# The total weight that each bin of the latest window has received from all windows so far.
_WEIGHT_TOTALS = BIN_WEIGHTS[::-1].cumsum()[::-1, None]


class BinInput(NamedTuple):
    """What one view contributes for a new time bin.

    Attributes:
        window_scores: The backbone's scores (bins per window, classes + 1) for the window that ends with the bin.
        embeddings: The bin's embedding (1, ...) for each context network.
    """

    window_scores: NDArray
    embeddings: Sequence[NDArray]


class _ViewHistory:
    """The recent inputs of one view."""

    def __init__(self, first_input: BinInput) -> None:
        self.score_sums = np.zeros_like(first_input.window_scores[:0])
        self.embeddings = [embedding[:0] for embedding in first_input.embeddings]

    def push(self, bin_input: BinInput, contexts: Sequence[ContextNetwork]) -> NDArray:
        """Add a bin, and return the revised scores of the latest bins, at most one window of them."""
        sums = np.concatenate([self.score_sums[1 - BINS_PER_WINDOW :], np.zeros_like(bin_input.window_scores[:1])])
        self.score_sums = sums + (BIN_WEIGHTS[:, None] * bin_input.window_scores)[-len(sums) :]
        self.embeddings = [
            np.concatenate(pair)[-CONTEXT_BINS - BINS_PER_WINDOW :]
            for pair in zip(self.embeddings, bin_input.embeddings, strict=True)
        ]
        return mix_scores(self.score_sums / _WEIGHT_TOTALS[-len(sums) :], contexts, self.embeddings)


class OnlineDetector:
    """Takes the inputs of each new time bin, and emits each event of each channel once, shortly after its end.

    Args:
        settings: The model's settings, in the stream's frames.
        contexts: Its context networks.

    Attributes:
        latest_scores: The probabilities (classes + 1,) of the latest bin.
    """

    def __init__(self, settings: EventSettings, contexts: Sequence[ContextNetwork] = ()) -> None:
        self.settings, self.contexts = settings, contexts
        self.histories: dict[View, _ViewHistory] = {}
        self.decoders: dict[Channel, OnlineEventDecoder] = {}
        self.latest_scores = np.zeros(settings.class_count + 1, np.float32)
        self.frame_count = 0

    def push(self, inputs: Mapping[View, BinInput]) -> list[ScoredInterval]:
        """Add a bin, and return the events that have ended. A channel ends when no view in ``inputs`` scores it."""
        self.histories = {view: self.histories.get(view) or _ViewHistory(inputs[view]) for view in inputs}
        view_scores = {view: self.histories[view].push(inputs[view], self.contexts) for view in inputs}
        shared_count = min(map(len, view_scores.values()))  # a person who has just appeared has fewer bins
        view_scores = {view: scores[-shared_count:] for view, scores in view_scores.items()}
        self.latest_scores = merge_view_scores(view_scores.values())[-1]
        channel_scores = collect_channel_scores(view_scores, self.settings)
        ended = {channel: self.decoders.pop(channel).finish() for channel in self.decoders.keys() - channel_scores}
        for channel, scores in channel_scores.items():
            if channel not in self.decoders:
                self.decoders[channel] = OnlineEventDecoder(self.settings.select_class(channel.label), self.frame_count)
            ended[channel] = self.decoders[channel].push(scores)
        self.frame_count += self.settings.bin_length
        return self._collect_events(ended)

    def finish(self) -> list[ScoredInterval]:
        """End the stream, and return the events that it truncates."""
        return self._collect_events({channel: decoder.finish() for channel, decoder in self.decoders.items()})

    def list_ongoing(self) -> list[ScoredInterval]:
        """Return the events that have not ended yet. Their labels and starts may still change."""
        return self._collect_events(
            {channel: [decoder.ongoing] for channel, decoder in self.decoders.items() if decoder.ongoing}
        )

    def _collect_events(self, by_channel: Mapping[Channel, Sequence[ScoredInterval]]) -> list[ScoredInterval]:
        events = sort_events(channel.assign_event(event) for channel, rows in by_channel.items() for event in rows)
        return calibrate_events(events, self.settings)
