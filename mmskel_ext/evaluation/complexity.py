"""Measuring the cost of one recognizer, on a random sample of real clips or on a placeholder clip."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mmaction.registry import DATASETS, MODELS
from mmengine import Config
from mmengine.dataset import Compose, pseudo_collate
from numpy.typing import NDArray
from torch import nn

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip, build_raw_array
from mmskel.errors import InputError
from mmskel.layouts import get_layout
from mmskel.tasks import validate_data_task
from mmskel.tasks.detection.scores import extract_window
from mmskel_ext.config.datasets import get_annotation_path, has_annotation_file, iter_dataset_configs
from mmskel_ext.config.loading import config_error_context
from mmskel_ext.config.validation import get_data_layout
from mmskel_ext.datasets.batched import load_cached_annotations
from mmskel_ext.models.recognizer import SkeletonRecognizer, validate_layout
from mmskel_ext.ops.complexity import LayerCost, list_layer_costs, record_multiply_adds

_PLACEHOLDER_FRAME_COUNT = 64
_ANN_FILE_HINT = "Pass --ann-file FILE."


@dataclass(frozen=True)
class NetworkCost:
    """The cost of one network, for one test crop of a clip.

    Attributes:
        name: The run's name, such as its stream.
        parameters: The number of weights of the backbone and the head.
        multiply_adds: Their mean over the clips.
        multiply_adds_std: Their standard deviation over the clips.
        ann_file: The file from which the clips were sampled, or None for a placeholder clip of one person.
        clip_count: The number of clips.
        test_crops: The number of crops that a test scores for each clip. Each costs ``multiply_adds``.
        layers: The cost of each module, including its submodules, in the order of ``named_modules``.
    """

    name: str
    parameters: int
    multiply_adds: int
    multiply_adds_std: int
    ann_file: str | None
    clip_count: int
    test_crops: int
    layers: list[LayerCost]


def measure_recognizer(name: str, model: SkeletonRecognizer, ann_file: Path | None, max_clips: int) -> NetworkCost:
    """Measure a ``SkeletonRecognizer``. A clip of a detection model is a window around a labeled action.

    Args:
        name: The name of the result.
        model: The model, in evaluation mode. It is left with one test crop.
        ann_file: The file whose clips are sampled, or None for a placeholder clip.
        max_clips: The size of that sample.
    """
    layout, settings = model.metadata.layout, model.metadata.preprocessing
    if ann_file:
        annotations = load_cached_annotations(ann_file)
        validate_data_task(annotations, model.task, Path(name))
        validate_layout(layout, get_data_layout(annotations, layout), str(ann_file))
        clips: Iterable[NDArray] = _sample_raw_clips(annotations, model, max_clips)
    elif settings.grid is None:
        clips = [_create_placeholder_clip(len(layout.joints), layout.dims)]
    else:
        raise InputError(f"A network that takes voxels is measured on real clips. {_ANN_FILE_HINT}")
    model.adopt(model.metadata, num_clips=1)
    return _measure_batches(name, model, ({"inputs": [clip]} for clip in clips), ann_file, settings.num_clips)


def measure_stock_config(name: str, cfg: Config, max_clips: int) -> NetworkCost:
    """Measure one of MMAction2's recognizers, on the output of its test pipeline.

    Args:
        name: The name of the result.
        cfg: The config. If its test file does not exist, a placeholder clip has the layout of its ``graph_cfg``.
        max_clips: The number of clips to sample from the file.
    """
    dataset_config = next(iter_dataset_configs(cfg, "test"), None)
    if dataset_config is None or "pipeline" not in dataset_config:
        raise InputError("The config's test_dataloader needs a dataset with an ann_file and a pipeline.")
    ann_file = get_annotation_path(dataset_config) if has_annotation_file(dataset_config) else None
    test_crops = max((step.get("num_clips", 1) for step in dataset_config.pipeline), default=1)
    pipeline = [{**step, "num_clips": 1} if "num_clips" in step else step for step in dataset_config.pipeline]
    with config_error_context("model or test_dataloader"):
        model = MODELS.build(cfg.model).eval()
        if ann_file:
            dataset = DATASETS.build({**dataset_config, "pipeline": pipeline, "split": None})
            samples: Iterable[Any] = (dataset[index] for index in _sample_indices(len(dataset), max_clips))
        else:
            samples = [Compose(pipeline)(_create_placeholder_record(cfg))]
    # A pipeline may add crops in other ways, as PoseC3D's flipped copy. The first axis lists the crops.
    batches = (pseudo_collate([{**sample, "inputs": sample["inputs"][:1]}]) for sample in samples)
    return _measure_batches(name, model, batches, ann_file, test_crops)


def _measure_batches(
    name: str, model: nn.Module, batches: Iterable[dict[str, Any]], ann_file: Path | None, test_crops: int
) -> NetworkCost:
    """Each of ``batches`` has one clip, so that no clip is padded to the size of another."""
    total_counts: Counter[str] = Counter()
    clip_totals = []
    preprocess: Any = model.data_preprocessor
    for batch in batches:
        inputs = preprocess(batch, False)["inputs"]
        with record_multiply_adds(model) as counts:
            model(inputs, mode="tensor", stage="head")
        total_counts.update(counts)
        clip_totals.append(counts.total())
    total, *layers = list_layer_costs(model, total_counts, len(clip_totals))
    return NetworkCost(
        name=name,
        parameters=total.parameters,
        multiply_adds=total.multiply_adds,
        multiply_adds_std=round(float(np.std(clip_totals))),
        ann_file=str(ann_file) if ann_file else None,
        clip_count=len(clip_totals),
        test_crops=test_crops,
        layers=layers,
    )


def _sample_indices(count: int, max_count: int) -> Sequence[int]:
    return np.random.default_rng(0).permutation(count)[:max_count].tolist()


def _sample_raw_clips(annotations: Annotations, model: SkeletonRecognizer, max_clips: int) -> Iterator[NDArray]:
    def load_window(recording: Clip, start: int, end: int) -> NDArray:
        return extract_window(recording, model.task.get_input_frames(recording, start, end))[0]

    loaders: list[Callable[[], NDArray]] = []
    for clip in (clip for clip in annotations.clips if not clip.is_empty):
        if clip.intervals is None:
            loaders.append(partial(build_raw_array, clip.keypoint, clip.score))
        loaders += [partial(load_window, clip, interval.start, interval.end) for interval in clip.intervals or ()]
    if not loaders:
        raise InputError(f"{annotations.path} has no labeled clip or action with a person. Pass another --ann-file.")
    return (loaders[index]() for index in _sample_indices(len(loaders), max_clips))


def _create_placeholder_clip(joint_count: int, coordinate_count: int) -> NDArray:
    """Return one person in a constant random pose, (1, T, V, C)."""
    pose = np.random.default_rng(0).uniform(1, 2, (joint_count, coordinate_count)).astype(np.float32)
    return np.tile(pose, (1, _PLACEHOLDER_FRAME_COUNT, 1, 1))


def _create_placeholder_record(cfg: Config) -> dict[str, Any]:
    """Return a record of MMAction2's annotation files. Those have 3D data for NTU's layout, and otherwise 2D."""
    layout_name = cfg.model.get("backbone", {}).get("graph_cfg", {}).get("layout")
    if layout_name not in ("nturgb+d", "coco", "openpose"):
        raise InputError(f"The config's ann_file does not exist, and its backbone names no layout. {_ANN_FILE_HINT}")
    joint_count, is_3d = len(get_layout(layout_name).joints), layout_name == "nturgb+d"
    keypoint = _create_placeholder_clip(joint_count, 3 if is_3d else 2)
    scores = {} if is_3d else {"keypoint_score": np.ones(keypoint.shape[:3], np.float32)}
    return {"keypoint": keypoint, "total_frames": _PLACEHOLDER_FRAME_COUNT, "label": 0, **scores}
