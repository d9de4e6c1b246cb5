"""Summary statistics of an annotation file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np

from mmskel.data.annotations import Annotations
from mmskel.data.duplicates import find_data_leakage
from mmskel.io.annotations.storage import load_annotations


@dataclass
class AnnotationSummary:
    """The statistics that ``mmskel check`` prints.

    Args:
        annotations: The file's contents.
        unknown_ids: For each split, the clip names that it lists and the file lacks.
        missing_joint_fractions: For each joint, the fraction of nonempty poses in which it is missing.
        empty_frame_count: The number of frames without a person.
        empty: The names of the clips without a person.
        leaked_clips: The result of ``find_data_leakage``.
    """

    annotations: Annotations
    unknown_ids: dict[str, list[str]]
    missing_joint_fractions: list[float]
    empty_frame_count: int
    empty_clip_names: list[str]
    leaked_clips: dict[str, list[tuple[str, str]]]


def compute_frame_count_statistics(annotations: Annotations) -> tuple[int, int, int]:
    """Return the minimum, median and maximum frame count of the clips."""
    lengths = [clip.keypoint.shape[1] for clip in annotations.clips]
    return min(lengths), median_low(lengths), max(lengths)


def compute_person_count_histogram(annotations: Annotations) -> dict[int, int]:
    """Return the number of clips by their number of persons, in ascending order. An empty row is no person."""
    person_counts = (
        int(not clip.is_empty if len(clip.keypoint) == 1 else clip.get_valid_mask().any((1, 2)).sum())
        for clip in annotations.clips
    )
    return dict(sorted(Counter(person_counts).items()))


def count_labels_per_split(annotations: Annotations) -> list[tuple[str, Counter[int]]]:
    """Count the clips, or the recordings' intervals, by label: under the name 'all', and then for each split."""
    labels_by_name = {clip.name: clip.labels for clip in annotations.clips}
    splits = [("all", list(labels_by_name)), *annotations.splits.items()]
    return [
        (split, Counter(label for name in labels_by_name.keys() & names for label in labels_by_name[name]))
        for split, names in splits
    ]


def summarize_annotation_file(ann_file: str | Path) -> AnnotationSummary:
    """Validate the annotation file ``ann_file``, and compute its summary."""
    annotations = load_annotations(ann_file)
    clip_names = {clip.name for clip in annotations.clips}
    unknown_ids = {split: sorted(set(names) - clip_names) for split, names in annotations.splits.items()}
    valid_counts = np.zeros(annotations.clips[0].keypoint.shape[2], np.int64)
    pose_count = empty_frame_count = 0
    for clip in annotations.clips:
        valid_mask = clip.get_valid_mask()
        is_present = np.asarray(valid_mask.any(-1))
        valid_counts += valid_mask.sum((0, 1))
        pose_count += int(is_present.sum())
        empty_frame_count += int((~is_present.any(0)).sum())
    return AnnotationSummary(
        annotations,
        unknown_ids={split: ids for split, ids in unknown_ids.items() if ids},
        missing_joint_fractions=(1 - valid_counts / max(pose_count, 1)).tolist(),
        empty_frame_count=empty_frame_count,
        empty_clip_names=[clip.name for clip in annotations.clips if clip.is_empty],
        leaked_clips=find_data_leakage(annotations.clips, annotations.splits),
    )
