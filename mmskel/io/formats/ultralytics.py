"""Ultralytics' ``save_txt`` output for pose models: one file for each frame that has a detection.

A line holds the class, the box, and x, y and an optional confidence for each joint. The box's confidence follows with
``save_conf``, and the track id when tracking. x and y are fractions of the image's width and height. A loop that calls
the model on one image at a time appends all frames to one file.
"""

import re
from pathlib import Path

import numpy as np

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.poses import Pose, gather, infer_frames_from_track_ids, parse_non_negative_int
from mmskel.io.options import ReadOptions
from mmskel.io.registry import frame_format
from mmskel.limits import MAX_PERSONS

_KEYPOINT_OFFSET = 5
_COCO_WIDTHS = (56, 57, 58)  # The pretrained models' line widths, not to be read as 25 joints without a confidence.
_LINE_START = re.compile(rb"\s*(\d{1,3})(?:[ \t]+(?:0|1|0?\.\d+|1\.0+|\d(?:\.\d+)?e-\d+)){4}[ \t]")
_SAMPLED_BYTES = 400_000
# A fraction of a box's shorter side. Within one frame, non-maximum suppression drops a box this close to another.
_DUPLICATE_BOX_TOLERANCE = 0.05


def _read_first_lines(path: Path, options: ReadOptions | None) -> list[list[bytes]]:
    """Return the fields of the first lines, or [] unless each line starts with the same class and a box."""
    with path.open("rb") as file:
        head = b"".join(file.readlines(_SAMPLED_BYTES)).removeprefix(b"\xef\xbb\xbf")
    lines = list(filter(bytes.strip, head.splitlines()))
    classes = {match and match[1] for match in map(_LINE_START.match, lines)}
    if len(classes) != 1 or None in classes:
        return []
    table_widths = [channels * len(options.layout.joints) for channels in (2, 3, 4)] if options else []
    # A line of such a width is a table row whose first x is always 0.
    return [] if len(lines[0].split()) in table_widths else [line.split() for line in lines]


def _spans_many_frames(lines: list[list[bytes]]) -> bool:
    """Return whether ``lines`` exceed the person limit, or most nearly repeat another's box and first joint."""
    if len(lines) > MAX_PERSONS:
        return True
    try:
        positions = np.array([line[1 : _KEYPOINT_OFFSET + 2] for line in lines], float)
    except ValueError:
        return False
    with np.errstate(all="ignore"):
        is_near = np.abs(positions[:, None] - positions).max(-1) < _DUPLICATE_BOX_TOLERANCE * positions[:, 2:4].min(
            1, keepdims=True
        )
    return len(lines) > 2 and (is_near.sum(1) > 1).mean() > 0.5


def _are_frame_files(paths: list[Path], options: ReadOptions | None) -> bool:
    return any((lines := _read_first_lines(path, options)) and not _spans_many_frames(lines) for path in paths)


def is_multi_frame_file(path: Path, options: ReadOptions) -> bool:
    """Return whether ``path`` holds Ultralytics lines of many frames for ``options.layout``."""
    lines = _read_first_lines(path, options)
    return bool(lines) and _infer_channels(len(lines[0]), options) is not None and _spans_many_frames(lines)


def read_multi_frame_file(path: Path, options: ReadOptions) -> Clip:
    """Read appended frames. Only track ids delimit them, so a file without ids must contain one person."""
    poses = read_frame(path, options)
    has_track_ids = all(pose.person is not None for pose in poses)
    numbers = infer_frames_from_track_ids([pose.person if has_track_ids else None for pose in poses])
    frames: list[list[Pose]] = [[] for _ in range(numbers[-1] + 1)]
    for number, pose in zip(numbers, poses, strict=True):
        frames[number].append(pose)
    clip = gather(frames, range(len(frames)), options)
    if not has_track_ids and (len(clip.keypoint) > 1 or clip.track_indices is not None):
        raise InputError(
            "the file has Ultralytics lines for many frames and several persons, but no frame boundaries. "
            "Save one file per frame, or use `model.track`, which adds track ids."
        )
    return clip


@frame_format("Ultralytics", ".txt", accepts=_are_frame_files)
def read_frame(path: Path, options: ReadOptions) -> list[Pose]:
    """Read the poses in one frame's file."""
    joint_count, poses = len(options.layout.joints), []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        try:
            values = list(map(float, line.split()))
        except ValueError as error:
            raise InputError(f"line {number}: {str(error)[:80]}.") from None
        if not values:
            continue
        if (channels := _infer_channels(len(values), options)) is None:
            raise InputError(
                f"line {number}: expected a class, a box and the {joint_count} joints of layout "
                f"{options.layout.name!r}, which are {_KEYPOINT_OFFSET + 3 * joint_count} values, got {len(values)}. "
                "Use the pose model's layout."
            )
        end = _KEYPOINT_OFFSET + len(channels) * joint_count
        track_id = parse_non_negative_int(values[-1]) if len(values) > end else None
        with np.errstate(over="ignore"):
            poses.append(
                Pose(np.array(values[_KEYPOINT_OFFSET:end], np.float32).reshape(joint_count, -1), channels, track_id)
            )
    return poses


def _infer_channels(width: int, options: ReadOptions) -> str | None:
    """Return the channels of a line with ``width`` values, or None if it does not fit the layout's joint count."""
    joint_count = len(options.layout.joints)
    channels = "xyc" if width >= _KEYPOINT_OFFSET + 3 * joint_count or width in _COCO_WIDTHS else "xy"
    return channels if 0 <= width - _KEYPOINT_OFFSET - len(channels) * joint_count <= 2 else None
