"""Translating the config options of MMAction2 and MMEngine so that they take effect here, or rejecting them.

Each function returns new options and leaves its arguments unchanged. docs/reference/mmaction2.md lists all options.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.dataset import InfiniteSampler
from mmengine.hooks import EarlyStoppingHook, Hook
from mmengine.runner import IterBasedTrainLoop
from torch import nn

from mmskel.errors import InputError
from mmskel.utils.validation import get_type_name
from mmskel_ext.compat.data import get_unsliced_length

Options = dict[str, Any]

# The runner's options that rewrite a model, and why each breaks the models of this package.
MODEL_REWRITE_OPTIONS = {
    "activation_checkpointing": "the layers that take the raw input would get no gradient",
    "efficient_conv_bn_eval": "the network cannot be traced",
}


def get_unscoped_type(options: Mapping[str, Any]) -> str:
    """Return the ``type`` in ``options`` without its scope. A config may name MMEngine's classes in any scope."""
    return get_type_name(options).rpartition(".")[2]


def list_schedulers(param_scheduler: Options | Sequence[Options] | None) -> list[Options]:
    """Return the value of a config's ``param_scheduler`` as a list."""
    if not param_scheduler:
        return []
    return [param_scheduler] if isinstance(param_scheduler, dict) else list(param_scheduler)


def translate_default_hooks(hooks: Options | None) -> Options:
    """Return ``hooks`` with a seed hook, and with a checkpoint hook that keeps its options and writes ``final.pth``."""
    hooks = {
        "seed": {"type": "EpochSeedHook"},
        "checkpoint": {"type": "CheckpointHook", "interval": 1},
        **(hooks or {}),
    }
    checkpoint = hooks["checkpoint"] or {}
    if get_unscoped_type(checkpoint) == "CheckpointHook":
        hooks["checkpoint"] = {"interval": -1, "max_keep_ckpts": -1, **checkpoint, "type": "SafeCheckpointHook"}
    elif get_unscoped_type(checkpoint) != "SafeCheckpointHook":  # no hook, or a custom one
        hooks["final"] = {"type": "SafeCheckpointHook", "interval": -1, "save_last": False}
    return hooks


def translate_collate_fn(loader: Options) -> Options:
    """Return ``loader`` with ``skeleton_collate``, which extends the default to ``BatchedPoseDataset``'s batches."""
    collate = loader.get("collate_fn", {"type": "pseudo_collate"})
    name = get_unscoped_type(collate if isinstance(collate, dict) else {"type": collate})
    if name in ("pseudo_collate", "skeleton_collate"):
        return {**loader, "collate_fn": {"type": "skeleton_collate"}}
    if _has_batched_dataset(loader):
        raise InputError(f"BatchedPoseDataset collates its own batches. Remove collate_fn={name}, or use PoseDataset.")
    return loader


def translate_dataset_device(loader: Options, device: torch.device) -> Options:
    """Return ``loader`` with a ``BatchedPoseDataset`` that stores its clips on a GPU only if ``device`` is one.

    ``pin_memory`` is disabled, since GPU tensors cannot be pinned. Other batches are always pinned for the copy.
    """
    if not _has_batched_dataset(loader):
        return loader
    dataset = loader["dataset"]
    if dataset.get("device", "auto") == "auto" and device.type != "cuda":
        dataset = {**dataset, "device": None}
    return {**loader, "dataset": dataset, "pin_memory": False}


def _has_batched_dataset(loader: Options) -> bool:
    dataset = loader.get("dataset")
    return isinstance(dataset, dict) and get_unscoped_type(dataset) == "BatchedPoseDataset"


def translate_amp_wrapper(wrapper: Options, device: torch.device, has_bfloat16: bool) -> Options:
    """Return ``wrapper`` with ``AmpOptimWrapper`` as bfloat16, or as float16 with loss scaling on a GPU without it.

    Any other ``dtype`` or ``loss_scale`` is left to MMEngine's wrapper, which needs a GPU.

    Args:
        wrapper: The ``optim_wrapper`` options.
        device: The model's device.
        has_bfloat16: Whether that device computes in bfloat16.
    """
    if get_unscoped_type(wrapper) != "AmpOptimWrapper":
        return wrapper
    other_options = dict(wrapper)
    dtype, loss_scale = other_options.pop("dtype", None), other_options.pop("loss_scale", "dynamic")
    if dtype is None and device.type == "cuda" and not has_bfloat16:
        return {**wrapper, "dtype": "float16"}
    if dtype in (None, "bfloat16", torch.bfloat16) and loss_scale == "dynamic":
        return {**other_options, "type": "BFloat16OptimWrapper", "emulate": dtype is not None}
    if device.type != "cuda":
        option = f"dtype={dtype}" if loss_scale == "dynamic" else f"loss_scale={loss_scale}"
        raise InputError(f"AmpOptimWrapper's {option} needs a GPU. Remove it to train in bfloat16 on a CPU.")
    return wrapper


def translate_norm_decay(wrapper: Options, norm_parameters: Sequence[str]) -> Options:
    """Return ``wrapper`` with ``norm_decay_mult`` extended to layers that MMEngine does not recognize by their class.

    Args:
        wrapper: The ``optim_wrapper`` options.
        norm_parameters: The names of those layers' scale and shift parameters.
    """
    paramwise = wrapper.get("paramwise_cfg") or {}
    if paramwise.get("norm_decay_mult") is None:
        return wrapper
    custom_keys = paramwise.get("custom_keys", {})
    norm_keys = {
        name: {"decay_mult": paramwise["norm_decay_mult"]}
        for name in norm_parameters
        if not any(key in name for key in custom_keys)
    }
    return {**wrapper, "paramwise_cfg": {**paramwise, "custom_keys": {**custom_keys, **norm_keys}}}


def translate_model_wrapper(
    wrapper: Options | None, device: torch.device, find_unused_parameters: bool, sync_bn: str | None
) -> Options:
    """Return the ``model_wrapper_cfg`` for distributed training. MMEngine's default names a GPU even on a CPU.

    Args:
        wrapper: The config's ``model_wrapper_cfg``.
        device: The device of this process.
        find_unused_parameters: The config's value, which applies without ``wrapper``.
        sync_bn: The config's value, which needs GPUs.
    """
    defaults = {"broadcast_buffers": False, "find_unused_parameters": find_unused_parameters}
    options = {"type": "MMDistributedDataParallel", **(wrapper or defaults)}
    if (wrapper_type := get_unscoped_type(options)) != "MMDistributedDataParallel":
        raise InputError(f"model_wrapper_cfg.type is {wrapper_type}, but only MMDistributedDataParallel is supported.")
    if device.type != "cpu":
        return options
    if sync_bn:
        raise InputError(f"sync_bn={sync_bn} needs GPUs, since PyTorch has no SyncBN for CPUs. Remove it.")
    return {**options, "device_ids": None}


def validate_model_rewrites(model: nn.Module, enabled_options: Sequence[str]) -> None:
    """Raise ``InputError`` for ``enabled_options`` of ``MODEL_REWRITE_OPTIONS`` if ``model`` has any of our layers."""
    if enabled_options and any(type(layer).__module__.startswith("mmskel_ext.") for layer in model.modules()):
        raise InputError(f"Remove {enabled_options[0]} for this model: {MODEL_REWRITE_OPTIONS[enabled_options[0]]}.")


def validate_train_loop(loop: Any, hooks: Sequence[Hook], schedulers: Sequence[Options], has_validation: bool) -> None:
    """Raise ``InputError`` for options that a training loop would ignore, or with which it would never finish.

    Args:
        loop: The built loop.
        hooks: The runner's hooks.
        schedulers: The options of each parameter scheduler.
        has_validation: Whether the run has a validation loop.
    """
    loader = loop.dataloader
    if not has_validation and any(isinstance(hook, EarlyStoppingHook) for hook in hooks):
        raise InputError("EarlyStoppingHook needs validation, which is disabled for this run. Remove the hook.")
    if len(loader) == 0:
        raise InputError(
            f"train_dataloader yields no batch from its {len(loader.dataset)} clips. Lower its batch_size, or remove "
            "drop_last."
        )
    if len(loader.dataset) > (clip_count := get_unsliced_length(loader.dataset)):
        raise InputError(
            f"train_dataloader.num_batch_per_epoch needs {len(loader.dataset)} clips, but the dataset has "
            f"{clip_count}. Lower it."
        )
    if not isinstance(loop, IterBasedTrainLoop):
        if isinstance(getattr(loader.batch_sampler, "sampler", None), InfiniteSampler):
            raise InputError("With InfiniteSampler an epoch never ends. Use DefaultSampler, or IterBasedTrainLoop.")
        return
    for scheduler in schedulers:
        if scheduler.get("by_epoch", True) and not (scheduler.get("convert_to_iter_based") and "end" in scheduler):
            raise InputError(
                f"param_scheduler's {get_unscoped_type(scheduler)} counts epochs, but IterBasedTrainLoop has none. "
                "Set by_epoch=False, and specify its durations in iterations."
            )
