"""Pretraining: read unlabeled data, train a backbone on it, and write a checkpoint for ``train --finetune``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import MODELS
from mmengine import Config
from mmengine.registry import DefaultScope
from tqdm import tqdm

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations
from mmskel.limits import MAX_CLIP_FRAMES, validate_integer_range
from mmskel.prepare.unlabeled import read_unlabeled_directory
from mmskel.utils.locks import lock_directory
from mmskel.utils.logging import logger
from mmskel_ext.checkpoints.body_weights import load_body_weights
from mmskel_ext.checkpoints.files import FINAL_CHECKPOINT_FILE, Checkpoint, write_checkpoint
from mmskel_ext.checkpoints.training_data import TRAINING_DATA_KEY, TrainingData
from mmskel_ext.compat.logs import suppress_mmengine_info
from mmskel_ext.config.loading import config_error_context, load_config, uses_skeleton_recognizer
from mmskel_ext.config.overrides import merge_options, override_seed
from mmskel_ext.config.resolve import resolve_model
from mmskel_ext.config.training_length import validate_effort
from mmskel_ext.engine.devices import choose_device, log_device, move_to_device
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.batching import pad_clips
from mmskel_ext.pretraining.contrastive import PAIR_COUNT, iter_training_steps
from mmskel_ext.pretraining.windows import WindowSource

_MAX_STEPS, _MIN_STEPS = 1200, 50
_PASSES = 40  # over the windows that the data holds
_MIN_WINDOW_COUNT = 8
_UNLABELED_OPTIONS = {"model.classes": None, "model.cls_head.num_classes": 1, "model.statistics_weight": None}


def pretrain(
    data: str | Path,
    work_dir: str | Path = "work_dirs/pretrained",
    *,
    config: str | Path | Config = "tacnn",
    layout: str | Path | None = None,
    split: str | None = None,
    window: Sequence[int] | None = None,
    effort: float = 1.0,
    seed: int | None = None,
    from_scratch: bool = False,
    cfg_options: dict[str, Any] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    **read_options: Any,
) -> Path:
    """Train a backbone without labels, as ``mmskel pretrain`` does, and return the checkpoint's path.

    Args:
        data: A directory of clips or recordings, or an annotation file.
        work_dir: The directory for ``final.pth``.
        config: The config with the backbone, the preprocessing and the augmentation.
        layout: A shipped layout's name or a JSON file, unless the data names its joints.
        split: The split of an annotation file. By default 'train', or the whole file if it has no splits.
        window: The minimum and maximum frames of one action; by default 1.5 and 4 seconds.
        effort: A factor for the number of steps.
        seed: The random seed; by default the config's, or else 0.
        from_scratch: Do not start from the shipped body weights.
        cfg_options: Values by dotted key, as for ``--cfg-options``.
        device: The device name, as for ``--device``.
        overwrite: Replace the checkpoint of an earlier pretraining.
        **read_options: ``axes``, ``channels``, ``columns``, ``joint_order`` and ``pose_model``, for a directory.
    """
    path, torch_device = Path(work_dir) / FINAL_CHECKPOINT_FILE, choose_device(device)
    effort = validate_effort(effort)
    for minimum, frame_count in zip((2, *(window or ())), window or (), strict=False):
        validate_integer_range("A frame count of --window MIN MAX", frame_count, minimum, MAX_CLIP_FRAMES)
    cfg = override_seed(merge_options(load_config(config), cfg_options or {}), seed)
    if not uses_skeleton_recognizer(cfg):
        raise InputError(f"Pretraining needs a config with SkeletonRecognizer, such as tacnn, but got {config}.")
    _validate_work_dir(path, overwrite)
    with lock_directory(path.parent):
        annotations = _load_data(Path(data), layout, split, path, read_options)
        if layout and not annotations.layout:
            cfg = merge_options(cfg, {"model.data_preprocessor.layout": str(layout)})
        torch.manual_seed(cfg.randomness.seed)
        model = _build_model(merge_options(cfg, {"pretrained": None} if from_scratch else {}), annotations)
        source = WindowSource(annotations.clips, model.data_preprocessor.preprocessor.cleaner, window)
        log_device(torch_device)
        _train_backbone(move_to_device(model, torch_device), source, effort, cfg.randomness.seed)
        meta = {"is_pretrained": True, TRAINING_DATA_KEY: TrainingData.from_clips(annotations.clips).to_dict()}
        write_checkpoint(path, {"meta": meta, "state_dict": model.state_dict()})
    return path


def _validate_work_dir(path: Path, overwrite: bool) -> None:
    if any(path.parent.glob("*/*.pth")) or (path.exists() and not Checkpoint.read(path).is_pretrained):
        raise InputError(f"{path.parent} contains a trained model. Use another --work-dir.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Use another --work-dir, or replace it with --overwrite.")


def _load_data(
    path: Path, layout: str | Path | None, split: str | None, output: Path, read_options: dict[str, Any]
) -> Annotations:
    """Return the nonempty clips or recordings to train on."""
    if path.is_dir():
        if split:
            raise InputError(f"--split is for an annotation file, but {path} is a directory. Remove it.")
        return read_unlabeled_directory(path, layout, output, **read_options)
    annotations = load_annotations(path)
    indices = annotations.get_split_indices(split or ("train" if annotations.splits else None))
    if clips := [annotations.clips[index] for index in indices if not annotations.clips[index].is_empty]:
        return Annotations(path, clips, {}, annotations.layout)
    raise InputError(f"{path}: all {len(indices)} clips are empty. Run `mmskel check` on it.")


def _build_model(cfg: Config, annotations: Annotations) -> SkeletonRecognizer:
    """Resolve the config's ``auto`` values on the start of each clip, and initialize its model."""
    starts = (clip.slice_frames(slice(MAX_CLIP_FRAMES)) for clip in annotations.clips)
    clips = [Clip(clip.name, clip.keypoint, clip.score, label=0) for clip in starts]
    cfg = resolve_model(merge_options(cfg, _UNLABELED_OPTIONS), replace(annotations, clips=clips), None)
    with config_error_context("model"), DefaultScope.overwrite_default_scope("mmaction"):
        model = MODELS.build(cfg.model)
    with suppress_mmengine_info():
        model.init_weights()
    if cfg.get("pretrained"):
        preprocessor = model.data_preprocessor.preprocessor
        inputs = (preprocessor(pad_clips([clip.keypoint]).float())[0] for clip in clips[:: len(clips) // 100 + 1])
        load_body_weights(model, inputs)
    return model


def _train_backbone(model: SkeletonRecognizer, source: WindowSource, effort: float, seed: int) -> None:
    if source.window_count < _MIN_WINDOW_COUNT:
        raise InputError(
            f"The data holds only {source.window_count} windows of one action each, and pretraining needs "
            f"{_MIN_WINDOW_COUNT} or more. Add data, or set a shorter --window."
        )
    pair_count = min(PAIR_COUNT, source.window_count)
    step_count = max(1, round(effort * min(max(_PASSES * source.window_count / pair_count, _MIN_STEPS), _MAX_STEPS)))
    logger.info("Pretraining on %d files for %d steps.", len(source.clips), step_count)
    steps = iter_training_steps(model, lambda rng: 2 * source.draw_windows(rng, pair_count), step_count, seed)
    losses = torch.stack(list(tqdm(steps, "Pretraining", step_count, leave=False, disable=None))).cpu()
    if not losses.isfinite().all():
        raise InputError("The loss became NaN or infinite, so nothing was written. Run `mmskel check` on the data.")
    span = max(1, step_count // 20)
    logger.info("The contrastive loss went from %.2f to %.2f.", losses[:span].mean(), losses[-span:].mean())
