"""C3D, the binary exchange format of motion capture systems, read with the package c3d."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape, validate_value_count
from mmskel.errors import InputError
from mmskel.io.library_errors import convert_library_errors
from mmskel.io.options import ReadOptions
from mmskel.io.registry import file_format
from mmskel.io.tables.named_points import NamedPoint, convert_named_poses, list_joint_names, parse_marker_label
from mmskel.limits import validate_fps

_BLOCK_BYTES = 512
_MAX_HEADER_FRAME = 65_535
_MODEL_OUTPUT_TYPES = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS")  # Stored as points, but not positions.
_UNLABELED_MARKER = re.compile(r"\*\d+|")


@contextmanager
def _open_reader(path: Path) -> Iterator[Any]:
    with convert_library_errors("C3D"), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        import c3d

        class PointReader(c3d.Reader):
            """Ignores the analog channels' scales and rates, for which the library rejects valid files."""

            def get_analog_transform(self) -> tuple[int, int]:
                return 1, 0

            def _check_metadata(self) -> None:
                counts = self.point_used, int(self.analog_used) * int(self.analog_per_frame)
                if counts != (header_counts := (self.header.point_count, self.header.analog_count)):
                    raise ValueError(f"{header_counts} points and analog samples in the header, {counts} in parameters")

            @property
            def analog_per_frame(self) -> int:
                return int(self.header.analog_count) // max(int(self.analog_used), 1)

        yield PointReader(file)


def _read_strings(reader: Any, name: str) -> list[str]:
    """Return the parameter POINT:``name``. Beyond 255 entries, it continues in ``name``2 and so on."""
    parts = (reader.get(f"POINT:{name}{number if number > 1 else ''}") for number in count(1))
    return [str(text).strip() for part in takewhile(lambda part: part is not None, parts) for text in part.string_array]


def _list_points(reader: Any) -> list[NamedPoint]:
    model_outputs = {label for name in _MODEL_OUTPUT_TYPES for label in _read_strings(reader, name)}
    return [
        parse_marker_label(label, range(3 * index, 3 * index + 3))
        for index, label in enumerate(_read_strings(reader, "LABELS")[: reader.point_used])
        if label not in model_outputs and not _UNLABELED_MARKER.fullmatch(label)
    ]


def _read_joint_names(path: Path) -> tuple[list[str], str]:
    with _open_reader(path) as reader:
        return list_joint_names(_list_points(reader)), "xyz"


def _validate_file_size(reader: Any, frame_count: int, file_size: int) -> None:
    """Compare the header with the file's size. The library would return fewer frames than were recorded."""
    word_count = 4 * int(reader.point_used) + int(reader.header.analog_count)
    frame_bytes = word_count * (4 if reader.point_scale < 0 else 2)
    data_bytes = file_size - (int(reader.header.data_block) - 1) * _BLOCK_BYTES
    if data_bytes < frame_count * frame_bytes:
        raise InputError(
            f"the file is truncated: it holds {max(data_bytes, 0) // frame_bytes:,} of its {frame_count:,} frames. "
            "Copy or export it again."
        )
    if reader.last_frame == _MAX_HEADER_FRAME and data_bytes > frame_count * frame_bytes + _BLOCK_BYTES:
        raise InputError(
            f"the data continues after frame {_MAX_HEADER_FRAME:,}, where the header ends it. Export it as TRC."
        )


@file_format("C3D", ".c3d", package="c3d", read_joint_names=_read_joint_names)
def read_c3d(path: Path, options: ReadOptions) -> Clip:
    """Read the labeled markers. One with a negative residual is missing. Analog channels are ignored."""
    with _open_reader(path) as reader:
        points, fps, first_frame = _list_points(reader), float(reader.point_rate), int(reader.first_frame)
        frame_count = max(int(reader.last_frame) - first_frame + 1, 0) if points else 0
        validate_fps("POINT:RATE", fps)
        validate_clip_shape((1, frame_count, len(options.layout.joints), 3), options.max_frames)
        validate_value_count(frame_count * int(reader.point_used) * 3)
        _validate_file_size(reader, frame_count, path.stat().st_size)
        values = np.full((frame_count, reader.point_used, 3), np.nan, np.float32)
        for pose, (_, samples, _) in zip(values, reader.read_frames(copy=False), strict=False):
            np.copyto(pose, samples[:, :3], where=samples[:, 3:4] >= 0)
        values = values.reshape(frame_count, 3 * int(reader.point_used))
    numbers = first_frame + np.arange(frame_count)
    clip = convert_named_poses(values, points, "xyz", numbers, options, seconds=(numbers - min(first_frame, 1)) / fps)
    clip.timebase = replace(clip.timebase, fps=fps)
    return clip
