"""Keypoint files, layouts and exported models: all that a deployment needs. Nothing here imports PyTorch."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmskel.errors import InputError

if TYPE_CHECKING:
    from mmskel.inference import LiveRecognizer, LiveTracks, Prediction, load_model

# onnxruntime stores a device id and queues telemetry when it is imported, unless this is set first. It is set here
# because torch.onnx and onnxscript import onnxruntime too. A value that the user has set is kept.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["InputError", "LiveRecognizer", "LiveTracks", "Prediction", "load_model"]


def __getattr__(name: str) -> Any:
    """Import inference on first use, so that ``mmskel --help`` does not import numpy."""
    if name not in __all__:
        raise AttributeError(f"module 'mmskel' has no attribute {name!r}")
    return getattr(import_module(".inference", __name__), name)
