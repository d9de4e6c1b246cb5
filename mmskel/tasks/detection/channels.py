"""Views, which are what the networks take, and channels, which are the independent label sequences that are decoded.

A model of exclusive labels has one of each. With overlapping labels each class is a channel, and with actors so is
each actor or pair of a class. The networks then take one view of the recording for each actor or ordered pair.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.intervals import Interval, ScoredInterval, find_runs, resolve_overlaps, sort_intervals
from mmskel.data.metadata import EventSettings


class View(NamedTuple):
    """The person indices that a network's input begins with. With a ``recipient``, it has no further persons."""

    actor: int | None = None
    recipient: int | None = None


class Channel(NamedTuple):
    """A sequence of disjoint events. ``label`` is None if it holds all classes."""

    label: int | None = None
    actor: int | None = None
    recipient: int | None = None

    def assign_event(self, event: ScoredInterval) -> ScoredInterval:
        """Return ``event``, which was decoded from this channel's scores, with the channel's class and persons."""
        return event if self.label is None else event._replace(**self._asdict())


def list_views(settings: EventSettings, person_count: int) -> list[View]:
    """Return the views that a model with ``settings`` takes of a recording with ``person_count`` rows."""
    if settings.roles is None:
        return [View()]
    if "pair" in settings.roles and person_count > 1:
        return [View(*pair) for pair in permutations(range(person_count), 2)]
    return [View(actor) for actor in range(max(person_count, 1))]


def select_view(recording: Clip, view: View) -> Clip:
    """Return the persons of ``view``, in its order. Frames without the actor are empty."""
    if view.actor is None or not len(recording.keypoint):
        return recording
    others = [row for row in range(len(recording.keypoint)) if row != view.actor and view.recipient in (None, row)]
    rows = [view.actor, *others]
    score = None if recording.score is None else recording.score[rows]
    clip = Clip(recording.name, recording.keypoint[rows], score, timebase=recording.timebase)
    clip.keypoint[:, ~clip.get_valid_mask()[0].any(1)] = 0
    return clip


def get_channel(settings: EventSettings, label: int, actor: int | None, recipient: int | None) -> Channel:
    """Return the channel of the class ``label``, with only those of the two persons that the class distinguishes."""
    if not settings.overlapping:
        return Channel()
    role = settings.roles[label] if settings.roles else "scene"
    return Channel(label, None if role == "scene" else actor, recipient if role == "pair" else None)


def collect_channel_scores(view_scores: Mapping[View, NDArray], settings: EventSettings) -> dict[Channel, NDArray]:
    """Convert the scores (bins, classes + 1) of each view to a distribution for each channel, with background last.

    A channel that several views score takes their maximum.
    """
    if not settings.overlapping:
        return {Channel(): view_scores[View()]}
    maxima: dict[Channel, NDArray] = {}
    for view, scores in view_scores.items():
        for label in range(settings.class_count):
            channel = get_channel(settings, label, *view)
            maxima[channel] = np.maximum(maxima.get(channel, 0), scores[:, label])
    return {channel: np.stack([scores, 1 - scores], 1) for channel, scores in maxima.items()}


def merge_view_scores(view_scores: Iterable[NDArray]) -> NDArray:
    """Reduce the views' scores (bins, classes + 1) to each class's maximum, and the background's minimum."""
    stacked = np.stack(list(view_scores))
    return np.concatenate([stacked[..., :-1].max(0), stacked[..., -1:].min(0)], 1)


class GroundTruth(NamedTuple):
    """A recording's labels in the form that a model predicts.

    Attributes:
        actions: The sorted, disjoint actions of each channel that has any. All lie in scored frames.
        scored_mask: (T,), true for the frames whose labels are known.
    """

    actions: dict[Channel, list[Interval[int]]]
    scored_mask: NDArray

    def list_actions(self) -> list[Interval[int]]:
        """Return the actions of all channels, sorted by start."""
        return sort_intervals(action for actions in self.actions.values() for action in actions)


def derive_ground_truth(recording: Clip, settings: EventSettings) -> GroundTruth:
    """Group the labels of ``recording`` by channel. A label that lacks a person that its class needs is unscored."""
    scored_mask, person_count = recording.get_scored_mask(), len(recording.keypoint)
    by_channel: dict[Channel, list[Interval[int]]] = defaultdict(list)
    for interval in recording.intervals or ():
        actor = 0 if person_count == 1 else interval.actor
        recipient = 1 - actor if person_count == 2 and actor is not None else interval.recipient
        channel = get_channel(settings, interval.label, actor, recipient)
        complete = get_channel(settings, interval.label, 0, 1 if person_count > 1 else None)
        if channel.count(None) > complete.count(None):
            scored_mask[interval.start : interval.end] = False
        else:
            by_channel[channel].append(interval)
    actions = {
        channel: [
            action._replace(actor=channel.actor, recipient=channel.recipient)
            for action in crop_to_mask(resolve_overlaps(intervals), scored_mask)
        ]
        for channel, intervals in by_channel.items()
    }
    return GroundTruth({channel: rows for channel, rows in actions.items() if rows}, scored_mask)


def crop_to_mask[Row: (Interval[int], ScoredInterval)](intervals: Iterable[Row], frame_mask: NDArray) -> list[Row]:
    """Return the parts of ``intervals`` in which ``frame_mask`` (T,) is true."""
    if frame_mask.all():
        return list(intervals)
    return [
        interval._replace(start=interval.start + start, end=interval.start + end)
        for interval in intervals
        for start, end in find_runs(frame_mask[interval.start : interval.end])
    ]
