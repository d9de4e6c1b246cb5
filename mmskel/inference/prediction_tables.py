"""The tables of ``predict``: a labels file, and the counts and durations by file and label."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mmskel.data.clip import Clip
from mmskel.inference.file_prediction import Entry, get_separate_person_name
from mmskel.io.labels.persons import get_person_name
from mmskel.io.labels.rows import SCORED_LABEL, LabelRow
from mmskel.io.labels.writing import write_label_rows
from mmskel.utils.spreadsheets import define_csv_kind, write_csv_output

SUMMARY_FILE = define_csv_kind("summary file")

_STATISTICS = ("total", "mean", "first")


class _Event(NamedTuple):
    """A prediction, with its ``onset`` and ``duration`` in seconds, or in frames if the file has no rate."""

    row: LabelRow
    score: float
    onset: float
    duration: float


@dataclass
class _FilePredictions:
    """The predictions for one file.

    Args:
        frame_bounds: The frame numbers at which its inputs with a person start and end. It is unscored without any.
        has_frame_rate: Whether its times in seconds are known.
        person_names: The names of its persons.
    """

    frame_bounds: list[int] = field(default_factory=list)
    has_frame_rate: bool = False
    person_names: list[str] = field(default_factory=list)
    events: list[_Event] = field(default_factory=list)


class PredictionTables:
    """Collects the inputs and the entries of ``predict_files``, and writes them as tables.

    Args:
        classes: The model's class names.
        fps: The frame rate of files that have none.
    """

    def __init__(self, classes: Sequence[str], fps: float | None) -> None:
        self._classes, self._fps = classes, fps
        self._files: dict[str, _FilePredictions] = defaultdict(_FilePredictions)

    def add_input(self, entry: Entry, clip: Clip) -> None:
        """Record the extent and the persons of ``clip``, which ``entry`` identifies."""
        file, timebase = self._files[_get_file_name(entry)], clip.timebase.with_default_fps(self._fps)
        file.has_frame_rate = bool(timebase.frame_rate)
        if clip.is_empty:
            return
        file.frame_bounds += [timebase.get_frame_number(0), timebase.get_frame_number(clip.keypoint.shape[1])]
        if "person" in entry:
            file.person_names.append(get_separate_person_name(entry))
        elif clip.track_indices is None:
            file.person_names += [get_person_name(clip, index) for index in range(len(clip.keypoint))]

    def add_entry(self, entry: Entry) -> None:
        """Record a prediction, after its input. That for a whole clip spans its frames."""
        name = _get_file_name(entry)
        if entry["label"] is None:
            if entry["uncertain"]:  # The file may be unreadable, and then has no input.
                self._files.setdefault(name, _FilePredictions())
            return
        file = self._files[name]
        start, end = entry.get("start", min(file.frame_bounds)), entry.get("end", max(file.frame_bounds))
        actor, recipient = entry.get("actor_name", ""), entry.get("recipient_name", "")
        if "person" in entry:
            actor, recipient = get_separate_person_name(entry), ""
        row = LabelRow("", name, entry["label"], start, end, actor=actor, recipient=recipient)
        file.has_frame_rate = "end_seconds" in entry
        first, last = (entry["start_seconds"], entry["end_seconds"]) if file.has_frame_rate else (start, end)
        file.events.append(_Event(row, entry["score"], first, last - first))

    def write_labels(self, path: Path) -> None:
        """Write a labels file with a column ``score``. Each file in which somebody was found has a scored row."""
        rows: list[LabelRow] = []
        scores: list[float | None] = []
        for name, file in self._files.items():
            if file.frame_bounds:
                rows.append(LabelRow("", name, SCORED_LABEL, min(file.frame_bounds), max(file.frame_bounds)))
                scores.append(None)
            rows += [event.row for event in file.events]
            scores += [event.score for event in file.events]
        write_label_rows(path, rows, scores)

    def write_summary(self, path: Path) -> None:
        """Write a row for each file and label, and for each person if the label's events have actors."""
        actor_labels = {row.label for file in self._files.values() for row, *_ in file.events if row.actor}
        rows = [row for name, file in self._files.items() for row in self._summarize_file(name, file, actor_labels)]
        units = [unit for unit in ("seconds", "frames") if any(f"total_{unit}" in row for row in rows)] or ["frames"]
        header = ["file", "label", *(["actor"] if actor_labels else []), "count"]
        header += [f"{statistic}_{unit}" for unit in units for statistic in _STATISTICS]
        write_csv_output(path, SUMMARY_FILE, [header, *(map(row.get, header) for row in rows)])

    def _summarize_file(self, name: str, file: _FilePredictions, actor_labels: set[str]) -> Iterator[Entry]:
        """A file that is unreadable or has no person gets empty cells, which are not counts of zero."""
        if not file.frame_bounds:
            yield from ({"file": name, "label": label} for label in self._classes)
            return
        times: dict[str, dict[str, list[tuple[float, float]]]] = {
            label: {actor: [] for actor in (file.person_names if label in actor_labels else [""])}
            for label in self._classes
        }
        for row, _, start, duration in file.events:
            times[row.label].setdefault(row.actor, []).append((start, duration))
        columns = [f"{statistic}_{'seconds' if file.has_frame_rate else 'frames'}" for statistic in _STATISTICS]
        for label, times_by_actor in times.items():
            for actor, events in times_by_actor.items():
                total = sum(duration for _, duration in events)
                values = (total, total / len(events), min(events)[0]) if events else (0, None, None)
                identity = {"file": name, "label": label, "actor": actor, "count": len(events)}
                yield identity | dict(zip(columns, values, strict=True))


def _get_file_name(entry: Entry) -> str:
    return entry["file"] + (f"#{entry['clip']}" if "clip" in entry else "")
