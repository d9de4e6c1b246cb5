"""NTU RGB+D's ``.skeleton`` files.

A file starts with the frame count. Each frame starts with its body count. Each body is a line of 10 values that starts
with its id, a line with the joint count, and 25 lines of 12 values that start with x, y, z.
"""

import codecs
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from mmskel.data.array_conversion import convert_to_clip
from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape
from mmskel.errors import InputError
from mmskel.io.options import ReadOptions
from mmskel.io.registry import file_format
from mmskel.limits import MAX_PERSONS
from mmskel.tracking.kinect_bodies import Body, select_actors
from mmskel.utils.text import escape_control_characters

_JOINT_COUNT = 25
_BODY_FIELDS, _JOINT_FIELDS = 10, 12


@file_format("NTU skeleton", ".skeleton")
def read_skeleton(path: Path, options: ReadOptions) -> Clip:
    """Read the actors of one file, selected as ``prepare`` selects them."""
    actors = parse_skeleton(path.read_bytes(), options.max_frames)
    return convert_to_clip("", actors, "xyz", options.layout, options.max_frames)


def parse_skeleton(data: bytes, max_frames: int) -> np.ndarray:
    """Parse a ``.skeleton`` file.

    Args:
        data: The file's bytes.
        max_frames: The limit on T.

    Returns:
        (M, T, 25, 3) in float64: at most two actors, tracked by body id.
    """
    lines = _LineIndex(data.removeprefix(codecs.BOM_UTF8))
    frame_count = lines.read_count(0, "the frame count")
    validate_clip_shape((1, frame_count, _JOINT_COUNT, 3), max_frames)
    detection_frames: list[int] = []
    first_joint_lines: list[int] = []
    detections_by_body: dict[tuple[bytes, int], list[int]] = {}
    line_index = 1
    try:
        for frame in range(frame_count):
            body_ids: list[bytes] = []
            body_count, line_index = lines.read_count(line_index, "a body count", MAX_PERSONS), line_index + 1
            for _ in range(body_count):
                body_id = lines.read_body_id(line_index)
                if lines.read_count(line_index + 1, "the joint count") != _JOINT_COUNT:
                    raise lines.build_error(line_index + 1, f"the joint count {_JOINT_COUNT}")
                detections_by_body.setdefault((body_id, body_ids.count(body_id)), []).append(len(first_joint_lines))
                body_ids.append(body_id)
                detection_frames.append(frame)
                first_joint_lines.append(line_index + 2)
                line_index += 2 + _JOINT_COUNT
    finally:  # A missing joint line shifts all later lines. Report it instead of the error that it causes.
        poses = lines.read_joints(np.array(first_joint_lines, np.int64)[:, None] + np.arange(_JOINT_COUNT))
    if line_index < len(lines.spans):
        raise lines.build_error(line_index, f"the end of the file after {frame_count:,} frames")
    if len(detections_by_body) > MAX_PERSONS:
        raise InputError(f"the file has {len(detections_by_body):,} body ids, over the limit of {MAX_PERSONS} persons.")
    frames = np.array(detection_frames, np.int64)
    bodies = [Body(frames[rows], poses[rows]) for rows in map(np.array, detections_by_body.values())]
    return select_actors(bodies, frame_count, _JOINT_COUNT)


@cache
def _get_line_scanner() -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Import the compiled scanner lazily: Numba is slow to import, and absent from the light install."""
    try:
        from mmskel.io.tables.line_scan import scan_lines
    except ImportError:
        return scan_lines_python
    return scan_lines


def scan_lines_python(text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pure-Python equivalent of ``scan_lines``."""
    spans, values = [], []
    for line in re.finditer(rb".+", text.tobytes()):
        if fields := line[0].split():
            spans.append((*line.span(), len(fields)))
            try:
                values.append([*map(float, fields[:3]), np.nan, np.nan][:3])
            except ValueError:
                values.append([np.nan] * 3)
    return np.array(spans, np.int64).reshape(-1, 3), np.array(values).reshape(-1, 3)


class _LineIndex:
    """Random access to the non-blank lines of a file."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.spans, self.values = _get_line_scanner()(np.frombuffer(data, np.uint8))

    def read_count(self, line_index: int, expected: str, max_value: int = 10**9) -> int:
        if line_index < len(self.spans) and self.spans.item(line_index, 2) == 1:
            value = self.values.item(line_index, 0)
            if 0 <= value <= max_value and value.is_integer():
                return int(value)
        raise self.build_error(line_index, expected)

    def read_body_id(self, line_index: int) -> bytes:
        """Return the id as text, since a float64 cannot hold its 17 digits."""
        if line_index >= len(self.spans) or self.spans.item(line_index, 2) != _BODY_FIELDS:
            raise self.build_error(line_index, f"a body's {_BODY_FIELDS} values")
        return self._get_text(line_index).split(None, 1)[0]

    def read_joints(self, rows: np.ndarray) -> np.ndarray:
        """Return x, y, z (D, 25, 3) from the ascending line indices ``rows`` (D, 25) of D detections."""
        expected = f"a joint's {_JOINT_FIELDS} values"
        invalid_rows = rows[(rows >= len(self.spans)) | (self.spans[:, 2].take(rows, mode="clip") != _JOINT_FIELDS)]
        if invalid_rows.size:
            raise self.build_error(int(invalid_rows[0]), expected)
        poses = self.values.take(rows, 0)
        flat_poses = poses.reshape(-1, 3)
        for index in np.unique(np.flatnonzero(np.isnan(poses)) // 3).tolist():
            try:
                x, y, z = map(float, self._get_text(rows.item(index)).split()[:3])
            except ValueError:
                raise self.build_error(rows.item(index), expected) from None
            flat_poses[index] = x, y, z
        return poses

    def build_error(self, line_index: int, expected: str) -> InputError:
        if line_index >= len(self.spans):
            line_number, actual = self.data.rstrip().count(b"\n") + 1, "the file ends there. It is truncated"
        else:
            line_number = self.data.count(b"\n", 0, self.spans.item(line_index, 0)) + 1
            actual = (
                f"got '{escape_control_characters(self._get_text(line_index)[:60].strip().decode(errors='replace'))}'"
            )
        return InputError(f"line {line_number}: expected {expected}, but {actual}.")

    def _get_text(self, line_index: int) -> bytes:
        return self.data[self.spans.item(line_index, 0) : self.spans.item(line_index, 1)]
