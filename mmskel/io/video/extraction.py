"""Cached, parallel landmark extraction from videos.

A video is split into chunks of about 300 frames. Each chunk is one job and one cache file, so a single long video uses
all CPUs, an interrupted command loses only the chunks in progress, and the result is independent of the worker count.
"""

import hashlib
import math
import threading
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.shape_validation import validate_clip_shape
from mmskel.errors import InputError
from mmskel.io.options import ReadOptions
from mmskel.io.video.dependencies import import_video_dependency, suppress_native_stderr
from mmskel.io.video.estimator import MAX_DETECTIONS, Estimator, get_estimator
from mmskel.io.video.frames import Video, is_video, open_video
from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.cache import get_cache_path
from mmskel.utils.system import get_cpu_count

CHUNK_FRAMES = 300
_CACHE_VERSION = 1  # Increment it when the same video, weights and settings would give different landmarks.


class Chunk(NamedTuple):
    """The frames of ``video`` in [``start``, ``end``) seconds, and the name of their cache file."""

    video: Video
    start: float
    end: float
    frame_count: int
    cache_name: str


class Landmarks(NamedTuple):
    """The detections in T frames. The field names are the keys of the cache files.

    Args:
        times: (T,) timestamps in seconds.
        counts: (T,) the number of persons in each frame.
        poses: (sum of ``counts``, V, C), in frame order.
    """

    times: NDArray
    counts: NDArray
    poses: NDArray


def prefetch_landmarks(paths: Iterable[Path], options: ReadOptions, workers: int | None = None) -> None:
    """Fill the landmark cache. An invalid video is skipped here, and reported when it is read.

    Args:
        paths: Files of any type. Only the videos are processed.
        options: The layout, weights and frame limit.
        workers: The number of threads, by default the CPU count.
    """
    if videos := [path for path in paths if is_video(path)]:
        estimator, chunks = get_estimator(options), {}
        for path in videos:
            with suppress(InputError, OSError):
                chunks.update({chunk.cache_name: chunk for chunk in _split_video(path, estimator, options.max_frames)})
        uncached = [chunk for chunk in chunks.values() if _load_chunk(chunk) is None]
        for _ in _extract_chunks(uncached, estimator, workers):
            pass


def extract_landmarks(path: Path, estimator: Estimator, max_frames: int) -> Landmarks:
    """Run ``estimator`` on the video at ``path``, reusing cached chunks. Reject a video longer than ``max_frames``."""
    chunks = _split_video(path, estimator, max_frames)
    results = {chunk: _load_chunk(chunk) for chunk in chunks}
    results.update(_extract_chunks([chunk for chunk in chunks if results[chunk] is None], estimator, None))
    decoded = [result for result in results.values() if result is not None and len(result.times)]
    open_video(path).validate_decoded_times(np.concatenate([[], *(result.times for result in decoded)]))
    return Landmarks(*map(np.concatenate, zip(*decoded, strict=True)))


def _split_video(path: Path, estimator: Estimator, max_frames: int) -> list[Chunk]:
    video = open_video(path)
    validate_clip_shape((1, len(video.times), 1, 1), max_frames)
    chunk_times = np.array_split(video.times, math.ceil(len(video.times) / CHUNK_FRAMES))
    bounds = [-math.inf, *(float(times[0]) for times in chunk_times[1:]), math.inf]
    return [
        Chunk(video, start, end, len(times), _build_cache_name(video, estimator, start, end))
        for (start, end), times in zip(pairwise(bounds), chunk_times, strict=True)
    ]


def _build_cache_name(video: Video, estimator: Estimator, start: float, end: float) -> str:
    """The key holds only built-in tuples, strings and numbers, so that no name in this code affects its ``repr``."""
    key = (video.digest, estimator.name, _get_mediapipe_version(), MAX_DETECTIONS, _CACHE_VERSION), (start, end)
    suffix = "_mirrored" if video.container.mirror else ""  # Earlier releases cached such videos without mirroring.
    return f"joints/{hashlib.sha256(repr(key).encode()).hexdigest()}{suffix}.npz"


@cache
def _get_mediapipe_version() -> str:
    """Read the package metadata, so that a command that only hits the cache need not import MediaPipe."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("mediapipe")
    except PackageNotFoundError:
        return import_video_dependency("mediapipe").__version__


def _load_chunk(chunk: Chunk) -> Landmarks | None:
    """Return None if the cache file is missing or corrupt."""
    try:
        with np.load(get_cache_path(chunk.cache_name)) as arrays:
            return Landmarks(**arrays)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        return None


def _extract_chunks(
    chunks: list[Chunk], estimator: Estimator, workers: int | None
) -> Iterator[tuple[Chunk, Landmarks]]:
    """Extract and cache ``chunks`` in a thread pool. MediaPipe and OpenCV release the GIL."""
    if not chunks:
        return
    from tqdm import tqdm

    import_video_dependency("mediapipe")
    cancelled, total = threading.Event(), sum(chunk.frame_count for chunk in chunks)

    def extract_chunk(chunk: Chunk) -> tuple[Chunk, Landmarks]:
        times, poses = [], []
        with estimator.start() as detect:
            for seconds, rgb in chunk.video.frames(chunk.start, chunk.end):
                if cancelled.is_set():
                    raise InterruptedError
                times.append(seconds)
                poses.append(detect(rgb, seconds))
                progress.update()
        counts = np.array(list(map(len, poses)), int)
        landmarks = Landmarks(np.array(times), counts, np.concatenate(poses or [np.empty(0)]))
        # Another process may be writing the same file.
        with suppress(InputError, OSError), atomic_write(get_cache_path(chunk.cache_name)) as file:
            np.savez(file, **landmarks._asdict())
        return chunk, landmarks

    with (
        suppress_native_stderr() as stderr,
        tqdm(desc="Estimating poses", total=total, unit="frame", leave=False, file=stderr, disable=None) as progress,
    ):
        pool = ThreadPoolExecutor(workers or get_cpu_count())
        try:
            longest_first = sorted(chunks, key=lambda chunk: -chunk.frame_count)
            for future in as_completed([pool.submit(extract_chunk, chunk) for chunk in longest_first]):
                yield future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
