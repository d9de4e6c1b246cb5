"""Small videos of colored boxes, and a fake landmarker that detects each box as a person, in MediaPipe's own types."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from mmskel.io.video import estimator, weights


class BoxLandmarker:
    """Joints run along the box's diagonal, from top left to bottom right. The order of persons alternates."""

    call_count = 0

    def __init__(self, part, joint_count):
        self.part, self.joint_count, self.timestamp_ms, self.order = part, joint_count, -1, 1

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        pass

    def detect_for_video(self, image, timestamp_ms):
        import mediapipe

        assert timestamp_ms > self.timestamp_ms
        self.timestamp_ms, self.order = timestamp_ms, -self.order
        BoxLandmarker.call_count += 1
        landmark_type, persons = mediapipe.tasks.components.containers.NormalizedLandmark, []
        for channel in (0, 1)[:: self.order]:  # a red and a green person
            rows, columns = np.nonzero(image.numpy_view()[..., channel] > 150)
            if rows.size:
                xs = np.linspace(columns.min(), columns.max() + 1, self.joint_count) / image.width
                ys = np.linspace(rows.min(), rows.max() + 1, self.joint_count) / image.height
                visibility = 0.9 if self.part == "pose" else None
                persons.append([landmark_type(x, y, 0.1, visibility) for x, y in zip(xs, ys, strict=True)])
        if self.part == "pose":
            return mediapipe.tasks.vision.PoseLandmarkerResult(persons, [])
        return mediapipe.tasks.vision.HandLandmarkerResult([], persons, [])


@pytest.fixture(autouse=True)
def isolate_cache_and_network(tmp_path, monkeypatch):
    """Use a private cache and two dummy weights files, and point the weights URL at a missing local directory."""
    pytest.importorskip("mediapipe")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MMSKEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(weights, "BASE_URL", (tmp_path / "missing").as_uri())
    estimator._create_estimator.cache_clear()
    estimator._warn_once.cache_clear()
    for name in ("a", "b"):
        with zipfile.ZipFile(f"{name}.task", "w") as bundle:
            bundle.writestr("model.tflite", name)


@pytest.fixture
def landmarker(monkeypatch):
    from mediapipe.tasks.python import vision

    monkeypatch.setattr(vision.PoseLandmarker, "create_from_options", lambda options: BoxLandmarker("pose", 33))
    monkeypatch.setattr(vision.HandLandmarker, "create_from_options", lambda options: BoxLandmarker("hand", 21))
    BoxLandmarker.call_count = 0
    return BoxLandmarker


@pytest.fixture
def write_video():
    """Write a video of 160 x 96 pixels and 20 fps, from each person's top left corner in each frame."""
    import cv2

    def write(name, red, green=None, size=(16, 40)):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        codec = {".avi": "MJPG", ".webm": "VP80"}.get(path.suffix, "mp4v")
        writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*codec), 20, (160, 96))
        for corners in zip(red, green or [None] * len(red), strict=True):
            frame = np.zeros((96, 160, 3), np.uint8)
            for channel, corner in zip((2, 1), corners, strict=True):
                if corner:
                    frame[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0], channel] = 255
            writer.write(frame)
        writer.release()
        return path

    return write
