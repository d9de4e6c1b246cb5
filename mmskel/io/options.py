"""The options that a command passes to every keypoint reader and worker."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmskel.errors import InputError
from mmskel.io.arrays.axis_order import AxisOrder
from mmskel.io.tables.column_spec import ColumnSpec, parse_column_spec
from mmskel.layouts import CHANNELS, Layout
from mmskel.layouts.joint_order import find_joint_indices, parse_joint_order
from mmskel.limits import MAX_CLIP_FRAMES


@dataclass(frozen=True)
class ReadOptions:
    """The settings for reading files that are not self-describing.

    Args:
        layout: The joints to return, and whether they are 2D or 3D.
        axes: The axis order of an array, such as ``TMVC``. ``N`` denotes a stack of clips.
        channels: The values of a joint in the file's order, such as ``yxc``.
        pose_model: MediaPipe's weights, for videos.
        max_frames: The maximum length of a clip or recording.
        default_axis_order: The order of the other arrays in a dataset. It resolves an ambiguous shape.
        columns: The roles of the columns that are not keypoints.
        joint_order: The joints of the files, from which those of ``layout`` are selected by name.
    """

    layout: Layout
    axes: str | None = None
    channels: str | None = None
    pose_model: Path | None = None
    max_frames: int = MAX_CLIP_FRAMES
    default_axis_order: AxisOrder | None = None
    columns: ColumnSpec | None = None
    joint_order: Layout | None = None

    def __post_init__(self) -> None:
        axes = self.axes
        if axes is not None and (len(set(axes)) < len(axes) or not set("VC") <= set(axes) <= set("NMTVC")):
            raise InputError(
                f"--axes must name each axis once, as in TMVC, got {axes!r}. "
                "Use N for clips, M for persons, T for frames, V for joints and C for channels."
            )
        if self.channels is not None and sort_channels(self.channels) not in CHANNELS:
            raise InputError(
                f"--channels must be one of {', '.join(CHANNELS)}, with the letters in the file's order, "
                f"got {self.channels!r}."
            )

    def with_file_layout(self) -> "ReadOptions":
        """Return the options that read the files' own joints, in the order of ``joint_order``."""
        if self.joint_order is None:
            return self
        file_layout = replace(self.joint_order, channels=self.layout.channels)
        return replace(self, layout=file_layout, joint_order=file_layout)


def parse_read_options(
    layout: Layout,
    axes: str | None = None,
    channels: str | None = None,
    pose_model: Path | None = None,
    columns: str | None = None,
    joint_order: str | Path | Layout | None = None,
) -> ReadOptions:
    """Build ``ReadOptions`` for ``layout`` from the values of the command-line options with the same names."""
    file_layout = None if joint_order is None else parse_joint_order(joint_order)
    if file_layout:
        find_joint_indices(file_layout, layout)  # Fail before any file is read.
    column_spec = None if columns is None else parse_column_spec(columns)
    return ReadOptions(layout, axes, channels, pose_model, columns=column_spec, joint_order=file_layout)


def build_read_options(
    layout: Layout, axes: str | None = None, channels: str | None = None, pose_model: Path | None = None, **options: Any
) -> ReadOptions:
    """Like ``parse_read_options``, for a command that has no model: ``channels`` also overrides the layout's."""
    layout = replace(layout, channels=sort_channels(channels or "") or layout.channels)
    return parse_read_options(layout, axes, channels, pose_model, **options)


def sort_channels(channels: str) -> str:
    """Sort ``channels`` into the order that layouts use: 'yxc' gives 'xyc'."""
    return "".join(sorted(channels, key="xyzc".find))
