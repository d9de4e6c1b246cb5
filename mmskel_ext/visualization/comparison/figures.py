"""The figures of a comparison: the main metric by class, and the training curves."""

from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mmskel.visualization.draw_context import format_class_name
from mmskel_ext.evaluation.comparison.curves import Points
from mmskel_ext.evaluation.comparison.experiments import Comparison
from mmskel_ext.visualization.canvas import BLUE, GREEN, MAX_CLASS_ROWS, create_figure

_COLORS = ("#555555", BLUE, "#d55e00", GREEN, "#cc79a7", "#e69f00", "#56b4e9")  # the baseline's first
_MAX_CURVE_ROWS = 8


def draw_class_gains(comparison: Comparison, path: Path) -> None:
    """Draw each class's metric as in Ta-CNN's Figure 7, by the baseline's ascending value, and the gains below it."""
    names = comparison.list_classes()[:MAX_CLASS_ROWS]
    values = 100 * np.array([[row.class_values[name] for name in names] for row in comparison.rows])
    positions, bar_width = np.arange(len(names)), 0.8 / max(len(values) - 1, 1)
    with create_figure(path, max(7, 1 + 0.15 * len(names)), 6) as figure:
        value_axes, gain_axes = figure.subplots(2, sharex=True, height_ratios=(3, 2))
        for index, row_values in enumerate(values):
            marker_size = 3 if index else 6  # the baseline stays visible behind an equal value
            value_axes.plot(positions, row_values, "o-", color=_get_color(index), lw=1, markersize=marker_size)
            if index:
                offset = (index - len(values) / 2) * bar_width
                gain_axes.bar(positions + offset, row_values - values[0], bar_width, color=_get_color(index))
        labels = [format_class_name(names, index, max_length=24) for index in range(len(names))]
        gain_axes.set_xticks(positions, labels, rotation=90, fontsize=8)
        gain_axes.axhline(0, color=_get_color(0), lw=0.8)
        gain_axes.set(ylabel="Gain (points)", xlim=(-0.7, max(len(names), 1) - 0.3))
        value_axes.set_ylabel(f"{comparison.main_title} (%)")
        _add_legend(figure, comparison)


def draw_training_curves(comparison: Comparison, path: Path) -> None:
    """Draw a row of panels for each stream and variant, with a line for each seed and fold of each work directory."""
    curves = [(index, curve) for index, row in enumerate(comparison.rows) for curve in row.experiment.curves]
    members = list(dict.fromkeys(curve.member for _, curve in curves))[:_MAX_CURVE_ROWS]
    has_validation = any(curve.top1 for _, curve in curves)
    with create_figure(path, 9 if has_validation else 6, 0.8 + 2.6 * len(members)) as figure:
        grid = figure.subplots(len(members), 1 + has_validation, sharex=True, squeeze=False)
        for member, (loss_axes, *validation_axes) in zip(members, grid, strict=True):
            loss_axes.set(title=member, xlabel="Epoch", ylabel="Training loss")
            for axes in validation_axes:
                axes.set(title=member, xlabel="Epoch", ylabel="Validation top-1 (%)")
            for index, curve in curves:
                if curve.member == member:
                    _plot_points(loss_axes, curve.loss, index)
                    for axes in validation_axes:
                        _plot_points(axes, [(epoch, 100 * top1) for epoch, top1 in curve.top1], index, marker="o")
        _add_legend(figure, comparison)


def _plot_points(axes: Axes, points: Points, row_index: int, marker: str = "") -> None:
    epochs, values = np.reshape(points, (-1, 2)).T
    axes.plot(epochs, values, color=_get_color(row_index), lw=1, alpha=0.7, marker=marker, markersize=3)


def _get_color(row_index: int) -> str:
    return _COLORS[row_index % len(_COLORS)]


def _add_legend(figure: Figure, comparison: Comparison) -> None:
    handles: list[Artist] = [Line2D([], [], color=_get_color(index)) for index in range(len(comparison.rows))]
    names = [row.experiment.name for row in comparison.rows]
    labels = [format_class_name(names, index) for index in range(len(names))]
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(names), 3), frameon=False)
