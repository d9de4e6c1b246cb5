"""Event decoding from the scores of time bins, offline (Viterbi) and online."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmskel.data.intervals import ScoredInterval
from mmskel.data.metadata.events import BINS_PER_WINDOW, EventSettings
from mmskel.tasks.detection.scores import compute_sigmoid

_END_EVIDENCE_PER_FRAME = 0.1  # the negative evidence that ends a live event, per frame of its expected remainder
_MAX_BUFFERED_BINS = 4 * BINS_PER_WINDOW
_MIN_PROBABILITY = 1e-3  # which bounds a logit in calibration


def decode_viterbi(evidence: NDArray, transition_penalties: NDArray) -> list[tuple[int, int, int]]:
    """Find the label sequence with the highest total evidence, by the Viterbi algorithm.

    Args:
        evidence: (bins, classes + 1), with the background last.
        transition_penalties: (classes,) the cost of starting a run of each class.

    Returns:
        The label, start bin and exclusive end bin of each run, without those of the background.
    """
    if not len(evidence):
        return []
    # The best path changes no label within consecutive bins in which no class, or only the same one, beats the
    # background. Those are summed into one step, which leaves few enough for a loop in Python.
    is_positive = evidence[:, :-1] > evidence[:, -1:]
    is_boundary = (is_positive[1:] != is_positive[:-1]).any(1) | (is_positive[1:].sum(1) > 1)
    starts = [0, *(np.flatnonzero(is_boundary) + 1).tolist()]
    background, penalties = len(transition_penalties), [*transition_penalties.tolist(), 0]
    totals, history = [-np.inf] * background + [0.0], []
    for step_evidence in np.add.reduceat(evidence, starts).tolist():
        history.append(totals)
        best_total = max(totals)
        totals = [
            max(best_total - penalty, total) + value
            for total, penalty, value in zip(totals, penalties, step_evidence, strict=True)
        ]
    runs, label, end = [], totals.index(max(totals)), len(evidence)
    for start, totals in zip(reversed(starts), reversed(history), strict=True):
        if (best_total := max(totals)) - penalties[label] > totals[label]:
            runs.append((label, start, end))
            label, end = totals.index(best_total), start
    return [run for run in reversed(runs) if run[0] != background]


def _reweight_background(scores: NDArray, settings: EventSettings) -> NDArray:
    """Scale the background column of ``scores`` (bins, classes + 1) by its weight, and renormalize."""
    weighted = scores * np.append(np.ones(settings.class_count), settings.background_weight)
    return weighted / weighted.sum(1, keepdims=True)


def decode_events(scores: NDArray, edges: NDArray, settings: EventSettings) -> list[ScoredInterval]:
    """Return the runs of the Viterbi path whose evidence exceeds their class's threshold.

    Args:
        scores: Probabilities (bins, classes + 1).
        edges: The frame indices (bins + 1,) of the bin boundaries.
        settings: The thresholds, in the same frames.
    """
    bin_lengths, weighted = np.diff(edges), _reweight_background(scores, settings)
    evidence = (weighted - weighted[:, -1:]) * bin_lengths[:, None]
    if not (evidence[:, :-1].clip(0).sum(0) > settings.min_evidence).any():
        return []
    events = []
    for label, start_bin, end_bin in decode_viterbi(evidence, np.array(settings.transition_penalties)):
        bins = slice(start_bin, end_bin)
        if evidence[bins, label].sum() > settings.min_evidence[label]:
            start, end = int(edges[start_bin]), int(edges[end_bin])
            mean_score = float(scores[bins, label] @ bin_lengths[bins]) / (end - start)
            events.append(ScoredInterval(label, start, end, mean_score))
    return events


def _is_repetition(previous: ScoredInterval, event: ScoredInterval, settings: EventSettings) -> bool:
    """Return whether ``event`` repeats ``previous`` back to back, so that the gap between them is an artifact."""
    gaps = settings.max_repeat_gaps
    return gaps is not None and previous.label == event.label and event.start - previous.end <= gaps[event.label]


def close_repeat_gaps(events: Sequence[ScoredInterval], settings: EventSettings) -> list[ScoredInterval]:
    """Extend the back-to-back repetitions among one channel's ``events`` to the middle of each gap."""
    closed = list(events)
    for index in range(1, len(closed)):
        previous, event = closed[index - 1 : index + 1]
        if _is_repetition(previous, event, settings):
            middle = (previous.end + event.start) // 2
            closed[index - 1 : index + 1] = previous._replace(end=middle), event._replace(start=middle)
    return closed


def compute_calibration_inputs(events: Sequence[ScoredInterval], settings: EventSettings) -> NDArray:
    """Return (events, 2): the values that the two slopes of a ``ScoreCalibration`` apply to."""
    scores = np.clip([event.score for event in events], _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    durations = [(event.end - event.start) / max(settings.long_durations[event.label], 1) for event in events]
    return np.log(np.stack([scores / (1 - scores), durations], 1))


def calibrate_events(events: Sequence[ScoredInterval], settings: EventSettings) -> list[ScoredInterval]:
    """Replace the mean probabilities of ``events`` by calibrated scores, if ``settings`` have a calibration."""
    if (calibration := settings.calibration) is None or not events:
        return list(events)
    logits = compute_calibration_inputs(events, settings) @ [calibration.score_slope, calibration.duration_slope]
    scores = compute_sigmoid(logits + [calibration.intercepts[event.label] for event in events]).clip(_MIN_PROBABILITY)
    return [event._replace(score=score) for event, score in zip(events, scores.tolist(), strict=True)]


class OnlineEventDecoder:
    """Takes the latest scores of one channel for each new bin, and emits each event once, shortly after its end.

    Each step decodes the bins since the last event again. To bound that buffer, the oldest bin is dropped or, inside
    an event, merged with the next.

    Args:
        settings: The channel's thresholds.
        first_frame: The frame index at which the first pushed bin starts.

    Attributes:
        ongoing: The event that has not ended yet. Its label and start may still change.
    """

    def __init__(self, settings: EventSettings, first_frame: int = 0) -> None:
        self.settings = settings
        self.scores = np.zeros((0, settings.class_count + 1), np.float32)
        self.edges = np.array([first_frame])
        self.ongoing: ScoredInterval | None = None
        self.previous: ScoredInterval | None = None

    def push(self, recent_scores: NDArray) -> list[ScoredInterval]:
        """Add a bin, and return the ended events. ``recent_scores`` (bins, classes + 1) revise the latest bins too."""
        self.edges = np.append(self.edges, self.edges[-1] + self.settings.bin_length)
        self.scores = scores = np.concatenate([self.scores, recent_scores[-1:]])
        scores[-len(recent_scores) :] = recent_scores[-len(scores) :]
        events, ended = decode_events(scores, self.edges, self.settings), []
        while events and (len(events) > 1 or self._has_ended(events[0], scores)):
            ended.append(events.pop(0))
        self.ongoing = events[0] if events else None
        if ended:
            self._drop_bins(int(self.edges.searchsorted(ended[-1].end)))
        elif len(scores) > _MAX_BUFFERED_BINS:
            self._evict_oldest_bin(scores)
        return self._filter_continuations(ended)

    def finish(self) -> list[ScoredInterval]:
        """End the stream, and return the event that it truncates, if there is one."""
        ended, self.ongoing = [self.ongoing] if self.ongoing else [], None
        self._drop_bins(len(self.scores))
        return self._filter_continuations(ended)

    def _has_ended(self, event: ScoredInterval, scores: NDArray) -> bool:
        later_scores = _reweight_background(scores[self.edges.searchsorted(event.end) :], self.settings)
        negative_evidence = (later_scores.max(1) - later_scores[:, event.label]).sum() * self.settings.bin_length
        remaining_frames = self.settings.long_durations[event.label] - (event.end - event.start)
        return bool(negative_evidence > _END_EVIDENCE_PER_FRAME * max(remaining_frames, 0))

    def _filter_continuations(self, events: list[ScoredInterval]) -> list[ScoredInterval]:
        """Drop the remainder of an event that was emitted too early, and start a repetition at the previous end."""
        new_events = []
        for event in events:
            if not self._is_continuation(event):
                previous = self.previous
                if previous and _is_repetition(previous, event, self.settings):
                    event = event._replace(start=previous.end)
                new_events.append(event)
            self.previous = event
        return new_events

    def _is_continuation(self, event: ScoredInterval) -> bool:
        previous = self.previous
        return bool(
            previous
            and previous.label == event.label
            and event.start - previous.end <= self.settings.transition_penalties[event.label]
        )

    def _drop_bins(self, count: int) -> None:
        self.scores, self.edges = self.scores[count:], self.edges[count:]

    def _evict_oldest_bin(self, scores: NDArray) -> None:
        if self.ongoing and self.ongoing.start == self.edges[0]:
            scores[1] = np.average(scores[:2], 0, np.diff(self.edges[:3]))
            self.edges[1] = self.edges[0]
        self._drop_bins(1)
