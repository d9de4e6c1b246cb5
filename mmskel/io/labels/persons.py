"""Resolution of the actors and recipients in label tables to the persons of a recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.intervals import Interval
from mmskel.errors import InputError
from mmskel.utils.text import casefold_name, error_context, format_name_list

_MAX_DIGITS = 9


@dataclass(frozen=True)
class PersonResolver:
    """Finds a person by the name of its track, or else by its number.

    Args:
        person_names: The items of ``--actors``: each NAME=TRACK, or each a NAME for the unnamed track at its index.
        first_number: The number that the tables give the first person, or None if their numbers are not positions.
    """

    person_names: Sequence[str]
    first_number: int | None

    @classmethod
    def from_labels(
        cls, person_names: Sequence[str], recordings: Sequence[Clip], labels: Sequence[Sequence[Interval[str]]]
    ) -> "PersonResolver":
        """Return the resolver for ``recordings`` and their ``labels``. Numbers count from 0 unless only 1 fits."""
        names = {name for intervals in labels for row in intervals for name in (row.actor_name, row.recipient_name)}
        numbers = {int(name) for name in names if _is_number(name)}
        person_count = max(len(recording.keypoint) for recording in recordings)
        first_number = next((first for first in (0, 1) if numbers <= set(range(first, first + person_count))), None)
        return cls(person_names, first_number)

    def resolve_intervals(self, intervals: Sequence[Interval[str]], recording: Clip) -> list[Interval[str]]:
        """Set the ``actor`` and ``recipient`` of ``intervals``. A modifier that names a person is the recipient."""
        if not any(interval.actor_name for interval in intervals) or recording.is_empty:
            return list(intervals)
        with error_context(recording.name):
            tracks = self._map_names_to_tracks(recording)
        has_numbered_tracks = any(map(_is_number, tracks))

        def find_person(name: str, interval: Interval[str]) -> int | None:
            track = tracks.get(casefold_name(name)) if name else None
            if track is None and _is_number(name) and self.first_number is not None and not has_numbered_tracks:
                track = int(name) - self.first_number
            return None if track is None else _find_row(recording, track, interval)

        def resolve_interval(interval: Interval[str]) -> Interval[str]:
            if (actor := find_person(interval.actor_name, interval)) is None:
                return interval
            modifiers = (name for name in interval.modifiers if casefold_name(name) in tracks and not _is_number(name))
            recipient_name = interval.recipient_name or next(modifiers, "")
            recipient = find_person(recipient_name, interval)
            return interval._replace(
                actor=actor, recipient=None if recipient == actor else recipient, recipient_name=recipient_name
            )

        return list(map(resolve_interval, intervals))

    def _map_names_to_tracks(self, recording: Clip) -> dict[str, int]:
        """Return the track index for each case-folded name. A track's own name always refers to that track.

        Named tracks are never assigned by index, since readers sort them and a file may lack one.
        """
        named_tracks = {casefold_name(name): track for track, name in enumerate(recording.track_names or ()) if name}
        targets = named_tracks or {str(track): track for track in range(len(recording.keypoint))}
        tracks: dict[str, int] = {}
        unmatched_items = []
        for index, item in enumerate(self.person_names):
            name, target = _split_actor_item(item)
            track = targets.get(target or (name if named_tracks else str(index)), named_tracks.get(name))
            if track is None:
                unmatched_items.append(item)
            elif named_tracks.get(name, track) != track:
                raise InputError(
                    f"--actors {format_name_list([item])} gives one track's name to another. "
                    "Rename that actor in the labels, or the tracks in the file."
                )
            else:
                tracks[name] = track
        if unmatched_items and set(targets.values()) - set(tracks.values()):
            raise InputError(
                f"--actors {format_name_list(unmatched_items)} matches none of the tracks {format_name_list(targets)}. "
                "Map each actor to its track, as --actors NAME=TRACK,NAME=TRACK."
            )
        return named_tracks | tracks


def validate_actor_items(items: Sequence[str]) -> None:
    """Raise an ``InputError`` unless the ``items`` of ``--actors`` are all NAME or all NAME=TRACK, without repeats."""
    pairs = list(map(_split_actor_item, items))
    columns = (0, 1) if any("=" in item for item in items) else (0,)
    if any(len({pair[column] for pair in pairs} - {""}) != len(items) for column in columns):
        raise InputError(
            "--actors needs distinct, nonempty names, as NAME,NAME or NAME=TRACK,NAME=TRACK, "
            f"got {format_name_list(items)}."
        )


def describe_unresolved_persons(recordings: Sequence[Clip]) -> list[str]:
    """Return a warning about the names in the labeled ``recordings`` that identify no person, if there are any."""
    unresolved_names: dict[str, Clip] = {}
    for recording in recordings:
        intervals = recording.intervals or ()
        names = {row.actor_name for row in intervals if row.actor is None}
        names |= {
            row.recipient_name for row in intervals if row.recipient is None and row.recipient_name != row.actor_name
        }
        names.discard("")
        is_sole_person = len(recording.keypoint) == 1 and len({row.actor_name for row in intervals} - {""}) == 1
        if names and not is_sole_person and not recording.is_empty:
            unresolved_names |= dict.fromkeys(sorted(names - unresolved_names.keys()), recording)
    if not unresolved_names:
        return []
    example = next(iter(unresolved_names.values()))
    return [
        f"Warning: these actors or recipients match no track: {format_name_list(unresolved_names)}. Their labels "
        f"describe the whole scene. The tracks of {format_name_list([example.name])} are "
        f"{format_name_list(example.track_names or range(len(example.keypoint)))}. "
        "Use those names, or map yours to them with --actors NAME=TRACK,NAME=TRACK."
    ]


def get_person_name(clip: Clip, person: int | None, frames: slice = slice(None)) -> str:
    """Return a labels file's name for the index ``person``: that of the track that fills most of its ``frames``."""
    if person is None:
        return ""
    if clip.track_indices is not None:
        tracks = clip.track_indices[person, frames]
        if not (tracks >= 0).any():
            return ""
        person = int(np.bincount(tracks[tracks >= 0]).argmax())
    return (clip.track_names and clip.track_names[person]) or str(person)


def _split_actor_item(item: str) -> tuple[str, str]:
    """Return the case-folded name and track of NAME=TRACK. The track of a NAME alone is empty."""
    name, _, track = item.partition("=")
    return casefold_name(name.strip()), casefold_name(track.strip())


def _is_number(name: str) -> bool:
    return name.isdecimal() and len(name) <= _MAX_DIGITS


def _find_row(recording: Clip, track: int, interval: Interval[str]) -> int | None:
    """Return the index of ``track`` on the first axis. If tracks share rows, it is its main one in ``interval``."""
    if recording.track_indices is None:
        return track if track < len(recording.keypoint) else None
    frame_counts = np.count_nonzero(recording.track_indices[:, interval.start : interval.end] == track, 1)
    return int(frame_counts.argmax()) if frame_counts.any() else None
