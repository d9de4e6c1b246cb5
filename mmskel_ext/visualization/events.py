"""A figure of detected events, ground truth and scores over time, and the detection report's files."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mmskel.data.clip import Clip
from mmskel.data.intervals import Interval, ScoredInterval, find_runs
from mmskel.data.timebase import Timebase
from mmskel.io.labels.persons import get_person_name
from mmskel.tasks.detection.detect import DetectionResult
from mmskel.utils.spreadsheets import write_csv
from mmskel.visualization.draw_context import format_class_name, format_display_name
from mmskel_ext.tasks.metrics.events import RecordingResult, match_detections
from mmskel_ext.visualization.canvas import BLUE, GREEN, create_figure
from mmskel_ext.visualization.report_directory import MAX_TIMELINE_FIGURES

_MAX_ROWS = 60
_TICK_COUNT = 11
_MIN_PEAK_SCORE = 0.3  # a class without events gets a row if its score reaches this
_MAX_LANES = 8  # of a class's events, and of its ground truth
_CURVE_HEIGHT, _LANE_HEIGHT, _CAPTIONED_LANE_HEIGHT = 0.72, 0.14, 0.24  # in half inches
_UNSCORED_STYLE: dict[str, Any] = {"facecolor": "0.94", "edgecolor": "0.8", "hatch": "//", "linewidth": 0}


class _Lane(NamedTuple):
    """Disjoint intervals of one class, which share a ``caption``: their actor, recipient and rater."""

    color: str
    caption: str
    intervals: list[Interval | ScoredInterval]


def draw_events(recording: Clip, detection: DetectionResult, classes: Sequence[str], title: str, path: Path) -> None:
    """Draw one row per class: its score curve above lanes of detected events and ground-truth intervals.

    Args:
        recording: Supplies the timebase and, if they are known, the ground truth and the unscored frames.
        detection: The model's scores and events.
        classes: The class names.
        title: The figure's title.
        path: The output file.
    """
    ground_truth, scores, edges, events = recording.intervals or [], detection.scores, detection.edges, detection.events
    high_scoring_labels = np.flatnonzero(scores[:, : len(classes)].max(0, initial=0) >= _MIN_PEAK_SCORE).tolist()
    by_priority = [action.label for action in ground_truth] + [event.label for event in events] + high_scoring_labels
    lanes_by_label = {
        label: _assign_lanes(recording, events, label, BLUE) + _assign_lanes(recording, ground_truth, label, GREEN)
        for label in sorted(list(dict.fromkeys(by_priority))[:_MAX_ROWS])
    }
    has_captions = any(lane.caption for lanes in lanes_by_label.values() for lane in lanes)
    lane_height = _CAPTIONED_LANE_HEIGHT if has_captions else _LANE_HEIGHT
    tops = np.cumsum([0, *(_CURVE_HEIGHT + lane_height * len(lanes) for lanes in lanes_by_label.values())])
    timebase = recording.timebase
    get_x = Timebase(timebase.first_frame, timebase.frame_step).get_frame_number  # linear in the frame index
    with create_figure(path, 10, 1.5 + 0.5 * max(1, tops[-1])) as figure:
        axes = figure.subplots()
        captions: dict[float, str] = {}
        for (label, lanes), top in zip(lanes_by_label.items(), tops, strict=False):
            baseline = top + _CURVE_HEIGHT
            axes.axhline(baseline, color="0.9", lw=0.5, zorder=0)
            axes.plot(
                (get_x(edges[:-1]) + get_x(edges[1:])) / 2, baseline - 0.6 * scores[:, label], color="0.25", lw=0.8
            )
            for index, lane in enumerate(lanes):
                center = baseline + (index + 0.6) * lane_height
                bars = [(get_x(bar.start), get_x(bar.end) - get_x(bar.start)) for bar in lane.intervals]
                axes.broken_barh(bars, (center - 0.42 * lane_height, 0.84 * lane_height), color=lane.color, lw=0.3)
                captions |= {center: format_display_name(lane.caption)} if lane.caption else {}
        axes.set_yticks((tops[:-1] + tops[1:]) / 2, [format_class_name(classes, label) for label in lanes_by_label])
        axes.set(xlabel="frame", xlim=(get_x(edges[0]), max(get_x(edges[-1]), get_x(edges[0]) + 1)))
        axes.set_ylim(max(1, tops[-1]) + 0.1, 0)
        if captions:
            axes.secondary_yaxis("right").set_yticks(list(captions), captions.values(), fontsize="x-small")
        axes.set_title(format_display_name(title, 60), loc="left")
        if edges[-1]:
            _label_time_axes(axes, timebase, int(edges[-1]))
        legend_handles = [Line2D([], [], color="0.25", lw=0.8, label="score"), Patch(color=BLUE, label="detected")]
        legend_handles += [] if recording.intervals is None else [Patch(color=GREEN, label="ground truth")]
        if unscored := [
            (get_x(start), get_x(end) - get_x(start)) for start, end in find_runs(~recording.get_scored_mask())
        ]:
            axes.broken_barh(unscored, (0, 1), transform=axes.get_xaxis_transform(), zorder=0, **_UNSCORED_STYLE)
            legend_handles.append(Patch(label="unscored", **_UNSCORED_STYLE))
        figure.legend(handles=legend_handles, loc="outside lower right", ncols=4, frameon=False)


def _assign_lanes(
    recording: Clip, intervals: Sequence[Interval | ScoredInterval], label: int, color: str
) -> list[_Lane]:
    """Put each of the ``intervals`` with ``label`` into the first lane with its caption in which it overlaps none."""
    lanes: list[_Lane] = []
    for interval in sorted((interval for interval in intervals if interval.label == label), key=attrgetter("start")):
        caption = _format_caption(recording, interval)
        free_lanes = (lane for lane in lanes if lane.caption == caption and lane.intervals[-1].end <= interval.start)
        if lane := next(free_lanes, None):
            lane.intervals.append(interval)
        elif len(lanes) < _MAX_LANES:
            lanes.append(_Lane(color, caption, [interval]))
        else:
            lanes[-1] = _Lane(color, "(others)", [*lanes[-1].intervals, interval])
    return sorted(lanes, key=attrgetter("caption")) or [_Lane(color, "", [])]


def _format_caption(recording: Clip, interval: Interval | ScoredInterval) -> str:
    frames = slice(interval.start, interval.end)
    names = (get_person_name(recording, person, frames) for person in (interval.actor, interval.recipient))
    rater = f"by {interval.rater}" if isinstance(interval, Interval) and interval.rater else ""
    return " ".join(filter(None, [" to ".join(filter(None, names)), rater]))


def _label_time_axes(axes: Any, timebase: Timebase, frame_count: int) -> None:
    """Add an axis of seconds if they are known. If the source's clock has gaps, label evenly spaced frame indices."""
    seconds_axes = axes.twiny() if timebase.frame_rate else None
    if seconds_axes:
        seconds_axes.set(xlabel="seconds", xlim=(timebase.get_seconds(0), timebase.get_seconds(frame_count)))
    if timebase.frame_numbers is None:
        return
    indices = np.linspace(0, frame_count, _TICK_COUNT).round().astype(int)
    axes.set_xticks(timebase.first_frame + timebase.frame_step * indices, timebase.get_frame_number(indices))
    if seconds_axes:
        seconds_axes.set_xlim(0, frame_count)
        seconds_axes.set_xticks(indices, [f"{timebase.get_seconds(index):.1f}" for index in indices.tolist()])


def write_event_report(results: Sequence[RecordingResult], metrics: dict[str, Any], directory: Path) -> None:
    """Write ``per_class.csv``, and ``timeline_<rank>.png`` for the recordings with the most errors."""
    by_class = metrics["by_class"]
    rows = [[name, *class_metrics.values()] for name, class_metrics in by_class.items()]
    write_csv([["class", *next(iter(by_class.values()))], *rows], directory / "per_class.csv")
    ranked_results = sorted(results, key=_count_errors, reverse=True)
    for rank, result in enumerate(ranked_results[:MAX_TIMELINE_FIGURES], 1):
        detection = DetectionResult(result.scores, result.edges, result.events)
        draw_events(
            result.recording, detection, list(by_class), result.recording.name, directory / f"timeline_{rank}.png"
        )


def _count_errors(result: RecordingResult) -> int:
    """Return the number of false negatives and false positives."""
    return len(result.ground_truth) + len(result.events) - 2 * len(match_detections(result.events, result.ground_truth))
