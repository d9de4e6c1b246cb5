"""``mmskel check``: a summary of an annotation file."""

import argparse
from collections.abc import Callable
from statistics import fmean

from mmskel.cleaning.thresholds import describe_default_cleaning
from mmskel.data.annotations import Annotations
from mmskel.data.raters import compute_agreement
from mmskel.io.labels.writing import LABELS_FILE, write_stored_labels
from mmskel.prepare.label_summary import count_frames, describe_recording_labels
from mmskel.prepare.summary import (
    AnnotationSummary,
    compute_frame_count_statistics,
    compute_person_count_histogram,
    count_labels_per_split,
    summarize_annotation_file,
)
from mmskel.tasks import TaskName, get_data_task
from mmskel.utils.outputs import validate_output
from mmskel.utils.text import escape_control_characters, format_name_list

_MAX_COLUMNS = 9


def run_command(args: argparse.Namespace) -> int:
    """Print the summary. An invalid file raises ``InputError``."""
    if args.write_labels:
        validate_output(args.write_labels, LABELS_FILE, [args.ann_file], args.overwrite)
    summary = summarize_annotation_file(args.ann_file)
    annotations = summary.annotations
    print(f"{escape_control_characters(annotations.path)}: {format_headline(annotations)}")
    print_contents(annotations)
    _print_agreement(annotations)
    _print_missing_joints(summary)
    for split, ids in summary.unknown_ids.items():
        print(
            f"The split {escape_control_characters(split)} lists clips that the file lacks ({len(ids):,}): "
            f"{format_name_list(ids)}."
        )
    if summary.empty_clip_names:
        print(
            f"Clips with nobody in them ({len(summary.empty_clip_names):,}): "
            f"{format_name_list(summary.empty_clip_names, 50)}."
        )
    print_train_test_overlap(summary.leaked_clips)
    if not summary.leaked_clips:
        print("No clip is in both a training split and its test split.")
    if args.write_labels:
        write_stored_labels(args.write_labels, annotations)
        print(f"Wrote the labels to {escape_control_characters(args.write_labels)}.")
    return 0


def format_headline(annotations: Annotations, count_suffix: str = "") -> str:
    """Describe the size of ``annotations``. ``count_suffix`` follows the number of clips or recordings."""
    task = get_data_task(annotations)
    return (
        f"{len(annotations.clips):,} {task.input_noun}s{count_suffix}{_LABEL_FORMATTERS[task.name](annotations)} "
        f"in {annotations.num_classes:,} classes"
    )


def _format_interval_statistics(annotations: Annotations) -> str:
    counts = count_frames(annotations.clips)
    unscored = f", {counts.unscored / sum(counts):.0%} unscored" if counts.unscored else ""
    action_count = sum(len(recording.labels) for recording in annotations.clips)
    return f", {counts.idle / max(1, sum(counts)):.0%} idle{unscored}, with {action_count:,} actions"


_LABEL_FORMATTERS: dict[TaskName, Callable[[Annotations], str]] = {
    TaskName.CLASSIFICATION: lambda annotations: "",
    TaskName.DETECTION: _format_interval_statistics,
}


def print_contents(annotations: Annotations) -> None:
    """Print joint, frame and person statistics and the class counts per split."""
    first_clip = annotations.clips[0]
    layout = (
        f"layout {escape_control_characters(annotations.layout.name)}" if annotations.layout else "no stored layout"
    )
    clips_by_person_count = compute_person_count_histogram(annotations)
    print(f"Joints: {first_clip.keypoint.shape[2]} ({first_clip.channels}), {layout}")
    print("Frames: shortest {:,}, median {:,}, longest {:,}".format(*compute_frame_count_statistics(annotations)))
    print("Persons:", ", ".join(f"{count} in {clips:,} clips" for count, clips in clips_by_person_count.items()))
    print(describe_default_cleaning(annotations.clips))
    columns = count_labels_per_split(annotations)
    for start in range(0, len(columns), _MAX_COLUMNS):
        page_columns = [
            (escape_control_characters(name), counts, max(len(name), 7))
            for name, counts in columns[start : start + _MAX_COLUMNS]
        ]
        print(*(f"{name:>{width}}" for name, _, width in page_columns), "class", sep="  ")
        for label, class_name in enumerate(annotations.classes or map(str, range(annotations.num_classes))):
            print(
                *(f"{counts[label]:>{width},}" for _, counts, width in page_columns),
                escape_control_characters(class_name),
                sep="  ",
            )
        print(*(f"{counts.total():>{width},}" for _, counts, width in page_columns), "(total)", sep="  ")
    for message in describe_recording_labels(annotations):
        print(message)


def print_train_test_overlap(duplicates_by_split: dict[str, list[tuple[str, str]]]) -> None:
    """Warn about test clips that duplicate training clips, given as (test id, training id) pairs by split."""
    for split, pairs in duplicates_by_split.items():
        examples = format_name_list(
            (name if name == original else f"{name} = {original}" for name, original in pairs), 3
        )
        print(
            f"Warning: clips of {escape_control_characters(split)} identical to a training clip, up to rounding and "
            f"trimming ({len(pairs):,}): {examples}."
        )


def _print_agreement(annotations: Annotations) -> None:
    for raters, agreements in compute_agreement(annotations.clips).items():
        frame_count = sum(next(iter(agreements.values()), ()))
        shared = f"on the {frame_count:,} frames that both scored:" if agreements else "is not measured."
        print(f"The agreement of {' and '.join(map(escape_control_characters, raters))} {shared}")
        if agreements:
            print("  kappa  frame F1  class")
        for label, agreement in agreements.items():
            kappa = "-" if agreement.kappa is None else f"{agreement.kappa:.2f}"
            name = escape_control_characters(annotations.classes[label] if annotations.classes else label)
            print(f"{kappa:>7}  {agreement.f1:>8.2f}  {name}")


def _print_missing_joints(summary: AnnotationSummary) -> None:
    layout = summary.annotations.layout
    most_missing = sorted(enumerate(summary.missing_joint_fractions), key=lambda pair: -pair[1])[:3]
    descriptions = [
        f"{layout.joints[joint] if layout else f'joint {joint}'} {fraction:.1%}"
        for joint, fraction in most_missing
        if fraction >= 0.001
    ]
    print(
        f"Missing joints: {fmean(summary.missing_joint_fractions):.1%}"
        + (f" (most often {format_name_list(descriptions)})" if descriptions else "")
    )
    print(f"Frames with nobody in them: {summary.empty_frame_count:,}")
