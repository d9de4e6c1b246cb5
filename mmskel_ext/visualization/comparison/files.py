"""The files that ``compare`` writes to its output directory."""

from pathlib import Path

from mmskel.utils.outputs import FIGURE, OutputKind, write_output
from mmskel_ext.evaluation.comparison.experiments import Comparison
from mmskel_ext.visualization.comparison.figures import draw_class_gains, draw_training_curves
from mmskel_ext.visualization.comparison.tables import (
    build_class_table,
    build_summary_table,
    format_latex,
    format_markdown,
)

_TABLE = OutputKind("comparison table")
_TABLE_FILES = {
    "table.md": (build_summary_table, format_markdown),
    "table.tex": (build_summary_table, format_latex),
    "class_gains.md": (build_class_table, format_markdown),
    "class_gains.tex": (build_class_table, format_latex),
}
_FIGURE_FILES = {"class_gains.png": draw_class_gains, "curves.png": draw_training_curves}
COMPARISON_FILES = dict.fromkeys(_TABLE_FILES, _TABLE) | dict.fromkeys(_FIGURE_FILES, FIGURE)


def write_comparison(comparison: Comparison, directory: Path) -> None:
    """Write the ``COMPARISON_FILES`` of ``comparison`` to ``directory``. The caller has validated their paths."""
    for name, (build_table, format_table) in _TABLE_FILES.items():
        with write_output(directory / name, _TABLE) as file:
            file.write(format_table(build_table(comparison)).encode())
    for name, draw_figure in _FIGURE_FILES.items():
        draw_figure(comparison, directory / name)
