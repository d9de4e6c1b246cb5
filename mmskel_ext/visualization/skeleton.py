"""Drawing of stick figures with Matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.layouts import Layout
from mmskel.visualization.projection import compute_view_matrix
from mmskel.visualization.stick_figure import build_stick_figure

_VIEW_SAMPLE_CLIPS, _VIEW_SAMPLE_FRAMES = 64, 4


def sample_clips_evenly(clips: Sequence[Clip]) -> Sequence[Clip]:
    """Return enough of ``clips`` to estimate the vertical axis. A single clip, such as a push-up, may mislead."""
    return [
        clips[index]
        for index in np.linspace(0, len(clips) - 1, min(len(clips), _VIEW_SAMPLE_CLIPS)).astype(int).tolist()
    ]


def estimate_dataset_view(clips: Sequence[Clip], layout: Layout) -> NDArray:
    """Return the (C, 2) view matrix of ``compute_view_matrix`` for a dataset's clips or recordings."""
    points, valid_masks = [], []
    for clip in sample_clips_evenly(clips):
        frames = slice(None, None, clip.keypoint.shape[1] // _VIEW_SAMPLE_FRAMES + 1)
        points.append(clip.keypoint[:, frames].reshape(-1, *clip.keypoint.shape[2:]))
        valid_masks.append(clip.get_valid_mask(frames).reshape(-1, clip.keypoint.shape[2]))
    return compute_view_matrix(np.concatenate(points), np.concatenate(valid_masks), layout)


def fit_axes_limits(axes: Axes, projected: NDArray) -> None:
    """Hide the ``axes`` and set square limits that contain all of ``projected`` (..., 2)."""
    points = projected.reshape(-1, 2)
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    center, half_size = (low + high) / 2, 0.55 * (high - low).max() or 1
    axes.set(
        xlim=center[0] + (-half_size, half_size) * np.ones(2),
        ylim=center[1] + (-half_size, half_size) * np.ones(2),
        aspect="equal",
    )
    axes.set_axis_off()


def draw_pose(
    axes: Axes, pose: NDArray, layout: Layout, person: int = 0, alpha: float = 1.0, line_width: float = 2
) -> None:
    """Draw ``pose`` (V, 2) in the colors of the index ``person``, with opacity ``alpha``."""
    figure = build_stick_figure(layout, person)
    segments = [pose[list(line)] for line in figure.lines]
    axes.add_collection(LineCollection(segments, colors=figure.line_colors, lw=line_width, alpha=alpha, zorder=2))
    axes.scatter(
        pose[:, 0], pose[:, 1], c=figure.joint_colors, s=2.5 * line_width**2, alpha=alpha, linewidths=0, zorder=3
    )


def highlight_bones(axes: Axes, pose: NDArray, layout: Layout, colors: Sequence[Any] | NDArray) -> None:
    """Draw a wide line behind each bone of ``pose`` (V, 2), in the entry of ``colors`` (V,) for its child joint."""
    segments, bone_colors = [pose[list(bone)] for bone in layout.bones], [colors[end] for _, end in layout.bones]
    axes.add_collection(LineCollection(segments, colors=bone_colors, lw=11, capstyle="round", zorder=1, clip_on=False))
