"""Values that layouts and the landmark cache store. The literals were produced by commit 13e8803."""

from pathlib import Path

import numpy as np
import pytest

from mmskel.io.video import extraction
from mmskel.io.video.container import ContainerInfo
from mmskel.io.video.estimator import Estimator
from mmskel.io.video.frames import Video
from mmskel.layouts import get_layout

EMPTY_ZIP = b"PK\x05\x06" + bytes(18)
CACHE_FILES = [
    "joints/f462a7d711c4a58561070dae18da80f1c9ea1dd8a76df47762c322c80a1b3853.npz",
    "joints/f49aaf8b38504885d754338822a80a6594a17c47d59339b5ec6fff0a78763835.npz",
]


def make_estimator(layout_name):
    Path("empty.task").write_bytes(EMPTY_ZIP)
    return Estimator(get_layout(layout_name), Path("empty.task"))


@pytest.mark.parametrize(
    ("layout_name", "expected"),
    [
        ("mediapipe_pose", "MediaPipe pose with weights 8739c76e681f"),
        ("mediapipe_hand", "MediaPipe hand with weights 8739c76e681f"),
    ],
)
def test_estimator_name_matches_stored_layouts(layout_name, expected):
    assert make_estimator(layout_name).name == expected


def test_existing_cache_files_are_reused(monkeypatch):
    times = np.arange(400) / 20
    video = Video(Path("a.mp4"), "0" * 64, (160, 96), 20.0, times, ContainerInfo(times))
    monkeypatch.setattr(extraction, "open_video", lambda path: video)
    monkeypatch.setattr(extraction, "_get_mediapipe_version", lambda: "0.10.32")
    poses = np.random.default_rng(0).random((400, 33, 4), np.float32)
    Path("cache/joints").mkdir(parents=True)
    for name, frames in zip(CACHE_FILES, (slice(200), slice(200, 400)), strict=True):
        np.savez(Path("cache", name), times=times[frames], counts=np.ones(200, int), poses=poses[frames])
    actual = extraction.extract_landmarks(Path("a.mp4"), make_estimator("mediapipe_pose"), 400)
    np.testing.assert_array_equal(actual.poses, poses)
