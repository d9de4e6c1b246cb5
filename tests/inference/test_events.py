"""Offline and live detection through ``Model``, on a fake backend that reads each frame's class from a coordinate."""

from dataclasses import replace

import numpy as np
import pytest

from mmskel import InputError, LiveRecognizer, LiveTracks
from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.clip import Clip
from mmskel.data.metadata import NO_CLEANING
from mmskel.data.metadata.events import BINS_PER_WINDOW, EventSettings
from mmskel.data.timebase import Timebase
from mmskel.inference.model import Model
from mmskel.layouts import get_layout
from mmskel.tasks import DetectionTask
from mmskel.tasks.uncertainty import BatchPrediction

LAYOUT = get_layout({"joints": ["a", "b"], "bones": [["a", "b"]], "channels": "xyz"})
ACTIONS = [("nod", 0, 12), ("wave", 40, 400), ("nod", 400, 420), ("nod", 440, 452), ("wave", 480, 520)]


class FakeBackend:
    classes, layout = ("nod", "wave"), LAYOUT
    cleaner = Cleaner(NO_CLEANING, 2)
    task = DetectionTask(2, EventSettings(2, (4, 20), (4, 12), (20, 150), 30))

    def _score_windows(self, windows):
        labels = np.stack([window[..., 0, 0].max(0) for window in windows]).round().astype(int) - 1
        return (
            np.eye(3, dtype=np.float32)[labels]
            .reshape(len(windows), BINS_PER_WINDOW, -1, 3)
            .mean(2)
            .reshape(len(windows), -1)
        )

    def predict_batch(self, clips):
        lengths = (max(BINS_PER_WINDOW, clip.shape[1] // BINS_PER_WINDOW * BINS_PER_WINDOW) for clip in clips)
        windows = (np.nan_to_num(clip).take(range(n), 1, mode="clip") for clip, n in zip(clips, lengths, strict=True))
        scores = np.concatenate([self._score_windows([clip]) for clip in windows])
        return BatchPrediction(scores, np.zeros(len(clips), int))


def make_recording(actions=ACTIONS, frames=520):
    joints = np.random.default_rng(0).uniform(1, 2, (frames, 2, 3)).astype(np.float32)
    joints[:, 0, 0] = 3
    for label, start, end in actions:
        joints[start:end, 0, 0] = 1 + FakeBackend.classes.index(label)
    return joints


def list_spans(events):
    return [(event.label, event.start, event.end) for event in events]


def test_detects_events_of_any_length_and_ignores_short_noise():
    joints = make_recording([*ACTIONS, ("wave", 20, 26), ("nod", 100, 102)])
    joints[200:206] = np.nan
    assert list_spans(Model(FakeBackend()).events(joints)) == ACTIONS


def test_empty_frames_shift_no_event_and_contain_none():
    joints = make_recording([("nod", 30, 50), ("wave", 100, 300)])
    joints[:26] = joints[200:] = 0
    assert list_spans(Model(FakeBackend()).events(joints)) == [("nod", 30, 50), ("wave", 100, 200)]
    for frames in (0, 1, 40):
        assert Model(FakeBackend()).events(np.zeros((frames, 2, 3))) == []


def test_events_use_the_timebase_of_the_file():
    clip = Clip("fast", make_recording([("nod", 40, 64), ("nod", 100, 106)])[None], timebase=Timebase(500, 5, fps=300))
    (event,) = Model(FakeBackend()).events(clip)  # six frames are too few at twice the rate
    assert (event.start, event.end, event.start_seconds) == (700, 820, 700 / 300)
    assert len(Model(FakeBackend()).events(replace(clip, timebase=Timebase(500, 5)))) == 2


@pytest.mark.parametrize("command", ["predict", "live"])
@pytest.mark.parametrize(
    ("step", "options", "expected"),
    [(2, [], "frames 80-108  wave"), (1, [], None), (40, [], None), (1, ["--fps", 10], "40-54  4.00-5.40 s  wave")],
)
def test_subsampling_is_inferred_from_frame_numbers_or_fps(
    command, step, options, expected, mmskel, tmp_path, monkeypatch
):
    monkeypatch.setattr(f"mmskel.cli.{command}.load_model", lambda *_: Model(FakeBackend()))
    poses = make_recording([("wave", 40, 54)], 100)  # too short for a wave at the training rate
    rows = [",".join(map(str, [index * step, *pose.ravel()])) for index, pose in enumerate(poses)]
    (tmp_path / "a.csv").write_text("\n".join(["frame,a_x,a_y,a_z,b_x,b_y,b_z", *rows]))
    output = mmskel(command, "model", "a.csv", *options)
    assert expected in output if expected else "wave" not in output
    assert "must be a frame rate" in mmskel(command, "model", "a.csv", "--fps", 0, status=1)


def test_show_clip_accepts_fps(mmskel, monkeypatch):
    titles = []
    monkeypatch.setattr("mmskel.visualization.show_clip.load_model", lambda *_: Model(FakeBackend()))
    monkeypatch.setattr(
        "mmskel.visualization.show_clip.write_animation", lambda clip, layout, title, path: titles.append(title(45))
    )
    np.save("a.npy", make_recording([("wave", 40, 54)], 100))
    for options in ([], ["--fps", 10]):
        mmskel("show", "clip", "a.npy", "--model", "model", *options)
    assert [title[:4] for title in titles] == ["", "wave"]


def test_live_emits_each_event_once_with_bounded_latency_and_memory():
    live, events = LiveRecognizer(Model(FakeBackend())), []
    for index, frame in enumerate(make_recording()):
        prediction = live.push(frame)
        assert all(0 < index + 1 - event.end <= 12 for event in prediction.events)
        assert index != 300 or (prediction.label, prediction.start) == ("wave", 40)
        assert index != 470 or prediction.label is None
        assert (
            max((len(decoder.scores) for decoder in live.decoder.detector.decoders.values()), default=0)
            <= 4 * BINS_PER_WINDOW
        )
        events += prediction.events
    assert list_spans([*events, *live.finish()]) == ACTIONS
    assert live.finish() == ()


def test_live_suppresses_the_continuation_of_an_emitted_event():
    live = LiveRecognizer(Model(FakeBackend()))
    frames = make_recording([("wave", 10, 170), ("wave", 178, 240)], 300)
    assert list_spans(event for frame in frames for event in live.push(frame).events) == [("wave", 10, 170)]


def test_repetitions_are_counted_and_cover_the_gaps_that_separate_them():
    backend, frames = FakeBackend(), make_recording([("nod", start, start + 20) for start in (10, 38, 66, 110)], 150)
    backend.task = DetectionTask(2, EventSettings(2, (4, 20), (2, 12), (20, 150), max_repeat_gaps=(8, 0)))
    assert [span[1:] for span in list_spans(Model(backend).events(frames))] == [
        (10, 34),
        (34, 62),
        (62, 86),
        (110, 130),
    ]
    live = LiveRecognizer(Model(backend))
    emitted = list_spans(event for frame in frames for event in live.push(frame).events)
    assert [span[1:] for span in emitted] == [(10, 30), (30, 58), (58, 86), (110, 130)]


def test_live_tracks_emit_separate_events_and_finish_removed_tracks():
    tracks, first, second = LiveTracks(Model(FakeBackend())), make_recording(), make_recording([("wave", 20, 90)])
    events = {"first": [], "second": []}
    for index, frame in enumerate(first):
        poses = {"first": frame} | ({"second": second[index - 100]} if 100 <= index < 160 else {})
        for track, prediction in tracks.push(poses).items():
            events[track] += prediction.events
    assert list(tracks.tracks) == ["first"]
    assert list_spans([*events["first"], *tracks.finish()["first"]]) == ACTIONS
    assert list_spans(events["second"]) == [("wave", 120, 160)]


def test_predict_pools_events_and_live_rejects_a_window():
    model = Model(FakeBackend())
    assert [model.predict(make_recording(actions, 60)).label for actions in ([("wave", 9, 50)], [])] == ["wave", None]
    with pytest.raises(InputError, match="its own window"):
        LiveRecognizer(model, 30)
