"""The choices that the default configs leave to the training data: initial weights, frames and the classifier mix."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from mmengine import ConfigDict
from msgspec.structs import replace

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.utils.validation import get_type_name
from mmskel_ext.checkpoints.body_skeleton import get_body_options, match_body_joints
from mmskel_ext.config.measurements import measure_split
from mmskel_ext.models.heads.statistics import supports_statistics
from mmskel_ext.ops.batching import pad_clips
from mmskel_ext.ops.clip_statistics import compute_clip_statistics, count_statistics, fit_ridge
from mmskel_ext.ops.preprocess import Preprocessor

MAX_STATISTICS_CLIPS = 4096  # with more, the network needs no help
_MAX_STATISTICS_VALUES, _MAX_STATISTICS_WEIGHTS = 1 << 27, 1 << 22  # of all clips in the fit; of the classifier
# The classifier's share of the logits. Beside a network without body weights, it falls with a typical class's clips.
_CLIPS_PER_CLASS, _STATISTICS_WEIGHTS, _WEIGHT_BESIDE_BODY = (1, 3, 10), (0.8, 0.7, 0.5), 0.35

_COARSE_FRAMES, _FINE_FRAMES = 16, 64
_COARSE_WARP, _FINE_WARP = 0.9, 0.2
_MAX_PROBE_CLIPS, _PROBE_BATCH_SIZE = 256, 16
_MIN_Z_SCORE = 2.5  # of McNemar's test

# The options that leave the shipped weights applicable, and the values that the others must have.
_FREE_BACKBONE_OPTIONS = {"type", "dropout", "engine"}
_BODY_PREPROCESSING = {"cues": True, "scale": "body", "bone_points": 0, "facing": None, "grid": None}


def resolve_pretrained(pretrained: Any, model: ConfigDict, layout: Layout, has_checkpoint: bool) -> str | None:
    """Return 'body' or None, and give ``model`` the input that the body weights expect.

    Args:
        pretrained: The config's option.
        model: The model's config, which is modified.
        layout: The layout of the data.
        has_checkpoint: Whether the config names other initial weights.
    """
    if pretrained not in ("auto", "body", None):
        raise InputError(f"pretrained must be 'auto', 'body' or None, got {pretrained!r}. For a file, use --finetune.")
    options, indices = model.data_preprocessor, match_body_joints(layout)
    if pretrained == "auto":
        defaults = PreprocessConfig()
        is_applicable = (
            not has_checkpoint
            and get_type_name(model.backbone) == "TaCNN"
            and model.backbone.keys() <= _FREE_BACKBONE_OPTIONS
            and all(options.get(key, getattr(defaults, key)) == value for key, value in _BODY_PREPROCESSING.items())
            and not {"center_joint", "body_axes", "core_bones"} & options.keys()
        )
        pretrained = "body" if indices and is_applicable else None
    if pretrained and indices:
        options.update(get_body_options(layout, indices) | options)
    return pretrained


def resolve_statistics_options(model: ConfigDict, layout: Layout, annotations: Annotations, split: str | None) -> None:
    """Replace ``auto`` in the options ``statistics_weight``, ``clip_len`` and ``warp`` of the config ``model``."""
    options = model.data_preprocessor
    if chooses_frames := options.get("clip_len") == "auto":
        options.clip_len = _COARSE_FRAMES
    if model.get("statistics_weight") == "auto" or (chooses_frames and model.get("statistics_weight")):
        settings = PreprocessConfig.from_dict(
            {k: v for k, v in options.items() if k in PreprocessConfig.__struct_fields__}
        )
        settings = replace(settings, stream="joint", num_clips=1)  # all streams of a model get the same choices
        weight = measure_split(choose_statistics_weight, annotations, split, layout, settings)
        if model.statistics_weight == "auto":
            model.statistics_weight = weight
        if chooses_frames and weight:
            options.clip_len = measure_split(choose_clip_len, annotations, split, layout, settings)
    if options.get("augment", {}).get("warp") == "auto":  # a strong warp hides the frequencies that many frames show
        options.augment.warp = _FINE_WARP if (options.get("clip_len") or 0) >= _FINE_FRAMES else _COARSE_WARP


def choose_statistics_weight(clips: list[Clip], layout: Layout, settings: PreprocessConfig) -> float | None:
    """Return the statistics classifier's share of the logits for the training ``clips``, or None to leave it out."""
    preprocessor = Preprocessor(layout, settings, AugmentConfig())
    class_sizes = list(Counter(clip.label for clip in clips).values())
    width = count_statistics(preprocessor.num_points, preprocessor.num_channels, settings.max_persons)
    if (
        not supports_statistics(settings)
        or len(clips) > MAX_STATISTICS_CLIPS
        or width * len(clips) > _MAX_STATISTICS_VALUES
        or width * len(class_sizes) > _MAX_STATISTICS_WEIGHTS
    ):
        return None
    if settings.core_bones:
        return _WEIGHT_BESIDE_BODY
    return round(float(np.interp(np.median(class_sizes), _CLIPS_PER_CLASS, _STATISTICS_WEIGHTS)), 2)


def choose_clip_len(clips: list[Clip], layout: Layout, settings: PreprocessConfig) -> int:
    """Return ``_FINE_FRAMES`` if the statistics classifier makes significantly fewer errors with them.

    Few frames alias a fast, periodic motion. The errors are those of leave-one-out validation on training ``clips``.
    """
    by_class = sorted((clip for clip in clips if not clip.is_empty), key=lambda clip: clip.label)
    clips = by_class[:: len(by_class) // _MAX_PROBE_CLIPS + 1]
    if not clips or np.median([clip.keypoint.shape[1] for clip in clips]) < 2 * _COARSE_FRAMES:
        return _COARSE_FRAMES
    preprocessors = [
        Preprocessor(layout, replace(settings, clip_len=frame_count), AugmentConfig())
        for frame_count in (_COARSE_FRAMES, _FINE_FRAMES)
    ]
    arrays = sorted(
        ((preprocessors[0].cleaner.clean_clip(clip), clip.label) for clip in clips), key=lambda x: x[0].size
    )
    labels = torch.tensor([label for _, label in arrays]).unique(return_inverse=True)[1]
    coarse, fine = (_find_correct_clips(preprocessor, [x for x, _ in arrays], labels) for preprocessor in preprocessors)
    gains, losses = int((fine & ~coarse).sum()), int((coarse & ~fine).sum())
    return _FINE_FRAMES if gains - losses > _MIN_Z_SCORE * (gains + losses) ** 0.5 else _COARSE_FRAMES


def _find_correct_clips(preprocessor: Preprocessor, arrays: list[np.ndarray], labels: torch.Tensor) -> torch.Tensor:
    statistics = []
    for start in range(0, len(arrays), _PROBE_BATCH_SIZE):
        clips = preprocessor.sample_frames(pad_clips(arrays[start : start + _PROBE_BATCH_SIZE]), is_cleaned=True)
        data, has_several_persons = preprocessor.build_dense_input(clips), preprocessor.settings.max_persons > 1
        statistics.append(compute_clip_statistics(data, clips.get_person_mask(), has_several_persons))
    _, held_out_scores = fit_ridge(
        torch.cat(statistics), torch.nn.functional.one_hot(labels).float(), is_weighted=False
    )
    return held_out_scores.argmax(1) == labels
