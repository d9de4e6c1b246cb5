"""The implementation of ``mmskel show saliency``: which joints and time bins determine each class's score."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mmskel import limits
from mmskel.data.clip import Clip, build_raw_array
from mmskel.data.intervals import Interval
from mmskel.errors import InputError
from mmskel.inference.model import Model, load_model
from mmskel.tasks import Task, TaskName, get_data_task, validate_data_task
from mmskel.tasks.detection.scores import extract_window
from mmskel.utils.text import format_name_list
from mmskel_ext.config.validation import validate_annotations_for_model
from mmskel_ext.datasets.batched import load_cached_annotations
from mmskel_ext.evaluation.saliency import clean_and_trim_clip, compute_saliency, sample_time_bins
from mmskel_ext.visualization.canvas import validate_figure_path
from mmskel_ext.visualization.saliency import ClassSaliency, draw_saliency
from mmskel_ext.visualization.skeleton import estimate_dataset_view

_DEFAULT_CLASS_COUNT, _MAX_CLASSES, _MAX_CLIPS = 8, 150, 1000
_BASELINE_CLIP_COUNT = 24  # clips of other classes, whose median is the baseline pose

SampleLoader = Callable[[], NDArray]  # returns the model input (M, T, V, C) for a clip or a labeled interval


def show_saliency(
    model: Path,
    ann_file: Path,
    output: Path,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    clips: int = 8,
    device: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Draw the saliency of several classes.

    Args:
        model: A checkpoint, work directory or exported file.
        ann_file: The annotation file that supplies the clips.
        output: The figure's path.
        split: A split name; by default all clips.
        classes: The class names to draw; by default the first eight.
        clips: The number of clips to average per class.
        device: The device for ``model``.
        overwrite: Replace ``output`` even if it is an input or a user's file.

    Returns:
        Warnings for the user.
    """
    limits.validate_integer_range("--clips", clips, 1, _MAX_CLIPS)
    limits.validate_integer_range("The number of --classes", len(classes or ()), 0, _MAX_CLASSES)
    validate_figure_path(output, [model, ann_file], overwrite)
    predictor, annotations = load_model(model, device), load_cached_annotations(ann_file)
    validate_annotations_for_model(annotations, predictor.layout, predictor.classes)
    data_task_name = get_data_task(annotations).name
    if data_task_name not in _SUPPORTED_DATA_TASKS[predictor.task.name]:
        validate_data_task(annotations, predictor.task, str(model))
    samples_by_class = defaultdict(list)
    for index in annotations.get_split_indices(split):
        for label, load_sample in _SAMPLE_LISTERS[data_task_name](annotations.clips[index], predictor.task):
            samples_by_class[label].append(load_sample)
    if len(samples_by_class) < 2:
        raise InputError(f"{ann_file}: saliency needs clips of at least 2 classes, got {len(samples_by_class)}.")
    labels_by_name = {predictor.classes[label]: label for label in sorted(samples_by_class)}
    if unknown := [name for name in classes or () if name not in labels_by_name]:
        raise InputError(
            f"{ann_file} has no clips of {format_name_list(unknown)}. Available classes: "
            f"{format_name_list(labels_by_name, 60)}."
        )
    names = classes or list(labels_by_name)[:_DEFAULT_CLASS_COUNT]
    progress = tqdm(names, "Measuring", unit="class", leave=False, disable=None)
    saliencies = [compute_class_saliency(predictor, samples_by_class, labels_by_name[name], clips) for name in progress]
    draw_saliency(
        saliencies,
        predictor.classes,
        predictor.layout,
        estimate_dataset_view(annotations.clips, predictor.layout),
        output,
    )
    if classes or len(names) == len(labels_by_name):
        return []
    return [f"These are the first {len(names)} of {len(labels_by_name)} classes. Select others with --classes."]


def _list_clip_samples(clip: Clip, model_task: Task) -> Iterator[tuple[int, SampleLoader]]:
    if not clip.is_empty:
        yield clip.label, partial(build_raw_array, clip.keypoint, clip.score)


def _list_recording_samples(recording: Clip, model_task: Task) -> Iterator[tuple[int, SampleLoader]]:
    def load_interval(interval: Interval) -> NDArray:
        return extract_window(recording, model_task.get_input_frames(recording, interval.start, interval.end))[0]

    for action, interval in zip(recording.get_action_clips(), recording.intervals or (), strict=True):
        if not action.is_empty:
            yield action.label, partial(load_interval, interval)


# By the data's task: yields the label and loader of each non-empty sample.
_SAMPLE_LISTERS = {TaskName.CLASSIFICATION: _list_clip_samples, TaskName.DETECTION: _list_recording_samples}
# By the model's task. A classification model also accepts the labeled intervals of recordings.
_SUPPORTED_DATA_TASKS = {TaskName.CLASSIFICATION: set(TaskName), TaskName.DETECTION: {TaskName.DETECTION}}


def compute_class_saliency(
    model: Model, samples_by_class: dict[int, list[SampleLoader]], label: int, clip_count: int
) -> ClassSaliency:
    """Average the saliency of a class over seeded random clips, each at another point between baseline and clip.

    Args:
        model: The model to explain.
        samples_by_class: The samples of all classes. Those of other classes give the baseline pose.
        label: The class index.
        clip_count: The number of clips to average.
    """

    def score_clips(clips: Sequence[NDArray]) -> NDArray:
        return model.task.get_center_scores(model.backend.predict_batch(clips).scores)

    def sample_items[Item](items: Sequence[Item], count: int) -> list[Item]:
        """Sample without replacement, and repeat the items only if ``count`` exceeds their number."""
        return [items[index] for index in np.resize(rng.permutation(len(items)), count).tolist()]

    rng, layout = np.random.default_rng(label), model.layout
    clips = [
        clean_and_trim_clip(load_sample(), layout, model.task.cleaning)
        for load_sample in sample_items(samples_by_class[label], clip_count)
    ]
    other_classes = [samples for other_label, samples in samples_by_class.items() if other_label != label]
    baseline_clips = [
        clean_and_trim_clip(samples[rng.integers(len(samples))](), layout, model.task.cleaning)
        for samples in sample_items(other_classes, _BASELINE_CLIP_COUNT)
    ]
    effects = [
        compute_saliency(score_clips, clip, baseline_clips, label, layout, (index + 0.5) / clip_count)
        for index, clip in enumerate(clips)
    ]
    mean_effect = np.mean(effects, 0)
    representative_index = np.argmax([(effect * mean_effect).sum() for effect in effects])
    return ClassSaliency(label, mean_effect, sample_time_bins(clips[representative_index])[..., : layout.dims])
