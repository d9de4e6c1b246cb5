"""Writing of labels files, which ``prepare recordings`` reads again."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval, ScoredRange
from mmskel.io.labels.persons import get_person_name
from mmskel.io.labels.rows import MODIFIER_SEPARATOR, SCORED_LABEL, LabelRow
from mmskel.io.labels.unit_validation import could_be_seconds
from mmskel.utils.spreadsheets import define_csv_kind, write_csv_output

LABELS_FILE = define_csv_kind("labels file")

_OPTIONAL_COLUMNS = ("actor", "recipient", "tier", "rater", "modifiers")


def write_label_rows(
    path: Path, rows: Sequence[LabelRow], scores: Sequence[float | None] | None = None, states_unit: bool = False
) -> None:
    """Write a labels file, with only the optional columns that a row uses. The caller has validated ``path``.

    Args:
        path: The output file.
        rows: Rows in frame numbers.
        scores: The values of an additional column ``score``.
        states_unit: Whether the header says that the numbers are frames.
    """
    suffix = "_frame" if states_unit else ""
    columns: dict[str, Sequence[object]] = {
        "file": [row.file for row in rows],
        "label": [row.label for row in rows],
        f"start{suffix}": [int(row.start) for row in rows],
        f"end{suffix}": [int(row.end) for row in rows],
    }
    for name in _OPTIONAL_COLUMNS:
        values = [MODIFIER_SEPARATOR.join(row.modifiers) if name == "modifiers" else getattr(row, name) for row in rows]
        columns |= {name: values} if any(values) else {}
    columns |= {} if scores is None else {"score": scores}
    write_csv_output(path, LABELS_FILE, [columns, *zip(*columns.values(), strict=True)])


def write_stored_labels(path: Path, annotations: Annotations) -> None:
    """Write the labels and the scored ranges of ``annotations``. A clip gives one row, over all its frames."""
    classes = annotations.classes or list(map(str, range(annotations.num_classes)))
    pairs = [(row, clip) for clip in annotations.clips for row in _list_rows(clip, classes)]
    write_label_rows(path, [row for row, _ in pairs], states_unit=could_be_seconds(pairs))


def _list_rows(clip: Clip, classes: Sequence[str]) -> Iterator[LabelRow]:
    frame_count = clip.keypoint.shape[1]

    def build_row(label: str, frames: Interval[int] | ScoredRange) -> LabelRow:
        start, end = map(clip.timebase.get_frame_number, (frames.start, frames.end))
        return LabelRow("", clip.name, label, start, end, rater=frames.rater)

    if not isinstance(clip, Recording):
        yield build_row(classes[clip.label], ScoredRange(0, frame_count))
        return
    for frames in [ScoredRange(0, frame_count)] if clip.scored_ranges is None else clip.scored_ranges:
        yield build_row(SCORED_LABEL, frames)
    for interval in clip.intervals:
        frame_slice = slice(interval.start, interval.end)
        yield build_row(classes[interval.label], interval)._replace(
            actor=interval.actor_name or get_person_name(clip, interval.actor, frame_slice),
            recipient=interval.recipient_name or get_person_name(clip, interval.recipient, frame_slice),
            tier=interval.tier,
            modifiers=interval.modifiers,
        )
