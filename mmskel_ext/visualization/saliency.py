"""A figure of each class's saliency by joint and time bin, drawn on a representative clip."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from numpy.typing import NDArray

from mmskel.layouts import Layout
from mmskel.visualization.draw_context import format_class_name, format_display_name
from mmskel.visualization.projection import project_points
from mmskel_ext.evaluation.saliency import TIME_BIN_COUNT, find_root_joint, get_valid_mask
from mmskel_ext.visualization.canvas import create_figure
from mmskel_ext.visualization.skeleton import draw_pose, fit_axes_limits, highlight_bones

_COLORMAP = LinearSegmentedColormap.from_list("heat", [("#ff3030", 0.0), ("#e00000", 0.9)])
_TOP_JOINT_COUNT = 3


class ClassSaliency(NamedTuple):
    """A class's mean ``effect`` (time bins, V), and the ``poses`` (M, time bins, V, C) of a representative clip."""

    label: int
    effect: NDArray
    poses: NDArray

    @property
    def fractions(self) -> NDArray:
        """The positive part of ``effect``, normalized to sum to 1."""
        positive_effect = self.effect.clip(0)
        return positive_effect / (positive_effect.sum() or 1)


def draw_saliency(
    saliencies: Sequence[ClassSaliency], classes: Sequence[str], layout: Layout, view: NDArray, path: Path
) -> None:
    """Draw one row per class: its most salient joints, then its pose in each time bin with saliency in red.

    Args:
        saliencies: One for each row.
        classes: All class names.
        layout: The joints and bones.
        view: The (C, 2) view matrix.
        path: The output file.
    """
    with create_figure(path, 2.2 + 1.7 * TIME_BIN_COUNT, 0.8 + 1.8 * len(saliencies)) as figure:
        rows = figure.subplots(
            len(saliencies), 1 + TIME_BIN_COUNT, squeeze=False, width_ratios=[1.3] + [1] * TIME_BIN_COUNT
        )
        for (heading, *panels), class_saliency in zip(rows, saliencies, strict=True):
            _draw_heading(
                heading, format_class_name(classes, class_saliency.label, 26), class_saliency.fractions.sum(0), layout
            )
            _draw_time_bins(
                panels,
                project_points(class_saliency.poses, get_valid_mask(class_saliency.poses), view),
                class_saliency.fractions,
                layout,
            )
        colorbar = figure.colorbar(
            ScalarMappable(Normalize(0, 1), _COLORMAP), ax=rows[-1, 1:], location="bottom", aspect=50, ticks=[0, 1]
        )
        colorbar.set_ticklabels(["no effect", "class maximum"])


def _draw_heading(axes: Axes, name: str, joint_fractions: NDArray, layout: Layout) -> None:
    top_joints = [joint for joint in np.argsort(-joint_fractions)[:_TOP_JOINT_COUNT] if joint_fractions[joint] > 0]
    names = [format_display_name(name, 24, f"joint {joint}") for joint, name in enumerate(layout.joints)]
    names[find_root_joint(layout)] += " (path)"
    lines = [f"{joint_fractions[joint]:.0%}  {names[joint]}" for joint in top_joints]
    axes.text(0, 0.7, name, fontsize=11)
    axes.text(0, 0.62, "\n".join(lines) or "no joint has an effect", va="top", color="0.3", linespacing=1.5)
    axes.set_axis_off()


def _draw_time_bins(panels: Sequence[Axes], projected: NDArray, fractions: NDArray, layout: Layout) -> None:
    """Draw each time bin's pose centered in its panel, all at the same scale."""
    strength = fractions / (fractions.max() or 1)
    projected = (
        projected - (np.nanmin(projected, (0, 2), keepdims=True) + np.nanmax(projected, (0, 2), keepdims=True)) / 2
    )
    roots = [joint for joint, parent in enumerate(layout.parents) if joint == parent]
    for time_bin, axes in enumerate(panels):
        for person, pose in enumerate(projected[:, time_bin]):
            highlight_bones(axes, pose, layout, _COLORMAP(strength[time_bin]))
            axes.scatter(
                pose[roots, 0],
                pose[roots, 1],
                s=200,
                c=_COLORMAP(strength[time_bin, roots]),
                linewidths=0,
                zorder=1,
                clip_on=False,
            )
            draw_pose(axes, pose, layout, person, line_width=1.2)
        fit_axes_limits(axes, projected)
        axes.set_title(f"time bin {time_bin + 1}: {fractions[time_bin].sum():.0%}", fontsize=8, color="0.3")
