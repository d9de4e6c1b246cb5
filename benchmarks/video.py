"""Reading videos, against a bare MediaPipe loop with the same weights and settings, in CPU time.

``MMSKEL_BENCH_VIDEOS`` names a directory that holds ``pose.task`` or ``hand.task`` and, at any depth, videos of people.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

from mmskel.io.files import read_clip
from mmskel.io.options import ReadOptions
from mmskel.io.video import frames
from mmskel.io.video.dependencies import suppress_native_stderr
from mmskel.io.video.estimator import MAX_DETECTIONS
from mmskel.layouts import get_layout

_DIRECTORY = os.environ.get("MMSKEL_BENCH_VIDEOS")


def run_bare_mediapipe(video: Path, part: str, weights: Path) -> list:
    """It keeps MediaPipe's results as they come: no arrays, tracking or cache."""
    import cv2
    import mediapipe as mp

    vision, kind = mp.tasks.vision, f"{part.title()}Landmarker"
    base = mp.tasks.BaseOptions(model_asset_path=str(weights))
    options = getattr(vision, f"{kind}Options")(base, vision.RunningMode.VIDEO, MAX_DETECTIONS)
    capture, results = cv2.VideoCapture(video, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), []
    with suppress_native_stderr(), getattr(vision, kind).create_from_options(options) as landmarker:
        while (pixels := capture.read()[1]) is not None:
            image = mp.Image(mp.ImageFormat.SRGB, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
            results.append(landmarker.detect_for_video(image, round(capture.get(cv2.CAP_PROP_POS_MSEC))))
    return results


def measure_video_reading(part: str, ann_file: Path) -> dict:
    """Frames a CPU second, from the file to a tracked clip with an empty cache. The two sides take turns."""
    import mediapipe  # noqa: F401  (neither side pays for the import)

    weights = Path(str(_DIRECTORY), f"{part}.task")
    options = ReadOptions(get_layout(f"mediapipe_{part}"), pose_model=weights)
    count, ours, peer = 0, 0.0, 0.0
    frames._open_video.cache_clear()
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, MMSKEL_CACHE=cache):
        for video in sorted(filter(frames.is_video, weights.parent.rglob("*"))):
            start = time.process_time()
            frame_count = len(run_bare_mediapipe(video, part, weights))
            middle = time.process_time()
            assert read_clip(video, options).keypoint.shape[1] == frame_count
            count, ours, peer = count + frame_count, ours + time.process_time() - middle, peer + middle - start
    return {"ours": count / ours, "peer": count / peer, "ratio": peer / ours, "unit": "frames/s"}


CASES: dict[str, Callable[[Path], dict]] = {
    f"video_{part}": partial(measure_video_reading, part)
    for part in ("pose", "hand")
    if _DIRECTORY and Path(_DIRECTORY, f"{part}.task").is_file()
}
