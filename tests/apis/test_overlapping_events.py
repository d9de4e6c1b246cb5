"""Overlapping labels with actors and recipients, end to end on synthetic recordings of two animals."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import NARROW_SC4D_OPTIONS

from mmskel import LiveRecognizer, load_model
from mmskel.data.clip import Recording
from mmskel.data.intervals import Interval, ScoredRange, sort_intervals
from mmskel.io.annotations.storage import load_annotations, save_annotations
from mmskel.layouts import get_layout
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.report import write_report
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.config.resolve import resolve_config

pytestmark = pytest.mark.slow

LAYOUT = get_layout(
    {"joints": ["nose", "back", "tail"], "bones": [["back", "nose"], ["back", "tail"]], "channels": "xy"}
)
CLASSES = ["stretch", "approach", "wag"]


def make_recording(name, rng, frame_count, has_actors):
    """Each animal stretches its nose forward, moves towards the other and wags its tail, independently."""
    keypoint = np.array([[1.0, 0], [0, 0], [-1, 0]]) + rng.normal(10, 0.02, (2, frame_count, 3, 2))
    keypoint[1, ..., 1] += 8
    intervals = []
    for actor, label in np.ndindex(2, 3):
        end = 0
        while (start := end + int(rng.integers(40, 160))) < frame_count - 60:
            end = start + int(rng.integers(25, 50))
            frames = keypoint[actor, start:end]
            if label == 0:
                frames[:, 0, 0] += 0.8
            elif label == 1:
                frames[..., 1] += (1 - 2 * actor) * np.sin(np.linspace(0, np.pi, end - start))[:, None] * 3
            else:
                frames[:, 2, 1] += 0.7 * np.cos(np.arange(end - start))
            persons = (actor, 1 - actor if label == 1 else None) if has_actors else ()
            intervals.append(Interval(label, start, end, *persons))
    return Recording(name, keypoint.astype(np.float32), intervals=sort_intervals(intervals))


def write_recordings(path, has_actors):
    """One training recording and one test recording, whose last frames are unscored and have lost their labels."""
    rng, recordings = np.random.default_rng(0), []
    for name, scored_count in (("train", 6000), ("val", 700)):
        recording = make_recording(name, rng, scored_count + 300, has_actors)
        intervals = [interval for interval in recording.intervals if interval.start < scored_count]
        recordings.append(replace(recording, intervals=intervals, scored_ranges=[ScoredRange(0, scored_count)]))
    save_annotations(path, recordings, {"train": ["train"], "val": ["val"]}, LAYOUT, CLASSES)
    return path


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    directory = tmp_path_factory.mktemp("animals")
    options = {"train_dataloader.dataset.windows": 512, "default_hooks.events.context_steps": 5}
    cfg = configure("tacnn", write_recordings(directory / "a.pkl", True), directory / "work", cfg_options=options)
    train(cfg, epochs=4)
    return cfg


def load_test_recording(config):
    return load_annotations(config.test_dataloader.dataset.ann_file).clips[-1]


def list_fields(events):
    return sorted((event.start, event.end, event.label, event.actor, event.recipient) for event in events)


def test_events_overlap_and_name_their_actor_and_recipient(config, tmp_path):
    result = evaluate(config)
    assert result.fused["f1_50"] > 0.85 and result.fused["frame_f1"] > 0.8
    events = load_model(config.work_dir).events(load_test_recording(config))
    assert (
        any(event.start >= 700 for event in events) and max(event.end for event in result.recordings[0].events) <= 700
    )
    assert {(event.label, event.actor, event.recipient) for event in events} == {
        (label, actor, 1 - actor if label == "approach" else None) for label in CLASSES for actor in (0, 1)
    }
    write_report(result, tmp_path)
    assert "frame_f1" in (tmp_path / "per_class.csv").read_text()
    assert '"actor","recipient"' in (tmp_path / "events.csv").read_text()


def test_swapping_the_animals_swaps_the_actors(config):
    model, keypoint = load_model(config.work_dir), load_test_recording(config).keypoint
    expected = [
        replace(event, actor=1 - event.actor, recipient=None if event.recipient is None else 1 - event.recipient)
        for event in model.events(keypoint)
    ]
    assert list_fields(model.events(keypoint[::-1])) == list_fields(expected)


def test_live_and_exported_models_find_the_events_of_the_test(config, mmskel):
    (result,), recording = evaluate(config).recordings, load_test_recording(config)
    mmskel("export", config.work_dir, "-o", "model.onnx")
    model = load_model("model.onnx")
    assert list_fields(model.events(recording)) == list_fields(load_model(config.work_dir).events(recording))
    live = LiveRecognizer(model)
    emitted = [event for frame in recording.keypoint.swapaxes(0, 1) for event in live.push(frame).events]
    actual = [replace(event, end=min(event.end, 700)) for event in emitted if event.start < 700]
    assert list_fields(actual) == list_fields(map(model.create_segment, result.live_events))


@pytest.mark.parametrize("backbone", ["tacnn", "sc4d", "stgcnpp"])
def test_scene_labels_are_independent_of_the_order_of_the_animals(backbone, tmp_path, capsys):
    options = {
        "train_dataloader.dataset.windows": 16,
        "train_dataloader.batch_size": 8,
        "default_hooks.events": {"interval": 1, "holdout": 0.05},
        "model.events.pause": (7, 7, 7),
        "custom_hooks": [{"type": "EMAHook"}],
    } | (NARROW_SC4D_OPTIONS if backbone == "sc4d" else {})
    cfg = configure(backbone, write_recordings(tmp_path / "a.pkl", False), tmp_path / "work", cfg_options=options)
    train(cfg, epochs=2)
    assert "held-out loss" in (output := capsys.readouterr().err) and "held-out actions" in output
    model, keypoint = load_model(tmp_path / "work"), load_test_recording(cfg).keypoint[:, :200]
    settings = model.task.settings
    assert settings.overlapping and settings.roles is None and settings.transition_penalties == (7, 7, 7)
    assert len(model.task.contexts) == 1
    np.testing.assert_allclose(model.scan(keypoint).scores, model.scan(keypoint[::-1]).scores, atol=1e-4)


@pytest.mark.parametrize(("person_count", "expected_size"), [(1, 2048), (2, 1024), (6, 1024)])
def test_several_persons_halve_the_epoch(tmp_path, person_count, expected_size):
    recording = make_recording("train", np.random.default_rng(0), 600, has_actors=False)
    recording = replace(recording, keypoint=recording.keypoint[np.arange(person_count) % 2])
    splits = {"train": ["train"], "val": ["val"]}
    save_annotations(tmp_path / "a.pkl", [recording, replace(recording, name="val")], splits, LAYOUT, CLASSES)
    assert resolve_config(configure("tacnn", tmp_path / "a.pkl")).train_dataloader.dataset.windows == expected_size
