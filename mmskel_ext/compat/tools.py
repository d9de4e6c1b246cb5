"""Workarounds for MMAction2's inferencer, and for the video output of its ``browse_dataset.py``."""

import importlib
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import cv2
from mmaction.apis.inferencers import ActionRecogInferencer
from mmaction.visualization import LocalVisBackend
from mmengine import Config
from mmengine.dataset import Compose, pseudo_collate
from numpy.typing import NDArray

from mmskel.errors import InputError
from mmskel.inference.model import Backend, Model
from mmskel.utils.validation import get_type_name


def install_tool_patches() -> None:
    """Install the patches. They change only the calls that would otherwise fail."""
    _override_for_skeleton_recognizer("_init_pipeline", _build_inference_pipeline)
    _override_for_skeleton_recognizer("_init_collate", lambda *_: pseudo_collate)  # it rejects a dict as collate_fn
    _supply_video_writer()


def _override_for_skeleton_recognizer(method_name: str, override: Callable[[Any, Config], Any]) -> None:
    original = getattr(ActionRecogInferencer, method_name)

    @wraps(original)
    def dispatch_method(inferencer: Any, cfg: Config) -> Any:
        return (override if get_type_name(cfg.model) == "SkeletonRecognizer" else original)(inferencer, cfg)

    setattr(ActionRecogInferencer, method_name, dispatch_method)


def _build_inference_pipeline(inferencer: Any, cfg: Config) -> Compose:
    """MMAction2's version would decode a video for any ``input_format`` but ``dict``, and needs a dataset pipeline."""
    metadata, task = inferencer.model.metadata, inferencer.model.task
    if task.predicts_intervals(None):
        raise InputError("ActionRecogInferencer labels clips, but this model detects events. Use mmskel.load_model.")
    reader = Model(cast(Backend, SimpleNamespace(classes=metadata.classes, layout=metadata.layout, task=task)))
    steps = cfg.test_dataloader.dataset.get("pipeline") or [{"type": "PackSkeleton"}]
    return Compose([partial(_read_record, reader), *steps])


def _read_record(reader: Model, source: Any) -> dict[str, Any]:
    """Convert ``source``, an array or a keypoint file, to an annotation record. A dict is one already."""
    if isinstance(source, dict):
        return dict(source)
    clip = reader.read_clip(source)
    reader.task.validate_clip_length(clip)
    scores = {} if clip.score is None else {"keypoint_score": clip.score}
    return {"keypoint": clip.keypoint, "total_frames": clip.keypoint.shape[1], **scores}


def _supply_video_writer() -> None:
    """Write MP4 files with OpenCV where ``moviepy.editor`` is missing. MoviePy 2 removed that module."""
    original = LocalVisBackend.add_video

    @wraps(original)
    def add_video(
        backend: Any, name: str, frames: NDArray, step: int = 0, fps: int = 4, out_type: str = "img", **kwargs: Any
    ) -> None:
        if out_type == "video" and not _has_moviepy_editor():
            _write_video(Path(backend._save_dir, name).with_suffix(".mp4"), frames, fps)
        else:
            original(backend, name, frames, step, fps, out_type, **kwargs)

    LocalVisBackend.add_video = add_video


def _has_moviepy_editor() -> bool:
    try:
        importlib.import_module("moviepy.editor")
    except ImportError:
        return False
    return True


def _write_video(path: Path, frames: NDArray, fps: int) -> None:
    """``frames`` is (T, H, W, 3), in BGR order."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, frames.shape[2:0:-1])
    if not writer.isOpened():
        raise InputError(f"OpenCV cannot write {path}. Choose a writable output directory.")
    for frame in frames:
        writer.write(frame)
    writer.release()
