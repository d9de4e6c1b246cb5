"""The report's CSV files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmskel.tasks.uncertainty import REASONS
from mmskel.utils.spreadsheets import write_csv
from mmskel_ext.evaluation.sample_results import NO_CLASS, ConfusionMatrix, SampleResult


def write_class_table(confusion: ConfusionMatrix, classes: Sequence[str], path: Path) -> None:
    """Write one row for each class that has clips, lowest recall first."""
    rows = [
        [
            classes[counts.label],
            counts.support,
            counts.correct,
            counts.recall,
            "" if counts.most_confused_label is None else classes[counts.most_confused_label],
        ]
        for counts in confusion.classes
        if counts.support
    ]
    write_csv([["class", "clips", "correct", "accuracy", "most confused with"], *rows], path)


def write_sample_table(
    samples: Sequence[SampleResult], classes: Sequence[str], extra_columns: Mapping[str, Sequence[object]], path: Path
) -> None:
    """Write one row for each of ``samples``. ``extra_columns`` maps further headers to their values."""
    class_names = dict(enumerate(classes)) | {NO_CLASS: ""}
    columns: dict[str, Sequence[object]] = {"file": [sample.clip.name for sample in samples]}
    if any(sample.clip.subject for sample in samples):
        columns["subject"] = [sample.clip.subject for sample in samples]
    columns |= {
        "label": [class_names[sample.label] for sample in samples],
        "predicted": [class_names[sample.predicted] for sample in samples],
        "correct": [int(sample.is_correct) for sample in samples],
        "score": [sample.score for sample in samples],
        "label_score": [sample.label_score for sample in samples],
        **extra_columns,
    }
    write_csv([columns.keys(), *zip(*columns.values(), strict=True)], path)


def build_uncertainty_columns(codes: Sequence[int | None]) -> dict[str, Sequence[object]]:
    """Return the columns ``uncertain`` and ``reason`` for uncertainty ``codes``; a missed action's code is None."""
    return {
        "uncertain": [None if code is None else int(code > 0) for code in codes],
        "reason": [REASONS[code or 0] for code in codes],
    }


def build_frame_columns(samples: Sequence[SampleResult]) -> dict[str, Sequence[object]]:
    """Return the start and end columns of the ground truth and of the detections, in the file's frame numbers.

    The columns of the actor and the recipient follow, each only if some sample has one.
    """
    intervals = [sample.action or sample.event for sample in samples]
    persons = {name: [getattr(interval, name) for interval in intervals] for name in ("actor", "recipient")}
    return {
        "start": [sample.action and sample.clip.timebase.get_frame_number(sample.action.start) for sample in samples],
        "end": [sample.action and sample.clip.timebase.get_frame_number(sample.action.end) for sample in samples],
        "found_start": [
            sample.event and sample.clip.timebase.get_frame_number(sample.event.start) for sample in samples
        ],
        "found_end": [sample.event and sample.clip.timebase.get_frame_number(sample.event.end) for sample in samples],
        **{name: indices for name, indices in persons.items() if set(indices) - {None}},
    }
