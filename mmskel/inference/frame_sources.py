"""Frame-by-frame poses from a camera, a video or a keypoint file."""

import time
from array import array
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel import limits
from mmskel.data.clip import Clip, build_raw_array
from mmskel.data.frame_grid import build_frame_grid
from mmskel.data.timebase import Timebase
from mmskel.errors import InputError
from mmskel.inference.model import Model
from mmskel.io.video.dependencies import import_video_dependency, suppress_native_stderr
from mmskel.io.video.estimator import Estimator, get_estimator, validate_training_estimator
from mmskel.io.video.following import Follower
from mmskel.io.video.frames import Video, is_video, open_video
from mmskel.utils.logging import logger
from mmskel.utils.text import error_context

_DEFAULT_CAMERA_FPS = 30.0  # for a model without a training frame rate

Poses = dict[Any, NDArray]  # each person's joints (V, C), by track id
TimedImage = tuple[float, NDArray]  # the time in seconds, and the RGB pixels


class Stream(NamedTuple):
    """The frames of a source, and the timebase that maps their indices to its frame numbers and seconds."""

    frames: Generator[Poses, None, None]
    timebase: Timebase


def open_stream(model: Model, source: str, fps: float | None = None) -> Stream:
    """Open a source of frames.

    Args:
        model: The model, for its layout, its read options and its training frame rate.
        source: A camera index, a video, or a keypoint file to replay.
        fps: As ``--fps``: the rate of a file that has none, or the rate that a camera is resampled to.
    """
    limits.validate_fps("--fps", fps)
    path, is_camera = Path(source), source.isdecimal() and len(source) < 5 and not Path(source).exists()
    if not is_camera and not (is_video(path) and path.is_file()):
        recording = model.apply_default_fps(model.read_clip(path, limits.MAX_RECORDING_FRAMES), fps)
        return Stream(_replay_recording(recording), recording.timebase)
    with error_context(f"camera {source}" if is_camera else path):
        validate_training_estimator(model.read_options)
        estimator, video = get_estimator(model.read_options), None if is_camera else open_video(path)
    if video:
        times = video.container.display_times + video.container.start_seconds
        timebase = build_frame_grid(np.arange(len(times)), times).timebase.with_default_fps(video.fps)
        for message in timebase.format_warnings(path):
            logger.warning(message)
        return Stream(_play_video(video, estimator, timebase), timebase)
    fps = fps or model.task.get_assumed_fps() or _DEFAULT_CAMERA_FPS
    return Stream(resample_frames(_estimate_poses(estimator, _read_camera(int(source))), fps), Timebase(fps=fps))


def resample_frames(frames: Iterable[tuple[float, Poses]], fps: float) -> Generator[Poses, None, None]:
    """Repeat or skip ``frames``, pairs of seconds and poses, to yield ``fps`` per second at any input rate."""
    output_count = 0
    for seconds, poses in frames:
        while output_count <= seconds * fps + 0.5:
            output_count += 1
            yield poses


def assign_track_rows(frames: Iterable[Poses]) -> Iterator[NDArray | None]:
    """Yield each frame as (M, V, C), or None if it is empty. A track keeps its row for as long as it is present."""
    rows: dict[Any, int] = {}
    for poses in frames:
        rows = {track: row for track, row in rows.items() if track in poses}
        for track in poses:
            rows.setdefault(track, min(set(range(len(poses))) - set(rows.values()), default=0))
        frame = None
        if poses:
            joints = np.stack([poses[track] for track in rows])
            frame = np.zeros((max(rows.values()) + 1, *joints.shape[1:]), np.float32)
            frame[list(rows.values())] = joints
        yield frame


def _replay_recording(recording: Clip) -> Generator[Poses, None, None]:
    for index in range(recording.keypoint.shape[1]):
        frame = recording.slice_frames(slice(index, index + 1))
        tracks = frame.track_names or range(len(frame.keypoint))
        persons = zip(tracks, build_raw_array(frame.keypoint, frame.score)[:, 0], strict=False)
        yield {track: pose for track, pose in persons if np.nan_to_num(pose[:, : frame.keypoint.shape[-1]]).any()}


def _play_video(video: Video, estimator: Estimator, timebase: Timebase) -> Generator[Poses, None, None]:
    """Yield the poses at each index of ``timebase``. At the end, reject a video that has lost too many frames."""
    decoded_times, frame_count = array("d"), 0
    for seconds, poses in _estimate_poses(estimator, video.frames()):
        decoded_times.append(seconds)
        index = timebase.find_index_at_seconds(seconds - decoded_times[0] + video.container.start_seconds) or 0
        yield from ({} for _ in range(frame_count, index))
        yield poses
        frame_count = max(frame_count, index) + 1
    with error_context(video.path):
        video.validate_decoded_times(np.array(decoded_times))


def _estimate_poses(estimator: Estimator, images: Iterable[TimedImage]) -> Iterator[tuple[float, Poses]]:
    tracker = Follower(estimator)
    with suppress_native_stderr(), estimator.start() as detect:
        for seconds, rgb in images:
            yield seconds, tracker.push(detect(rgb, seconds))


def _read_camera(index: int) -> Iterator[TimedImage]:
    cv2 = import_video_dependency("cv2")
    camera = cv2.VideoCapture(index)
    try:
        if not camera.isOpened():
            raise InputError(f"Camera {index} cannot be opened. Indices start at 0; another program may be using it.")
        start = None
        while (pixels := camera.read()[1]) is not None:
            now = time.monotonic()
            start = start or now
            yield now - start, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        raise InputError(f"Camera {index} stopped returning frames. Check that it is still connected.")
    finally:
        camera.release()
