"""The model metadata schema, which checkpoints, exported files and the ONNX backend share. It needs no PyTorch."""

from mmskel.data.metadata.calibration import PosePrototypes
from mmskel.data.metadata.cleaning import LEGACY_CLEANING, NO_CLEANING, CleaningConfig
from mmskel.data.metadata.events import EventSettings
from mmskel.data.metadata.model import ModelMetadata
from mmskel.data.metadata.preprocessing import AugmentConfig, PreprocessConfig

__all__ = [
    "LEGACY_CLEANING",
    "NO_CLEANING",
    "AugmentConfig",
    "CleaningConfig",
    "EventSettings",
    "ModelMetadata",
    "PosePrototypes",
    "PreprocessConfig",
]
