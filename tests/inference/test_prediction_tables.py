"""``predict --csv`` and ``--summary``, with a model whose events are fixed by the length of the recording."""

import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.intervals import ScoredInterval
from mmskel.data.metadata import NO_CLEANING
from mmskel.data.metadata.events import EventSettings
from mmskel.inference.model import Model
from mmskel.io.annotations.storage import load_annotations
from mmskel.layouts import get_layout
from mmskel.tasks import DetectionTask

LAYOUT = Path(__file__).parents[1] / "cases" / "pause_in_time_column" / "mouse.json"
CLASSES = ("=rest", "sniff")
EVENTS = [ScoredInterval(0, 2, 20, 0.5), ScoredInterval(1, 4, 8, 0.25, 1, 0), ScoredInterval(1, 10, 18, 0.75, 1, 0)]
FRAME_COUNT = 900


class FixedEventModel(Model):
    def segments(self, recording, window=None, stride=None):
        events = EVENTS if recording.keypoint.shape[1] == FRAME_COUNT else []
        return (self.create_segment(event).apply_timebase(recording.timebase) for event in events)


@pytest.fixture
def predict(mmskel, monkeypatch):
    """Return a function that runs ``predict`` on ``new/a.npy``, which has ``EVENTS``, and on ``new/b.npy``."""
    task = DetectionTask(2, EventSettings(2, (4, 20), (4, 12), (20, 150), 30))
    backend = SimpleNamespace(classes=CLASSES, layout=get_layout(LAYOUT), cleaner=Cleaner(NO_CLEANING, 2), task=task)
    monkeypatch.setattr("mmskel.cli.predict.load_model", lambda *_: FixedEventModel(backend))
    Path("new").mkdir()
    for name, frame_count in {"a": FRAME_COUNT, "b": 50}.items():
        np.save(f"new/{name}", np.random.default_rng(frame_count).uniform(1, 99, (2, frame_count, 5, 2)))
    return lambda *options, status=0: mmskel("predict", "model", "new", "--axes", "MTVC", *options, status=status)


def read_rows(path):
    with Path(path).open(newline="") as file:
        return [",".join(row).replace("\\", "/") for row in csv.reader(file)]


def test_console_and_labels_file_name_the_same_tracks(predict, mmskel):
    header = "frame,individual," + ",".join(f"{joint}_{axis}" for joint in get_layout(LAYOUT).joints for axis in "xy")
    poses = np.random.default_rng(0).uniform(1, 99, (FRAME_COUNT, 2, 10))
    names = "resident", "intruder"
    rows = [
        f"{frame},{names[row]},{','.join(map(str, poses[frame, row]))}" for frame, row in np.ndindex(poses.shape[:2])
    ]
    Path("named.csv").write_text("\n".join([header, *rows]))
    output = mmskel("predict", "model", "named.csv", "--csv", "labels.csv")
    assert "actor resident  recipient intruder  frames 4-8" in output
    assert "named.csv,sniff,4,8,resident,intruder,0.25" in read_rows("labels.csv")


def test_labels_file_round_trips_through_prepare(predict, mmskel):
    predict("--csv", "labels.csv")
    assert read_rows("labels.csv") == [
        "file,label,start,end,actor,recipient,score",
        "new/a.npy,scored,0,900,,,",
        "new/a.npy,'=rest,2,20,,,0.5",
        "new/a.npy,sniff,4,8,1,0,0.25",
        "new/a.npy,sniff,10,18,1,0,0.75",
        "new/b.npy,scored,0,50,,,",
    ]
    options = "--labels", "labels.csv", "--layout", LAYOUT, "--axes", "MTVC", "--fps", 30, "-o", "o.pkl"
    assert "Warning: label" not in mmskel("prepare", "recordings", "new", *options)
    data = load_annotations("o.pkl")
    assert data.classes == list(CLASSES) and all(clip.get_scored_mask().all() for clip in data.clips)
    assert [[row[:5] for row in clip.intervals] for clip in data.clips] == [
        [(*row[:3], *row[4:6]) for row in EVENTS],
        [],
    ]


@pytest.mark.parametrize(
    ("options", "unit", "rest", "sniff"),
    [([], "frames", "18,18.0,2", "12,6.0,4"), (["--fps", 4], "seconds", "4.5,4.5,0.5", "3.0,1.5,1.0")],
)
def test_summary_has_a_row_for_each_file_label_and_actor(predict, options, unit, rest, sniff):
    predict("--summary", "summary.csv", *options)
    assert read_rows("summary.csv") == [
        f"file,label,actor,count,total_{unit},mean_{unit},first_{unit}",
        f"new/a.npy,'=rest,,1,{rest}",
        "new/a.npy,sniff,0,0,0,,",
        f"new/a.npy,sniff,1,2,{sniff}",
        "new/b.npy,'=rest,,0,0,,",
        "new/b.npy,sniff,0,0,0,,",
        "new/b.npy,sniff,1,0,0,,",
    ]


def test_files_without_a_person_are_neither_idle_nor_counted(predict):
    np.save("new/b.npy", np.zeros((2, 50, 5, 2)))
    Path("new/c.npy").write_text("corrupt")
    predict("--csv", "labels.csv", "--summary", "summary.csv", status=1)
    assert all(row.startswith("new/a.npy") for row in read_rows("labels.csv")[1:])
    assert read_rows("summary.csv")[4:] == [
        f"new/{name}.npy,{label},,,,," for name in "bc" for label in ("'=rest", "sniff")
    ]


def test_a_corrected_labels_file_is_not_replaced(predict):
    predict("--csv", "labels.csv")
    predict("--csv", "labels.csv")
    assert "--overwrite" in predict("--summary", "labels.csv", status=1)
    Path("labels.csv").write_bytes(corrected := Path("labels.csv").read_bytes().replace(b"18", b"19"))
    assert "--overwrite" in predict("--csv", "labels.csv", status=1) and Path("labels.csv").read_bytes() == corrected
    assert "Two outputs" in predict("--csv", "x.csv", "--summary", "x.csv", status=1)
