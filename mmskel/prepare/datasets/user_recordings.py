"""A user's long recordings, ``DIR/<file>`` or ``DIR/{train,val}/<file>``, labeled by tables or by a column."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from mmskel.data.clip import Clip, Recording
from mmskel.data.splits import SPLIT_BY_NAME
from mmskel.io.annotations.storage import is_prepared
from mmskel.io.files import SUPPORTED_FORMATS, describe_ignored_files, read_single_clip, search_directory
from mmskel.io.formats.arrays import infer_default_axis_order
from mmskel.io.labels.assignment import LabelReader, label_recordings
from mmskel.io.options import ReadOptions
from mmskel.layouts import Layout
from mmskel.limits import MAX_RECORDING_FRAMES
from mmskel.prepare.datasets.base import Item, Source, Splits, sort_and_validate_items
from mmskel.prepare.datasets.directory_tree import use_test_as_default_val
from mmskel.prepare.datasets.user_clips import zero_missing_joints
from mmskel.prepare.splits.builder import SplitBuilder, validate_training_classes
from mmskel.utils.text import format_name_list


def build_recording_source(
    roots: Sequence[Path],
    options: ReadOptions,
    split_builder: SplitBuilder,
    label_reader: LabelReader,
    excluded_files: Sequence[Path],
) -> Source:
    """Return the source of ``prepare recordings``. A recording's name is its path below its root.

    Args:
        roots: The directories or files to read.
        options: How to read them.
        split_builder: Builds the splits, and collects the messages.
        label_reader: Reads the labels.
        excluded_files: Files that may be under ``roots`` and are not recordings, such as label tables.
    """
    options, messages = replace(options, max_frames=MAX_RECORDING_FRAMES), split_builder.messages
    items, split_by_name = _find_recordings(roots, options, excluded_files, messages)
    names = [item.name for item in items]
    split_builder.resolve_subjects(names)
    label_errors: list[str] = []
    rows = label_reader.read_rows(names, label_errors)

    def label_clips(clips: list[Clip], read_errors: Mapping[Item, str]) -> list[str]:
        recordings = cast(list[Recording], clips)
        with _extend_empty_recordings(recordings):
            classes = label_recordings(recordings, rows, label_reader, label_errors, messages)
        validate_training_classes(clips, classes, split_by_name)
        return classes

    def build_splits(clips: list[Clip], classes: Sequence[str]) -> Splits:
        """A recording without a scored frame is not drawn, so that it joins a split only once it is labeled."""
        clips = [clip for clip in clips if split_by_name[clip.name] != "train" or clip.get_scored_mask().any()]
        return split_builder.build_splits(clips, classes, split_by_name)

    return Source(
        options.layout,
        label_clips,
        items,
        partial(_read_item, infer_default_axis_order(options, [item.path for item in items])),
        build_splits,
        messages=messages,
        split_settings=split_builder.holdout.settings,
        tests_empty_clips=True,
        read_options=options,
    )


@contextmanager
def _extend_empty_recordings(recordings: Sequence[Recording]) -> Iterator[None]:
    """Let the ``recordings`` without a person be labeled in the block, so that a test misses their actions.

    A tracker that finds nobody may write no frame, rate or label column. Such a recording ends with its last action.
    """
    fps = next(filter(None, (recording.timebase.frame_rate for recording in recordings)), None)
    frameless = [recording for recording in recordings if not recording.keypoint.shape[1]]
    for recording in recordings:
        if recording.frame_labels is None and recording.is_empty:
            recording.frame_labels = np.full(recording.keypoint.shape[1], "")
    for recording in frameless:
        recording.timebase = recording.timebase.with_default_fps(fps)
        recording.keypoint = np.zeros((0, MAX_RECORDING_FRAMES, *recording.keypoint.shape[2:]), np.float32)
    yield
    for recording in frameless:
        frame_count = max((interval.end for interval in recording.intervals), default=0)
        recording.keypoint = recording.keypoint[:, :frame_count]
        recording.scored_ranges = recording.scored_ranges and [
            frames._replace(end=min(frames.end, frame_count))
            for frames in recording.scored_ranges
            if frames.start < frame_count
        ]


def _find_recordings(
    roots: Sequence[Path], options: ReadOptions, excluded_files: Sequence[Path], messages: list[str]
) -> tuple[list[Item], dict[str, str]]:
    """Return the recordings, and the split that each one's directory gives it."""
    items, split_by_name, ignored_files, excluded = [], {}, [], {path.resolve() for path in excluded_files}
    for root in roots:
        paths, other_paths = search_directory(root, options, excluded)
        messages += describe_ignored_files(other_paths)
        base = root if root.is_dir() and root not in paths else root.parent
        parts_by_path = {path: path.relative_to(base).parts for path in paths if path.is_dir() or not is_prepared(path)}
        has_splits = any(
            parts[1:] and SPLIT_BY_NAME.get(parts[0].lower()) == "train" for parts in parts_by_path.values()
        )
        for path, parts in parts_by_path.items():
            name = "/".join(parts) if len(roots) == 1 else path.as_posix()
            if split := SPLIT_BY_NAME.get(parts[0].lower()) if has_splits else "train":
                items.append(Item(name, -1, path))
                split_by_name[name] = split
            else:
                ignored_files.append(path)
    if ignored_files:
        messages.append(
            f"Files ignored outside the train and val directories ({len(ignored_files):,}): "
            f"{format_name_list(ignored_files)}."
        )
    items = sort_and_validate_items(items, roots, f"DIR/<file> or DIR/{{train,val}}/<file>, with {SUPPORTED_FORMATS}")
    return items, use_test_as_default_val(split_by_name)


def _read_item(options: ReadOptions, item: Item, layout: Layout) -> Recording:
    return Recording.from_clip(zero_missing_joints(read_single_clip(item.name, item.path, options)))
