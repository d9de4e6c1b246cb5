"""Assembly of per-frame pose detections into a clip, and the parsing helpers that the format readers share."""

import reprlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmskel.data.array_conversion import convert_to_clip, convert_to_floats, convert_to_numeric_array
from mmskel.data.clip import Clip
from mmskel.data.frame_grid import build_frame_grid
from mmskel.data.shape_validation import validate_clip_shape
from mmskel.data.tracks import assign_track_rows
from mmskel.errors import InputError
from mmskel.io.arrays.layout_mapping import select_layout_joints
from mmskel.io.options import ReadOptions
from mmskel.limits import MAX_CLIP_FRAMES, MAX_PERSONS
from mmskel.tracking.association import assign_track_ids
from mmskel.utils.text import error_context


class Pose(NamedTuple):
    """One detection: a person in a frame.

    Args:
        values: (V, C).
        channels: The meaning of the C values, such as 'xyc', if the file specifies it.
        person: The file's track id, if it has one.
        source: The name of the joints' built-in layout, if the format determines one.
    """

    values: np.ndarray
    channels: str | None
    person: int | None
    source: str | None = None


def gather(
    frames: Sequence[list[Pose]], numbers: Sequence[int], options: ReadOptions, times: np.ndarray | None = None
) -> Clip:
    """Assemble per-frame detections into a clip.

    The file's track ids are used if every detection has one that is unique in its frame. Otherwise persons are
    tracked by position.

    Args:
        frames: The detections in each frame.
        numbers: The file's number for each frame, in any order.
        options: The layout, channels and frame limit.
        times: The timestamp of each frame in seconds, if the file has them.
    """
    for number, count in Counter(numbers).most_common(1):
        if count > 1:
            raise InputError(f"frame {number} occurs {count} times. Keep one video in each clip.")
    frame_indices, frame_count, timebase = build_frame_grid(numbers, times)
    detections = [(int(frame_indices[index]), pose) for index in frame_indices.argsort() for pose in frames[index]]
    if len({(pose.values.shape, pose.channels, pose.source) for _, pose in detections}) > 1:
        raise InputError("the poses differ in joint count or channels. Keep one kind of pose in each file.")
    if detections:
        pose_frames, first_pose = np.array([frame for frame, _ in detections]), detections[0][1]
        poses = np.stack([pose.values for _, pose in detections])
        poses, channels = select_layout_joints(poses[None], first_pose.channels, options, first_pose.source)
        clip = scatter_poses(poses[0], channels, pose_frames, frame_count, _index_file_tracks(detections), options)
    else:
        clip = create_empty_clip(frame_count, options)
    clip.timebase = timebase
    return clip


def _index_file_tracks(detections: list[tuple[int, Pose]]) -> tuple[np.ndarray, list[str]] | None:
    """Return each detection's track index and the track names, by ascending id. None if an id is missing or repeats."""
    frame_id_pairs = [(frame, pose.person) for frame, pose in detections if pose.person is not None]
    if len(set(frame_id_pairs)) < len(detections):
        return None
    track_ids = [track_id for _, track_id in frame_id_pairs]
    index_by_id = {track_id: index for index, track_id in enumerate(sorted(set(track_ids)))}
    return np.array([index_by_id[track_id] for track_id in track_ids]), list(map(str, index_by_id))


def gather_entries(
    entries: list[Any],
    number_key: str,
    persons_key: str,
    parse_person: Callable[[Any], list[Pose]],
    options: ReadOptions,
) -> Clip:
    """Call ``gather`` on a list with one dict per frame.

    Args:
        entries: The frames' dicts.
        number_key: The key of the frame number.
        persons_key: The key of the list of persons.
        parse_person: Converts one item of that list to poses.
        options: The layout, channels and frame limit.
    """
    frames, numbers = [], []
    for index, entry in enumerate(entries, 1):
        number = parse_non_negative_int(entry.get(number_key)) if isinstance(entry, dict) else None
        if number is None or not is_dict_list(entry.get(persons_key)):
            raise InputError(
                f"entry {index}: expected an integer >= 0 under '{number_key}' and a list under '{persons_key}', "
                f"got {reprlib.repr(entry)}."
            )
        numbers.append(number)
        with error_context(f"frame {number}"):
            frames.append([pose for person in entry[persons_key] for pose in parse_person(person)])
    return gather(frames, numbers, options)


def scatter_poses(
    poses: np.ndarray,
    channels: str,
    frames: np.ndarray,
    frame_count: int,
    file_tracks: tuple[np.ndarray, list[str]] | None,
    options: ReadOptions,
) -> Clip:
    """Scatter D detections into a dense (M, T, V, C) clip.

    Args:
        poses: (D, V, C), with the layout's joints.
        channels: The meaning of the C values.
        frames: (D,) frame indices.
        frame_count: T.
        file_tracks: The (D,) track indices and the track names, or None to track by position.
        options: The layout and frame limit.
    """
    validate_clip_shape((1, frame_count, *poses.shape[1:]), options.max_frames)
    if file_tracks is None:
        order = frames.argsort(kind="stable")
        tracks = assign_track_ids(frames[order], poses[order], channels)
        poses, frames, tracks = poses[order[tracks >= 0]], frames[order[tracks >= 0]], tracks[tracks >= 0]
    else:
        tracks = file_tracks[0]
    track_count, max_concurrent = int(tracks.max(initial=0)) + 1, int(np.bincount(frames).max(initial=1))
    max_rows = max(MAX_PERSONS, max_concurrent) if options.max_frames <= MAX_CLIP_FRAMES else max_concurrent
    reuses_rows = track_count > max_rows  # A row then holds several tracks in succession.
    values = _allocate((max_concurrent if reuses_rows else track_count, frame_count, *poses.shape[1:]), options)
    rows = assign_track_rows(frames, tracks) if reuses_rows else tracks
    values[rows, frames] = poses
    clip = convert_to_clip("", values, channels, options.layout, options.max_frames)
    clip.track_names = file_tracks[1] if file_tracks else None
    if reuses_rows:
        clip.track_indices = np.full(values.shape[:2], -1, np.int32)
        clip.track_indices[rows, frames] = tracks
    return clip


def create_empty_clip(frame_count: int, options: ReadOptions) -> Clip:
    """Create a clip of ``frame_count`` frames without a person, in the shape of ``options.layout``."""
    layout, channels = options.layout, options.layout.channels or "xy"
    zeros = _allocate((1, frame_count, len(layout.joints), len(channels)), options)
    return convert_to_clip("", zeros, channels, layout, options.max_frames)


def _allocate(shape: tuple[int, ...], options: ReadOptions) -> np.ndarray:
    """Allocate (M, T, V, C) zeros, after validating ``shape`` against the limits."""
    validate_clip_shape(shape, options.max_frames)
    return np.zeros(shape, np.float32)


def infer_frames_from_track_ids(track_ids: Sequence[int | None]) -> list[int]:
    """Return a frame index for each of consecutive detections. A new frame starts when one of ``track_ids`` repeats."""
    frames, frame = [], 0
    ids_in_frame: set[int | None] = set()
    for track_id in track_ids:
        if track_id in ids_in_frame:
            frame, ids_in_frame = frame + 1, set()
        ids_in_frame.add(track_id)
        frames.append(frame)
    return frames


def parse_joint_list(entry: dict[str, Any], key: str, channel_count: int) -> np.ndarray:
    """Reshape the flat list ``entry[key]`` to (V, ``channel_count``)."""
    if not isinstance(entry.get(key), list | np.ndarray):
        raise InputError(f"expected each person to have the list '{key}'.")
    values = convert_to_floats(convert_to_numeric_array(entry[key]))
    if values.shape[1:] not in ((), (channel_count,)) or values.size % channel_count:
        raise InputError(f"expected {channel_count} values per joint under '{key}', got shape {values.shape}.")
    return values.reshape(-1, channel_count)


def parse_track_id(value: Any) -> int | None:
    """Return the track id in ``value``, which may be wrapped in a list. Estimators write -1 for no id."""
    return parse_non_negative_int(value[0] if isinstance(value, list) and value else value)


def parse_non_negative_int(value: Any) -> int | None:
    """Return ``value`` as an int if it is a non-negative int, integral float or string of digits, or else None."""
    value = value.item() if isinstance(value, np.generic) else value
    value = int(value) if isinstance(value, str) and len(value) < 19 and value.isdecimal() else value
    is_integral = type(value) is int or (type(value) is float and value.is_integer())
    return int(value) if is_integral and value >= 0 else None


def is_dict_list(items: Any) -> bool:
    """Return whether ``items`` is a list of dicts, possibly empty."""
    return isinstance(items, list) and all(isinstance(item, dict) for item in items)


def is_dict_list_with(items: Any, *keys: str) -> bool:
    """Return whether ``items`` is a list of dicts whose first item has all of ``keys``."""
    return bool(is_dict_list(items) and items and all(key in items[0] for key in keys))
