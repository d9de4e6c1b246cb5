"""Per-frame pose estimation with MediaPipe's pose and hand landmarkers, on frames from a file or a camera."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.errors import InputError
from mmskel.io.options import ReadOptions
from mmskel.io.video.dependencies import import_video_dependency
from mmskel.io.video.weights import load_weights
from mmskel.layouts import Layout, get_layout
from mmskel.utils.text import escape_control_characters

MAX_DETECTIONS = 4  # The maximum number of persons or hands in a frame.

# Layouts store ``Estimator.name`` and the landmark cache key hashes it. It is an identifier: do not reword it.
_STORED_NAME_PREFIX = "MediaPipe"
_STORED_NAME_FORMAT = _STORED_NAME_PREFIX + " {part} with weights {digest:.12}"

DetectFunction = Callable[[NDArray, float], NDArray]


class LandmarkerSpec(NamedTuple):
    """One of MediaPipe's landmarkers, and the tracking thresholds that suit it.

    Args:
        part: 'pose' or 'hand', from which MediaPipe's class and attribute names are derived.
        weights_url_path: The path of Google's weights below ``weights.BASE_URL``.
        max_track_distance: The tracker's gate, in body or hand sizes. Motion blur often hides a hand for some frames.
        duplicate_distance: Detections whose centers are closer than this, in the same unit, are duplicates.
    """

    part: str
    weights_url_path: str
    max_track_distance: float
    duplicate_distance: float

    @property
    def layout(self) -> Layout:
        """The layout of the landmarker's output."""
        return get_layout(f"mediapipe_{self.part}")


_LANDMARKERS = (
    LandmarkerSpec("pose", "pose_landmarker/pose_landmarker_full/float16/1/pose_landmarker_full.task", 0.5, 0.15),
    LandmarkerSpec("hand", "hand_landmarker/hand_landmarker/float16/1/hand_landmarker.task", 3, 0.2),
)


def find_landmarker_spec(layout: Layout) -> LandmarkerSpec | None:
    """Return the landmarker whose joint names include all those of ``layout``, or None."""
    return next((spec for spec in _LANDMARKERS if set(layout.joints) <= set(spec.layout.joints)), None)


class Estimator:
    """Estimates the joints of a layout in RGB images.

    Args:
        layout: ``mediapipe_pose``, ``mediapipe_hand``, or a layout whose joints are a subset of either's.
        pose_model: MediaPipe's ``.task`` file. By default Google's is downloaded.
    """

    def __init__(self, layout: Layout, pose_model: Path | None = None) -> None:
        self.spec = _get_landmarker_spec(layout)
        import_video_dependency("cv2")  # Fail before any download.
        self.weights = load_weights(pose_model, self.spec.weights_url_path)
        self.name = _STORED_NAME_FORMAT.format(part=self.spec.part, digest=hashlib.sha256(self.weights).hexdigest())
        native_layout = self.spec.layout
        self._joint_indices = [native_layout.joints.index(joint) for joint in layout.joints]
        self._native_channels = str(native_layout.channels)
        requested_channels = layout.channels or self._native_channels
        self.channels = "".join(channel for channel in self._native_channels if channel in requested_channels)

    @contextmanager
    def start(self) -> Iterator[DetectFunction]:
        """Open a landmarker for one stream of frames.

        Yields:
            ``detect(rgb, seconds)``, which returns all landmarks (M, V, C) with the persons in arbitrary order.
            x, y and z are in pixels, so that a pose does not depend on the image's aspect ratio.
        """
        mediapipe, part = import_video_dependency("mediapipe"), self.spec.part
        vision, class_name = mediapipe.tasks.vision, f"{part.title()}Landmarker"
        options = getattr(vision, f"{class_name}Options")(
            mediapipe.tasks.BaseOptions(model_asset_buffer=self.weights),
            vision.RunningMode.VIDEO,
            **{f"num_{part}s": MAX_DETECTIONS},
        )
        try:
            landmarker = getattr(vision, class_name).create_from_options(options)
        except (RuntimeError, ValueError, FileNotFoundError):
            raise InputError(
                f"MediaPipe cannot load these weights as a {part} landmarker. "
                f"Pass --pose-model with a file such as {Path(self.spec.weights_url_path).name}."
            ) from None
        joint_count, timestamp_ms = len(self.spec.layout.joints), -1

        def detect(rgb: NDArray, seconds: float) -> NDArray:
            nonlocal timestamp_ms
            timestamp_ms = max(timestamp_ms + 1, round(1000 * seconds))  # MediaPipe requires increasing timestamps.
            result = landmarker.detect_for_video(mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb), timestamp_ms)
            height, width, _ = rgb.shape
            values = [
                (landmark.x * width, landmark.y * height, landmark.z * width, landmark.visibility or 0)
                for person in getattr(result, f"{part}_landmarks")
                for landmark in person
            ]
            return np.array(values, np.float32).reshape(-1, joint_count, 4)[..., : len(self._native_channels)]

        with landmarker:
            yield detect

    def select_joints(self, landmarks: NDArray) -> NDArray:
        """Select the layout's joints and ``channels`` from the ``landmarks`` (M, V, C) that ``detect`` returned."""
        channel_indices = [self._native_channels.index(channel) for channel in self.channels]
        return landmarks[:, self._joint_indices][..., channel_indices]


def get_estimator(options: ReadOptions) -> Estimator:
    """Return a cached estimator for ``options``. Its weights are reloaded when their file changes."""
    path = None if options.pose_model is None else Path(options.pose_model)
    return _create_estimator(options.layout, path, path.stat().st_ctime_ns if path and path.is_file() else None)


@lru_cache(maxsize=4)
def _create_estimator(layout: Layout, pose_model: Path | None, ctime_ns: int | None) -> Estimator:
    """``ctime_ns`` only invalidates the cache."""
    return Estimator(layout, pose_model)


def validate_training_estimator(options: ReadOptions) -> None:
    """Reject video input if the model was trained on another estimator's keypoints, whose position and scale differ.

    For MediaPipe's own joints, a mismatch is only a warning if the user has set ``options.pose_model``.
    """
    layout, spec = options.layout, _get_landmarker_spec(options.layout)
    if layout.estimator is None:
        cause = "This model was trained on keypoint files, not on keypoints that mmskel extracted from videos"
    elif layout.estimator != (name := get_estimator(options).name):
        cause = (
            f"This model was trained on keypoints from {escape_control_characters(layout.estimator)}, "
            f"but videos would use {name}"
        )
    else:
        return
    if layout.joints != spec.layout.joints and not (layout.estimator or "").startswith(_STORED_NAME_PREFIX):
        raise InputError(f"{cause}. Pass keypoint files from the training data's estimator, or train on the videos.")
    if options.pose_model is None:
        raise InputError(f"{cause}. Train on the videos, or pass the training data's weights with --pose-model.")
    _warn_once(f"Warning: {cause}. Its predictions for videos may be wrong; train on the videos to avoid this.")


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("mmskel").warning(message)


def _get_landmarker_spec(layout: Layout) -> LandmarkerSpec:
    if (spec := find_landmarker_spec(layout)) is None:
        raise InputError(
            f"MediaPipe cannot estimate the joints of layout '{escape_control_characters(layout.name)}' from a video. "
            "Use the layout mediapipe_pose or mediapipe_hand, or a model that was trained on one of them."
        )
    return spec
