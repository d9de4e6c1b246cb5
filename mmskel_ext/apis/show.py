"""The implementation of ``mmskel show pipeline``, ``attention`` and ``timeline``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine import Config

from mmskel import limits
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.inference.model import Model, load_model
from mmskel.io.labels.assignment import LabelReader, attach_labels
from mmskel.tasks import TaskName
from mmskel_ext.checkpoints.work_dir import load_finished_runs
from mmskel_ext.config.datasets import iter_dataset_configs, load_dataset_annotations
from mmskel_ext.config.loading import uses_skeleton_recognizer
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.config.validation import validate_annotations_for_model
from mmskel_ext.datasets.batched import load_cached_annotations
from mmskel_ext.engine.devices import choose_device, log_device, move_to_device
from mmskel_ext.models.data_preprocessor import SkeletonPreprocessor
from mmskel_ext.visualization.attention import draw_attention
from mmskel_ext.visualization.canvas import validate_figure_path
from mmskel_ext.visualization.events import draw_events
from mmskel_ext.visualization.pipeline import draw_pipeline
from mmskel_ext.visualization.timeline import draw_timeline


def show_pipeline(
    cfg: Config, output: Path, clip_names: list[str] | None = None, seed: int = 0, overwrite: bool = False
) -> None:
    """Draw the effect of a config's preprocessing on a training clip.

    Args:
        cfg: A config from ``configure``.
        output: The figure's path.
        clip_names: The ids of the clip and of its SkeletonMix partner. Those omitted are chosen at random.
        seed: The seed of that choice and of the augmentation.
        overwrite: Replace ``output`` even if it is an input or a user's file.
    """
    validate_figure_path(output, [cfg.filename], overwrite)
    if not uses_skeleton_recognizer(cfg):
        raise InputError("`show pipeline` needs a config with SkeletonRecognizer, such as a shipped one.")
    cfg = resolve_config(cfg)
    dataset = next(iter_dataset_configs(cfg, "train"))
    annotations = load_dataset_annotations(dataset)
    actions = (action for clip in annotations.clips for action in clip.get_action_clips())
    clips_by_name = {clip.name: clip for clip in actions if not clip.is_empty}
    if (unknown := [name for name in clip_names or () if name not in clips_by_name]) or not clips_by_name:
        raise InputError(f"{annotations.path} has no clip {' or '.join(unknown) or 'at all'} that contains a person.")
    random_names = np.random.default_rng(seed).choice(list(clips_by_name), 2)
    first, second = (clips_by_name[name] for name in [*(clip_names or ()), *random_names][:2])
    classes = annotations.classes or [f"class {label}" for label in range(annotations.num_classes)]
    options: dict[str, Any] = {**cfg.model.data_preprocessor, "num_clips": 1, "confidence_scale": None}
    preprocessor = SkeletonPreprocessor(num_classes=len(classes), **options).preprocessor
    draw_pipeline(
        preprocessor,
        (first, second),
        (classes[first.label], classes[second.label]),
        list(clips_by_name.values()),
        output,
        seed,
    )


def show_attention(
    model: Path,
    ann_file: Path,
    output: Path,
    split: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> None:
    """Draw a Ta-CNN model's mean channel attention by class.

    Args:
        model: A checkpoint, or a work directory, whose first run is used.
        ann_file: The annotation file whose clips are averaged.
        output: The figure's path.
        split: A split name; by default all clips.
        device: The device for ``model``.
        overwrite: Replace ``output`` even if it is an input or a user's file.
    """
    validate_figure_path(output, [model, ann_file], overwrite)
    recognizer, annotations = load_finished_runs(model)[0].build_model(), load_cached_annotations(ann_file)
    validate_annotations_for_model(annotations, recognizer.metadata.layout, recognizer.metadata.classes)
    clips = [
        action
        for index in annotations.get_split_indices(split)
        for action in annotations.clips[index].get_action_clips()
    ]
    target_device = choose_device(device)
    log_device(target_device)
    draw_attention(move_to_device(recognizer, target_device), clips, output)


def show_timeline(
    model: Path,
    file: Path,
    window: int | None,
    output: Path,
    stride: int | None = None,
    labels: Path | None = None,
    device: str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    actors: Sequence[str] | None = None,
    elan_offset: str | None = None,
    **read_options: Any,
) -> list[str]:
    """Draw a long recording's segments or, with a detection model, its events beside the ground truth.

    Args:
        model: A checkpoint, work directory or exported file.
        file: The recording.
        window: The sliding window in frames, for a classification model.
        output: The figure's path.
        stride: The frames between windows.
        labels: A ground-truth table, for a detection model; by default the recording's label column.
        device: The device for ``model``.
        fps: The frame rate of a file that has none.
        overwrite: Replace ``output`` even if it is an input or a user's file.
        actors: The names in ``labels`` for the tracks, each as NAME=TRACK, or in order if the tracks are unnamed.
        elan_offset: As for ``prepare``.
        **read_options: The arguments of ``Model.reading``.

    Returns:
        A warning for each ground-truth row that was adjusted or skipped.
    """
    limits.validate_fps("--fps", fps)
    validate_figure_path(output, [model, file, labels], overwrite)
    predictor = load_model(model, device).reading(**read_options)
    predictor.task.resolve_window(window, stride)
    draw = _TIMELINE_RENDERERS[predictor.task.name]
    label_reader = LabelReader(labels, person_names=actors or (), elan_offset=elan_offset)
    return draw(predictor, _TimelineOptions(file, output, window, stride, label_reader, fps))


class _TimelineOptions(NamedTuple):
    file: Path
    output: Path
    window: int | None
    stride: int | None
    label_reader: LabelReader
    fps: float | None


def _read_recording(model: Model, options: _TimelineOptions) -> Clip:
    return model.apply_default_fps(model.read_clip(options.file, limits.MAX_RECORDING_FRAMES), options.fps)


def _draw_segment_timeline(model: Model, options: _TimelineOptions) -> list[str]:
    if options.label_reader.labels_path:
        raise InputError("--labels needs a model that was trained on recordings. Remove the option.")
    segments = model.segments(_read_recording(model, options), options.window, options.stride)
    draw_timeline(list(segments), options.file.name, options.output)
    return []


def _draw_event_timeline(model: Model, options: _TimelineOptions) -> list[str]:
    recording, classes = _read_recording(model, options), model.classes
    detection, frame_step = model.scan(recording), recording.timebase.frame_step
    if assumed_fps := model.task.get_assumed_fps(frame_step):  # labels in seconds need the rate that the scan assumed
        recording.timebase = recording.timebase.with_default_fps(assumed_fps * frame_step)
    warnings: list[str] = []
    recording = attach_labels(recording, options.label_reader, classes, warnings)
    draw_events(recording, detection, classes, options.file.name, options.output)
    return warnings


_TIMELINE_RENDERERS = {TaskName.CLASSIFICATION: _draw_segment_timeline, TaskName.DETECTION: _draw_event_timeline}
