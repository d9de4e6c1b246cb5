"""Conversion of raw files to an annotation file."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.duplicates import find_data_leakage
from mmskel.errors import InputError
from mmskel.io.annotations.storage import ANNOTATION_FILE, is_prepared, load_annotations, save_annotations
from mmskel.io.labels.assignment import LabelReader
from mmskel.io.options import ReadOptions, build_read_options
from mmskel.io.video.extraction import prefetch_landmarks
from mmskel.layouts import get_layout
from mmskel.limits import validate_integer_range
from mmskel.prepare.conversion import read_source_clips
from mmskel.prepare.datasets.base import Item, Source
from mmskel.prepare.datasets.ntu import build_ntu_source
from mmskel.prepare.datasets.nucla import build_nucla_source
from mmskel.prepare.datasets.sbu import build_sbu_source
from mmskel.prepare.datasets.shrec import build_shrec_source
from mmskel.prepare.datasets.user_clips import build_clip_source
from mmskel.prepare.datasets.user_recordings import build_recording_source
from mmskel.prepare.layout_detection import detect_layout
from mmskel.prepare.splits.builder import SplitBuilder
from mmskel.utils.locks import lock_output
from mmskel.utils.outputs import validate_not_input, validate_output
from mmskel.utils.text import escape_control_characters, format_name_list

_NTU_CLASS_COUNTS = {"ntu60": 60, "ntu120": 120}
_OTHER_BENCHMARKS = {"nucla": build_nucla_source, "sbu": build_sbu_source, "shrec": build_shrec_source}
_USER_DATASETS = ["files", "recordings"]
_MAX_WORKERS = 256


@dataclass
class PrepareResult:
    """What ``prepare`` wrote and what it skipped.

    Args:
        annotations: The contents of the output file.
        standard_count: The number of clips in the complete benchmark, if the dataset is one.
        empty_clip_names: The names of the clips that were skipped because they contain no person and are not tested.
        read_errors: An error message for each file that could not be read.
        leaked_clips: The result of ``find_data_leakage``.
        messages: Warnings and other messages for the user.
    """

    annotations: Annotations
    standard_count: int | None
    empty_clip_names: list[str]
    read_errors: list[str]
    leaked_clips: dict[str, list[tuple[str, str]]]
    messages: list[str]


def prepare(
    dataset: str,
    raw: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    layout: str | Path | None = None,
    axes: str | None = None,
    channels: str | None = None,
    pose_model: Path | None = None,
    columns: str | None = None,
    joint_order: str | Path | None = None,
    missing: str | Path | None = None,
    keep_missing: bool = False,
    val_fraction: float = 0.2,
    seed: int = 0,
    subject: str | None = None,
    labels: str | Path | None = None,
    fps: float | None = None,
    idle: Sequence[str] | None = None,
    actors: Sequence[str] | None = None,
    elan_offset: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> PrepareResult:
    """Convert a dataset to an annotation file. The keyword arguments are the options of ``mmskel prepare``.

    Args:
        dataset: A benchmark's name, or 'files' or 'recordings' for the user's own data.
        raw: The directories or files to read.
        output: The annotation file. A benchmark's default is ``data/skeleton/<dataset>_3d.pkl``.
        layout: A shipped layout's name or a JSON file. By default it is detected from the joint names.
        axes: The axis order of array files, such as 'TMVC'.
        channels: The values of a joint, such as 'xyc'.
        pose_model: The pose estimator's weights, for videos.
        columns: The roles of a table's columns, such as 'frame,person,keypoints'.
        joint_order: The files' joints, as a layout or a list of MediaPipe's parts.
        missing: A file that lists the NTU clips to skip, instead of the authors' list of missing skeletons.
        keep_missing: Keep the clips on the authors' list.
        val_fraction: The expected fraction of clips or subjects in val, if the split is drawn.
        seed: The seed of that draw.
        subject: A regular expression whose one group matches the subject in a clip's name.
        labels: The label table of the recordings, or a directory of tables.
        fps: The frame rate of the recordings that have none.
        idle: Additional labels that stand for idle time.
        actors: The labels' names for the tracks, each as NAME=TRACK, or in order if the tracks are unnamed.
        elan_offset: Whether to 'add' the media offset of an ELAN export to its times, or it is 'included' in them.
        workers: The maximum number of processes.
        overwrite: Replace ``output`` even if it is an input, or ``prepare`` did not write it.
    """
    roots = [Path(raw)] if isinstance(raw, str | Path) else [Path(root) for root in raw]
    path = Path(output or f"data/skeleton/{dataset}_3d.pkl")
    if dataset not in (datasets := [*_NTU_CLASS_COUNTS, *_OTHER_BENCHMARKS, *_USER_DATASETS]):
        raise InputError(f"There is no dataset '{dataset}'. Choose from {format_name_list(datasets)}.")
    _validate_options(
        dataset, _USER_DATASETS, layout=layout, axes=axes, channels=channels, pose_model=pose_model, subject=subject
    )
    _validate_options(dataset, _USER_DATASETS, columns=columns, joint_order=joint_order)
    _validate_options(
        dataset, ["recordings"], labels=labels, fps=fps, idle=idle, actors=actors, elan_offset=elan_offset
    )
    _validate_options(dataset, list(_NTU_CLASS_COUNTS), missing=missing, keep_missing=keep_missing or None)
    if workers is not None:
        validate_integer_range("--workers", workers, 1, _MAX_WORKERS)
    label_reader = LabelReader(None if labels is None else Path(labels), fps, idle or (), actors or (), elan_offset)
    option_paths = (
        Path(value) for value in (layout, joint_order, missing, pose_model) if isinstance(value, str | Path)
    )
    option_files = [*filter(Path.is_file, option_paths), *label_reader.find_tables()]
    validate_output(path, ANNOTATION_FILE, [*option_files, *roots], overwrite)
    if dataset in _USER_DATASETS:
        if output is None:
            raise InputError(f"`prepare {dataset}` needs an output path. Add -o FILE.pkl.")
        resolved_layout = detect_layout(roots, path) if layout is None else get_layout(layout)
        options = build_read_options(
            resolved_layout, axes, channels, pose_model, columns=columns, joint_order=joint_order
        )
        builders: dict[str, Callable[[Sequence[Path], ReadOptions, SplitBuilder], Source]] = {
            "files": build_clip_source,
            "recordings": partial(build_recording_source, label_reader=label_reader, excluded_files=option_files),
        }
        split_builder = SplitBuilder(val_fraction, seed, subject, _load_previous_output(path))
        source = builders[dataset](roots, options, split_builder)
    elif dataset in _NTU_CLASS_COUNTS:
        source = build_ntu_source(_NTU_CLASS_COUNTS[dataset], roots, Path(missing) if missing else None, keep_missing)
    else:
        source = _OTHER_BENCHMARKS[dataset](roots)
    clip_files = [item.path for item in source.items]
    validate_not_input(path, clip_files, overwrite)
    with lock_output(path):
        if source.read_options:
            prefetch_landmarks(clip_files, source.read_options, workers)
        return _write_annotations(source, path, workers)


def _load_previous_output(path: Path) -> Annotations | None:
    """Load the file that an earlier ``prepare`` wrote to ``path``, unless it is absent or corrupt."""
    with suppress(InputError):
        return load_annotations(path) if path.is_file() and is_prepared(path) else None
    return None


def _validate_options(dataset: str, supported_datasets: list[str], **options: object) -> None:
    """Reject any of ``options`` that is set, unless ``dataset`` is one of ``supported_datasets``."""
    for option, value in options.items():
        if value is not None and dataset not in supported_datasets:
            raise InputError(
                f"--{option.replace('_', '-')} is for `prepare {' and '.join(supported_datasets)}` only. Remove it."
            )


def _write_annotations(source: Source, path: Path, workers: int | None) -> PrepareResult:
    clips: list[Clip] = []
    read_errors: dict[Item, str] = {}
    results = tqdm(
        read_source_clips(source, workers), "Reading", len(source.items), unit="clip", leave=False, disable=None
    )
    for result, item in zip(results, source.items, strict=True):
        if isinstance(result, str):
            read_errors[item] = result
            continue
        clips += result
    empty_clips = {clip for clip in clips if clip.is_empty}
    nonempty_clips = [clip for clip in clips if clip not in empty_clips]
    error_messages = list(read_errors.values())
    if not nonempty_clips:
        reason = f"The first error: {error_messages[0]}" if error_messages else "None of them contains a person."
        raise InputError(f"None of the {len(source.items):,} clips can be used, so nothing was written. {reason}")
    estimator = next((clip.estimator for clip in clips if clip.estimator), source.layout.estimator)
    layout = replace(source.layout, channels=unify_channels(nonempty_clips), estimator=estimator)
    all_clips, clips = clips, clips if source.tests_empty_clips else nonempty_clips
    classes = source.classes(clips, read_errors) if callable(source.classes) else source.classes
    splits = source.build_splits(clips, classes)
    listed_names = {name for names in splits.values() for name in names}
    empty_names = [clip.name for clip in all_clips if clip in empty_clips and clip.name not in listed_names]
    if tested_names := [clip.name for clip in clips if clip in empty_clips and clip.name in listed_names]:
        source.messages.append(
            f"Test files with nobody in them, which count as errors ({len(tested_names):,}): "
            f"{format_name_list(tested_names, 50)}."
        )
    clips = [
        _zero_keypoints(clip, nonempty_clips[0]) if clip in empty_clips else clip
        for clip in clips
        if clip not in empty_clips or clip.name in listed_names
    ]
    split_settings = source.split_settings and source.split_settings.serialize()
    save_annotations(path, clips, splits, layout, classes, source.other_labels, split_settings)
    if path.suffix != ".pkl":
        source.messages.append("Warning: MMAction2's PoseDataset opens only files whose name ends in .pkl.")
    annotations, leaked_clips = Annotations(path, clips, splits, layout, classes), find_data_leakage(clips, splits)
    return PrepareResult(annotations, source.standard_count, empty_names, error_messages, leaked_clips, source.messages)


def _zero_keypoints(clip: Clip, reference: Clip) -> Clip:
    """Return the empty ``clip`` as zeros with the channels of ``reference``, and at least one person and frame."""
    shape = (1, max(clip.keypoint.shape[1], 1), *reference.keypoint.shape[2:])
    keypoint = np.zeros(shape, reference.keypoint.dtype)
    return replace(clip, keypoint=keypoint, score=None if reference.score is None else keypoint[..., 0].copy())


def unify_channels(clips: list[Clip]) -> str:
    """Return the channels of ``clips``. If some have confidences, add them to the rest, as MMAction2's batches need."""
    name_by_dimension = {clip.keypoint.shape[-1]: clip.name for clip in clips}
    if len(name_by_dimension) > 1:
        raise InputError(
            f"'{escape_control_characters(name_by_dimension[2])}' is 2D and "
            f"'{escape_control_characters(name_by_dimension[3])}' is 3D, but an "
            "annotation file cannot mix them. Pass --channels to select one kind."
        )
    if any(clip.score is not None for clip in clips):
        for clip in clips:
            if clip.score is None:
                clip.score = clip.get_valid_mask().astype(clip.keypoint.dtype)
    return clips[0].channels
