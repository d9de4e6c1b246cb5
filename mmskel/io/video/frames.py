"""Video decoding that applies the rotation, mirroring and pixel aspect ratio, and keeps each frame's timestamp."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmskel.errors import InputError
from mmskel.io.video.container import MAX_LOST_FRACTION, REPAIR_HINT, UNPLAYABLE_MESSAGE, ContainerInfo, read_container
from mmskel.io.video.dependencies import import_video_dependency, suppress_native_stderr
from mmskel.limits import MAX_VIDEO_SIDE, validate_integer_range

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".mpg", ".mpeg", ".mts", ".3gp", ".flv", ".ogv")
_MAX_CONSECUTIVE_READ_FAILURES = 100  # This many count as the end of the file.
_SEEK_MARGIN_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Video:
    """A video's metadata, which is available without decoding.

    Args:
        path: The resolved path.
        digest: The SHA-256 of the file.
        size: The display width and height.
        fps: The mean frame rate.
        times: (T,) OpenCV's timestamp of each stored frame, ascending, in seconds since the first.
        container: The displayed frames, the start time and the mirroring.
    """

    path: Path
    digest: str
    size: tuple[int, int]
    fps: float
    times: NDArray
    container: ContainerInfo

    def frames(self, start: float = -math.inf, end: float = math.inf) -> Iterator[tuple[float, NDArray]]:
        """Yield the timestamp and RGB image (height, width, 3) of each frame in [``start``, ``end``) seconds."""
        cv2, seconds = import_video_dependency("cv2"), -math.inf
        mirror = self.container.mirror
        for timestamp, capture in _grab_frames_from(self.path, start, auto_rotate=mirror is None):
            # Some formats omit the timestamps of some frames.
            seconds = timestamp if timestamp > seconds else seconds + 1 / self.fps
            if seconds >= end:
                return
            if seconds >= start and (pixels := capture.retrieve()[1]) is not None:
                pixels = mirror.apply_to_image(pixels) if mirror else pixels
                if pixels.shape[1::-1] != self.size:
                    pixels = cv2.resize(pixels, self.size)
                yield seconds, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)

    def validate_decoded_times(self, decoded_times: NDArray) -> None:
        """Reject the video if over 10% of its displayed frames are far from all ``decoded_times`` (seconds)."""
        times = self.container.display_times
        bounds = np.concatenate([[-math.inf], np.sort(decoded_times), [math.inf]])
        next_indices = np.searchsorted(bounds, times)
        is_lost = np.minimum(bounds[next_indices] - times, times - bounds[next_indices - 1]) > 4 / self.fps
        if is_lost.mean() > MAX_LOST_FRACTION:
            raise InputError(
                f"corrupt video: {is_lost.sum():,} of {len(is_lost):,} frames cannot be decoded. {REPAIR_HINT}"
            )


def is_video(path: Path) -> bool:
    """Return whether ``path`` has a video suffix and is not a directory."""
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def open_video(path: Path) -> Video:
    """Read the metadata of the video at ``path`` without decoding it. It is cached until the file changes."""
    stat = path.stat()
    return _open_video(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=20_000)
def _open_video(path: Path, *file_state: int) -> Video:
    cv2 = import_video_dependency("cv2")
    if re.search("[\ud800-\udfff]", str(path)):  # Surrogates crash OpenCV.
        raise InputError("the path is not UTF-8 text. Rename the file.")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    with (
        suppress_native_stderr(),
        _open_capture(path, cv2.CAP_PROP_FORMAT, -1) as packets,
        _open_capture(path) as capture,
    ):
        times = np.sort([seconds for seconds, _ in _grab_frames(packets)])
        fps = capture.get(cv2.CAP_PROP_FPS)
        size = _get_display_size(capture)
    if not len(times) or not fps > 0 or min(size) < 1:
        raise InputError(UNPLAYABLE_MESSAGE)
    validate_integer_range("the video's longer side in pixels", max(size), 1, MAX_VIDEO_SIDE)
    mean_fps = (len(times) - 1) / span if (span := float(np.ptp(times))) else fps
    return Video(path, digest, size, mean_fps, times, read_container(path))


def _get_display_size(capture: Any) -> tuple[int, int]:
    """OpenCV applies the rotation, but not the pixel aspect ratio."""
    cv2 = import_video_dependency("cv2")
    width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    aspect_numerator, aspect_denominator = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    pixel_aspect = aspect_numerator / aspect_denominator if aspect_numerator > 0 and aspect_denominator > 0 else 1
    is_rotated = capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
    return (round(width), round(height * pixel_aspect)) if is_rotated else (round(width * pixel_aspect), round(height))


@contextmanager
def _open_capture(path: Path, *properties: int, auto_rotate: bool = True) -> Iterator[Any]:
    """Open ``path`` with these ``properties``. OpenCV's ``auto_rotate`` mistakes a reflection for a rotation."""
    cv2 = import_video_dependency("cv2")
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1, *properties])
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, int(auto_rotate))
    try:
        yield capture
    finally:
        capture.release()


def _grab_frames(capture: Any) -> Iterator[tuple[float, Any]]:
    """Advance ``capture`` frame by frame, skipping corrupt frames, and yield each timestamp in seconds with it."""
    timestamp_property = import_video_dependency("cv2").CAP_PROP_POS_MSEC
    while any(capture.grab() for _ in range(_MAX_CONSECUTIVE_READ_FAILURES)):
        yield capture.get(timestamp_property) / 1000, capture


def _grab_frames_from(path: Path, start: float, auto_rotate: bool) -> Iterator[tuple[float, Any]]:
    """Grab frames from before ``start``. Seeking is inexact, so an overshoot is retried with a larger margin."""
    margin = _SEEK_MARGIN_SECONDS
    while True:
        with _open_capture(path, auto_rotate=auto_rotate) as capture:
            if needs_seek := start > margin:
                capture.set(import_video_dependency("cv2").CAP_PROP_POS_MSEC, 1000 * (start - margin))
            frames = _grab_frames(capture)
            first_frame = next(frames, None)
            if not needs_seek or (first_frame and first_frame[0] < start):
                yield from chain([first_frame] if first_frame else [], frames)
                return
        margin *= 4
