"""Selecting the device on which a model runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.device import get_device
from torch import nn

from mmskel.errors import InputError
from mmskel.utils.logging import logger
from mmskel.utils.text import escape_control_characters
from mmskel_ext.compat.runner import get_default_device
from mmskel_ext.ops.sparse import SparseConv, validate_sparse_device

DeviceName = str | torch.device | None


def choose_device(name: DeviceName = None, launcher: str = "none") -> torch.device:
    """Validate a device name, and return the device.

    Args:
        name: None and 'auto' select MMEngine's default, except that a Mac's GPU must be named. 'cuda' without an index
            is the current GPU of this process.
        launcher: MMEngine's launcher. Any but 'none' assigns the GPUs itself.
    """
    if name in (None, "auto"):
        return get_default_device()
    normalized_name = str(name).strip().lower()
    available_names = list_available_devices()
    if normalized_name not in available_names:
        reason = _explain_missing_cuda() if normalized_name.startswith("cuda") and not torch.cuda.is_available() else ""
        raise InputError(
            f"There is no device '{escape_control_characters(name)}' on this machine. {reason}"
            f"Choose from auto, {', '.join(available_names)}."
        )
    device = torch.device(normalized_name)
    if launcher != "none" and device.index is not None:
        raise InputError(f"Under a launcher each process gets its own GPU. Pass --device cuda, not {device}.")
    return device


def _explain_missing_cuda() -> str:
    if torch.version.cuda is None and torch.version.hip is None:
        return f"PyTorch {torch.__version__} was built without CUDA: to use a GPU, install a CUDA build. "
    return "PyTorch finds no GPU: check its driver, and CUDA_VISIBLE_DEVICES. "


def list_available_devices() -> list[str]:
    """Return the names that ``choose_device`` accepts on this machine."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    return list(dict.fromkeys(["cpu", get_device(), *gpus]))


def describe_device(device: torch.device) -> str:
    """Return the display name of ``device``, such as 'cpu' or 'cuda:1 (Tesla T4)'."""
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def log_device(device: torch.device) -> None:
    """Log that ``device`` is used."""
    logger.info("Running on %s.", describe_device(device))


def move_to_device[Model: nn.Module](model: Model, device: torch.device) -> Model:
    """Move ``model`` to ``device``, or raise ``InputError`` if that device cannot run it."""
    if any(isinstance(layer, SparseConv) for layer in model.modules()):
        validate_sparse_device(device)
    return model.to(device)


@contextmanager
def disable_tf32_convolutions() -> Iterator[None]:
    """Disable TF32 in cuDNN's convolutions, whose precision is too low to match an exported file.

    The older ``allow_tf32`` flag is not used, since reading it raises once an application has set ``fp32_precision``.
    """
    settings = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    previous_precision, settings.fp32_precision = settings.fp32_precision, "ieee"
    try:
        yield
    finally:
        settings.fp32_precision = previous_precision
