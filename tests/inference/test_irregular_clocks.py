"""``predict`` and ``live`` give a file with an irregular clock the events of the regular file, at the right times."""

import json
import re

import numpy as np
import pytest

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.metadata import NO_CLEANING
from mmskel.data.metadata.events import BINS_PER_WINDOW, EventSettings
from mmskel.inference.model import Model
from mmskel.layouts import get_layout
from mmskel.tasks import DetectionTask
from mmskel.tasks.uncertainty import BatchPrediction

FRAMES = np.arange(200)
CLASS_BY_FRAME = np.select([(FRAMES >= 40) & (FRAMES < 80), (FRAMES >= 140) & (FRAMES < 180)], [0, 1], 2)
KEPT_FRAMES = np.delete(FRAMES, [3, 50, 51, 52, 53, 54, 55, 110, 112, 150, 151, 152, 153, 160])


class CoordinateBackend:
    """Reads each bin's class from the first coordinate, and counts its inputs."""

    classes, layout = ("nod", "wave"), get_layout({"joints": ["a", "b"], "bones": [["a", "b"]], "channels": "xyc"})
    cleaner = Cleaner(NO_CLEANING, 2)
    task = DetectionTask(2, EventSettings(2, (4, 4), (2, 2), (40, 40), 30))
    input_count = 0

    def predict_batch(self, clips):
        self.input_count += len(clips)
        labels = [clip[0, np.arange(BINS_PER_WINDOW) * clip.shape[1] // BINS_PER_WINDOW, 0, 0] - 1 for clip in clips]
        scores = np.eye(3, dtype=np.float32)[np.array(labels, int)]
        return BatchPrediction(scores.reshape(len(clips), -1), np.zeros(len(clips), int))


@pytest.fixture(params=["predict", "live"])
def detect(request, mmskel, tmp_path, monkeypatch):
    """Return a function that runs the command on the ``frames`` with these clock columns, and returns its output."""
    backend = CoordinateBackend()
    monkeypatch.setattr(f"mmskel.cli.{request.param}.load_model", lambda *_: Model(backend))

    def run_command(*options, frames=FRAMES, suffix=".csv", **clocks):
        poses = [[int(CLASS_BY_FRAME[frame]) + 1, 5, 1, 7, 9 + frame / 100, 1] for frame in frames.tolist()]
        rows = [[*clocks, "a_x,a_y,a_score,b_x,b_y,b_score"]]
        rows += [[*clock, *pose] for *clock, pose in zip(*clocks.values(), poses, strict=True)]
        text = "\n".join(",".join(map(str, row)) for row in rows)
        if suffix == ".json":  # AlphaPose
            text = json.dumps([{"image_id": f"{row[0]}.jpg", "keypoints": row[1:], "idx": 1} for row in rows[1:]])
        (tmp_path / f"a{suffix}").write_text(text)
        return mmskel(request.param, "model", f"a{suffix}", *options)

    run_command.backend = backend
    return run_command


def list_bounds(printed, pattern=r"frames (\d+)-(\d+)"):
    assert re.findall("nod|wave", printed) == ["nod", "wave"]
    return [float(bound) for bounds in re.findall(pattern, printed) for bound in bounds]


def list_seconds(printed):
    return list_bounds(printed, r"([\d.]+)-([\d.]+) s")


def get_expected_seconds(pause=0):
    return pytest.approx([40 / 30, 80 / 30, pause + 140 / 30, pause + 180 / 30], abs=0.07)


@pytest.mark.parametrize(
    ("times", "pause"),
    [
        (np.where(FRAMES == 3, 0.0657, FRAMES / 30), 0),
        (FRAMES / 30 + np.random.default_rng(0).uniform(0, 0.02, 200), 0),
        (FRAMES / 30 + 20 * (FRAMES >= 100), 20),
        (FRAMES / 30 + 86_400 * (FRAMES >= 100), 86_400),
    ],
    ids=["falling", "jitter", "pause", "long pause"],
)
@pytest.mark.parametrize("numbers", [{}, {"frame": FRAMES}], ids=["time", "frame and time"])
def test_irregular_time_column(detect, times, pause, numbers):
    printed = detect(time=times.round(4), **numbers)
    assert list_seconds(printed) == get_expected_seconds(pause)
    assert list_bounds(printed) == pytest.approx([40, 80, 140, 180], abs=2)
    assert (f"a.csv has a gap of {pause:,}.0 s between frames 99 and 100" in printed) == bool(pause)
    assert "assumed" not in printed


def test_dropped_and_unsorted_rows_of_a_time_column(detect):
    for frames in (KEPT_FRAMES, KEPT_FRAMES[::-1]):
        assert list_seconds(detect(frames=frames, time=(frames / 30).round(3))) == get_expected_seconds()


@pytest.mark.parametrize("suffix", [".csv", ".json"])
class TestFrameNumbers:
    def test_dropped_frames_numbered_from_1(self, detect, suffix):
        printed = detect("--fps", 30, frames=KEPT_FRAMES, suffix=suffix, frame=KEPT_FRAMES + 1)
        assert list_bounds(printed) == [41, 81, 141, 181] and "1.33-2.67 s" in printed

    def test_one_tick_off(self, detect, suffix):
        printed = detect(suffix=suffix, frame=33 * FRAMES + (FRAMES == 20))
        assert list_bounds(printed) == [33 * 40, 33 * 80, 33 * 140, 33 * 180]

    def test_stray_number_is_reported_and_costs_no_forward_passes(self, detect, suffix):
        printed = detect(suffix=suffix, frame=np.where(FRAMES == 20, 10**9, FRAMES))
        assert list_bounds(printed) == [40, 80, 140, 180] and "between frames 199 and 1000000000" in printed
        assert "assumed to have 30 frames per second" in printed and detect.backend.input_count < 150
