"""Figures of the confusion matrix and per-class accuracy, limited to the classes with the lowest recall."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm

from mmskel.visualization.draw_context import format_class_name
from mmskel_ext.evaluation.sample_results import ConfusionMatrix
from mmskel_ext.visualization.canvas import BLUE, MAX_CLASS_ROWS, create_figure

MAX_ANNOTATED_CLASSES = 30  # the largest matrix whose cells show their counts
_ROW_HEIGHT = 0.14  # inches


def draw_accuracy(confusion: ConfusionMatrix, classes: Sequence[str], path: Path) -> None:
    """Draw to ``path`` a recall bar for each class that has clips."""
    recalls = {
        counts.label: counts.recall for counts in confusion.classes[:MAX_CLASS_ROWS] if counts.recall is not None
    }
    with create_figure(path, 7, 1.2 + _ROW_HEIGHT * max(10, len(recalls))) as figure:
        axes = figure.subplots()
        bars = axes.barh(range(len(recalls)), [100 * recall for recall in recalls.values()], color=BLUE)
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=7)
        axes.set_yticks(range(len(recalls)), [format_class_name(classes, label) for label in recalls], fontsize=8)
        axes.set(title="Accuracy by class (%), lowest first", xlim=(0, 106), ylim=(len(recalls) - 0.4, -0.6))


def draw_confusion(confusion: ConfusionMatrix, classes: Sequence[str], path: Path) -> None:
    """Draw to ``path`` the row-normalized confusion matrix of the classes that occur."""
    labels = confusion.get_lowest_recall_labels(MAX_CLASS_ROWS)
    names, is_annotated = [format_class_name(classes, label) for label in labels], len(labels) <= MAX_ANNOTATED_CLASSES
    counts = np.array([[confusion.pair_counts[label, predicted] for predicted in labels] for label in labels])
    row_fractions = counts / np.array([[confusion.label_counts[label] or 1] for label in labels])
    figure_size = 3 + (0.28 if is_annotated else _ROW_HEIGHT) * len(names)
    with create_figure(path, figure_size + 0.8, figure_size) as figure:
        axes = figure.subplots()
        image = axes.imshow(row_fractions, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
        figure.colorbar(image, shrink=0.5, label="fraction of the class's clips")
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
        axes.set(xlabel="predicted", ylabel="true")
        for row, column in np.argwhere(counts) if is_annotated else ():
            color = "white" if row_fractions[row, column] > 0.4 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=color, fontsize=8)
        for edge in np.arange(9.5, len(names) - 1, 10) if not is_annotated else ():
            axes.axhline(edge, color="0.8", lw=0.5)
            axes.axvline(edge, color="0.8", lw=0.5)
