"""A timeline of a recording's segments."""

from collections.abc import Sequence
from pathlib import Path

from mmskel.inference.windows import Segment
from mmskel.visualization.draw_context import format_display_name
from mmskel_ext.visualization.canvas import BLUE, GRAY, create_figure


def draw_timeline(segments: Sequence[Segment], title: str, path: Path) -> None:
    """Draw one row per label, in order of first occurrence, to ``path``. Opacity increases with the score."""
    rows = {label: row for row, label in enumerate(dict.fromkeys(segment.label for segment in segments))}
    with create_figure(path, 9, min(40, 1.1 + 0.25 * len(rows))) as figure:
        axes = figure.subplots()
        for label, row in rows.items():
            row_segments = [segment for segment in segments if segment.label == label]
            colors = [
                (GRAY, 1.0) if label is None else (BLUE, 0.25 + 0.75 * min(1, segment.score))
                for segment in row_segments
            ]
            axes.broken_barh(
                [(segment.start, segment.end - segment.start) for segment in row_segments],
                (row - 0.4, 0.8),
                facecolors=colors,
            )
        axes.set_yticks(
            range(len(rows)), ["(nobody)" if label is None else format_display_name(label) for label in rows]
        )
        axes.set(
            title=format_display_name(title, 80),
            xlabel="frame",
            xlim=(segments[0].start, segments[-1].end) if segments else (0, 1),
        )
        if segments and segments[0].start_seconds is not None:
            seconds_axes = axes.twiny()
            seconds_axes.set(xlabel="seconds", xlim=(segments[0].start_seconds, segments[-1].end_seconds))
        axes.invert_yaxis()
        axes.grid(axis="y", alpha=0.25)
        axes.set_axisbelow(True)
