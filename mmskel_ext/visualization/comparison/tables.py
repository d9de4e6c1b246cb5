"""The tables of a comparison, as plain text, Markdown and LaTeX. Users' names are escaped in each."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple

from mmskel.utils.text import escape_control_characters
from mmskel_ext.evaluation.comparison.experiments import Comparison, ComparisonRow
from mmskel_ext.tasks.metrics.base import Metrics

_MIN_PRINTED_P_VALUE = 0.001
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "|": r"\textbar{}",
        "<": "$<$",
        ">": "$>$",
        "±": r"$\pm$",
    }
)


class Table(NamedTuple):
    """``rows`` of text, the header first, and a ``caption``. The first column has names, and the others numbers."""

    rows: list[list[str]]
    caption: str


def build_summary_table(comparison: Comparison) -> Table:
    """Return a row for each work directory: its cost, its metrics and their difference from the baseline's."""
    header = ["Model", "Seeds", "Params (M)", "Mult-adds (G)", *comparison.metric_titles.values()]
    rows = [[*header, "Difference", "95% interval", "p"]]
    for row in comparison.rows:
        experiment = row.experiment
        cost = [f"{experiment.parameters / 1e6:.3f}", f"{experiment.multiply_adds / 1e9:.4f}"]
        metrics = [_format_metric(experiment.result.fused, key) for key in comparison.metric_titles]
        rows.append([experiment.name, str(experiment.seed_count), *cost, *metrics, *_format_difference(row)])
    column_count = None if len(comparison.rows) > 1 else len(header)
    return Table([cells[:column_count] for cells in rows], _describe_method(comparison))


def build_class_table(comparison: Comparison) -> Table:
    """Return a row for each class: the main metric of each work directory, with its gain over the baseline."""
    baseline, *others = comparison.rows
    rows = [["Class", *(row.experiment.name for row in comparison.rows)]]
    for name in comparison.list_classes():
        baseline_value, *values = (100 * row.class_values[name] for row in (baseline, *others))
        gains = [f"{value:.1f} ({value - baseline_value:+z.1f})" for value in values]
        rows.append([name, f"{baseline_value:.1f}", *gains])
    return Table(rows, f"{comparison.main_title} by class in percent, as the mean over seeds, and the gain in points.")


def _format_metric(metrics: Metrics, key: str) -> str:
    if metrics[key] is None:
        return "-"
    deviation = metrics["std"][key] if "seeds" in metrics else None
    return f"{100 * metrics[key]:.2f}" + ("" if deviation is None else f" ± {100 * deviation:.2f}")


def _format_difference(row: ComparisonRow) -> list[str]:
    if row.difference is None:
        return ["-"] * 3
    estimate, interval, p_value = row.difference.estimate, row.difference.interval, row.adjusted_p_value
    p_text = "-" if p_value is None else f"{p_value:.3f}" if p_value >= _MIN_PRINTED_P_VALUE else "< 0.001"
    interval_text = " to ".join(f"{100 * bound:+z.2f}" for bound in interval) if interval else "-"
    return [f"{100 * estimate:+z.2f}", interval_text, p_text]


def _describe_method(comparison: Comparison) -> str:
    sentences = ["Metrics are in percent, as the mean ± standard deviation over seeds."]
    if len(comparison.rows) > 1:
        units = f"{comparison.unit_count:,} test {comparison.unit_noun}{'s' * (comparison.unit_count > 1)}"
        sentences += [
            f"The difference is that of {comparison.main_title} from the first row.",
            f"Its t-test is paired over {units}, and adds the variance between seeds.",
        ]
        if any(row.experiment.seed_count == 1 for row in comparison.rows):
            sentences.append("A row with one seed lacks that variance, so a new training may not repeat its result.")
    if len(comparison.rows) > 2:
        sentences.append(f"The p-values have Holm's correction for {len(comparison.rows) - 1} comparisons.")
    return "\n".join(sentences)


def format_text(table: Table) -> str:
    """Return ``table`` for a terminal."""
    return "\n".join([*("  ".join(cells) for cells in _align_cells(table, str)), table.caption])


def format_markdown(table: Table) -> str:
    """Return ``table`` in GitHub's Markdown, with the caption below it."""
    header, *rows = _align_cells(table, _escape_markdown)
    rule = [":".ljust(len(header[0]), "-"), *(":".rjust(max(len(cell), 2), "-") for cell in header[1:])]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows)) + f"\n{table.caption}\n"


def format_latex(table: Table) -> str:
    """Return ``table`` as a LaTeX float, which needs no package."""
    header, *rows = (rf"{' & '.join(cells)} \\" for cells in _align_cells(table, _escape_latex))
    caption, columns = table.caption.translate(_LATEX_ESCAPES), "l" + "r" * (len(table.rows[0]) - 1)
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{columns}}}",
    ]
    lines += [r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table*}", ""]
    return "\n".join(lines)


def _align_cells(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [[escape(escape_control_characters(cell)) for cell in cells] for cells in table.rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [[name.ljust(name_width), *map(str.rjust, cells, widths)] for name, *cells in rows]


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", html.escape(text, quote=False))


def _escape_latex(text: str) -> str:
    """A leading bracket or star would be read as an argument of the preceding line break."""
    text = re.sub(r"(?<![^ (])-(?=\d)", "$-$", text.translate(_LATEX_ESCAPES))  # a minus sign, not a hyphen
    return re.sub(r"^ *[\[*]", r"{}\g<0>", text)
