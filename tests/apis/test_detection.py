"""Event detection on synthetic recordings, end to end through the commands."""

import csv
import json
import shutil

import msgspec
import numpy as np
import pytest
from helpers import NARROW_SC4D_OPTIONS, format_cfg_options, have_equal_weights, make_clip, write_edited_pickle

from mmskel import InputError, LiveRecognizer, load_model
from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval
from mmskel.data.timebase import Timebase
from mmskel.io.annotations.storage import load_annotations, save_annotations
from mmskel.tasks import DetectionTask
from mmskel.tasks.uncertainty import REASONS, Uncertainty
from mmskel_ext.apis import show
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.report import write_report
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.datasets.synthetic import LAYOUT, write_synthetic_recordings
from mmskel_ext.datasets.windows import WindowDataset

TINY = {"train_dataloader.dataset.windows": 8, "train_dataloader.batch_size": 4}


@pytest.fixture(scope="module")
def recordings_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("recordings") / "recordings.pkl"
    write_synthetic_recordings(path, train=6, val=1)
    np.save(path.with_suffix(".npy"), load_annotations(path).clips[-1].keypoint[0])
    return path


@pytest.fixture(scope="module")
def work_dir(recordings_file):
    cfg = configure(
        "tacnn",
        recordings_file,
        recordings_file.parent / "work",
        cfg_options={"train_dataloader.batch_size": 16, "train_dataloader.dataset.windows": 1536},
    )
    train(cfg, epochs=2)
    return recordings_file.parent / "work"


def get_intervals(events):
    return [(event.label, event.start, event.end) for event in events]


def test_evaluate_predict_and_live_detect_the_same_events(recordings_file, work_dir, mmskel, tmp_path):
    result = evaluate(configure("tacnn", recordings_file, work_dir))
    (recording_result,), model = result.recordings, load_model(work_dir)
    assert result.fused["f1_25"] > 0.5
    mmskel("predict", work_dir, recordings_file.with_suffix(".npy"), "--json", "events.json")
    actual = [
        (entry["label"], entry["start"], entry["end"]) for entry in json.loads((tmp_path / "events.json").read_text())
    ]
    assert actual == get_intervals(map(model.create_segment, recording_result.events))
    live = LiveRecognizer(model)
    emitted = [
        (event, live.frame_count)
        for frame in recording_result.recording.keypoint[0]
        for event in live.push(frame).events
    ]
    emitted += [(event, live.frame_count) for event in live.finish()]
    assert get_intervals(event for event, _ in emitted) == get_intervals(
        map(model.create_segment, recording_result.live_events)
    )
    assert [frame for _, frame in emitted] == recording_result.emitted_at
    *output, rate_notice = mmskel("live", work_dir, recordings_file.with_suffix(".npy")).splitlines()
    assert rate_notice.startswith("Files without timestamps")
    assert [line.split()[1] for line in output] == [f"{event.start}-{event.end}" for event, _ in emitted]


@pytest.mark.parametrize(
    "option",
    [
        {"custom_hooks": [{"type": "EmptyCacheHook"}]},
        {"test_cfg": {"type": "TestLoop", "fp16": True}},
        {"test_evaluator": {"type": "ConfusionMatrix"}},
    ],
)
def test_mmaction_test_loop_option_is_rejected(recordings_file, work_dir, option):
    with pytest.raises(InputError, match=f"own {next(iter(option))} would have no effect"):
        evaluate(configure("tacnn", recordings_file, work_dir, cfg_options=option))


def test_training_hooks_are_allowed_in_a_test(recordings_file, work_dir):
    hooks = [{"type": "EMAHook"}, {"type": "SyncBuffersHook"}]
    assert (
        evaluate(configure("tacnn", recordings_file, work_dir, cfg_options={"custom_hooks": hooks})).fused["f1_25"]
        > 0.5
    )


def test_rotated_recording_is_uncertain_offline_and_live(recordings_file, work_dir):
    model, upright = load_model(work_dir), np.load(recordings_file.with_suffix(".npy"))[:300]
    for frames, is_rotated in ((upright, False), (upright[..., [0, 2, 1]], True)):
        live = LiveRecognizer(model)
        latest = [live.push(frame) for frame in frames[: live.window]][-1]
        predictions = [latest, model.predict(frames), *model.events(frames)]
        assert {prediction.reason == REASONS[Uncertainty.ROTATED_AXES] for prediction in predictions} == {is_rotated}


def test_dump_of_recordings_is_rejected_after_the_report_is_written(work_dir, mmskel, tmp_path):
    assert "a.pkl: not written" in mmskel("test", "tacnn", work_dir, "--dump", "a.pkl", "--show-dir", "out", status=1)
    assert (tmp_path / "out/events.csv").is_file() and not (tmp_path / "a.pkl").exists()


def test_report_uncertainty_matches_predict(recordings_file, work_dir, tmp_path):
    def rotate_second_half(contents):
        keypoint = contents["annotations"][-1]["keypoint"]
        half = keypoint[:, keypoint.shape[1] // 2 :]
        half[:] = half[..., [0, 2, 1]]

    changed = write_edited_pickle(recordings_file, tmp_path / "turned.pkl", rotate_second_half)
    write_report(evaluate(configure("tacnn", changed, work_dir)), tmp_path)
    with (tmp_path / "events.csv").open(encoding="utf-8-sig") as file:
        actual = {(row["found_start"], row["uncertain"], row["reason"]) for row in csv.DictReader(file)}
    events = load_model(work_dir).events(load_annotations(changed).clips[-1])
    missed = ("", "", "")
    assert actual - {missed} == {
        (str(prediction.start), str(int(prediction.uncertain)), prediction.reason or "") for prediction in events
    }
    assert {None, REASONS[Uncertainty.ROTATED_AXES]} <= {prediction.reason for prediction in events}


def test_export_detects_the_same_events_and_fuses_with_its_checkpoint(recordings_file, work_dir, mmskel, tmp_path):
    mmskel("export", work_dir, "-o", "model.onnx")
    expected, exported = (
        load_model(model).events(recordings_file.with_suffix(".npy")) for model in (work_dir, "model.onnx")
    )
    assert get_intervals(exported) == get_intervals(expected)
    mmskel("test", "tacnn", work_dir, "model.onnx", "--ann-file", recordings_file, "--json", "test.json")
    metrics = json.loads((tmp_path / "test.json").read_text())
    for row in (metrics["members"]["model"], *metrics["members"]["model"]["by_class"].values()):
        row["calibration_error"] = pytest.approx(row["calibration_error"], abs=1e-4)
    assert metrics["fused"] == metrics["members"]["model"] == metrics["members"]["joint"]
    assert {path.name for path in (tmp_path / "work_dirs/tacnn/report").glob("[!.]*")} == {
        "report.html",
        "events.csv",
        "per_class.csv",
        "timeline_1.png",
    }


def test_timeline_reads_ground_truth_from_a_labels_file(recordings_file, work_dir, mmskel, tmp_path):
    (tmp_path / "truth.csv").write_text("file,label,start,end\nrecordings.npy,wave,5,50\nrecordings.npy,fly,60,70\n")
    output = mmskel(
        "show", "timeline", work_dir, recordings_file.with_suffix(".npy"), "--labels", "truth.csv", "-o", "t.svg"
    )
    assert "no such class: fly" in output
    assert "ground truth" in (tmp_path / "t.svg").read_text()


@pytest.mark.parametrize(("fps", "cell_in_frames"), [(None, 6), (10, 2)])
def test_timeline_uses_the_frame_rate_of_predict(fps, cell_in_frames, work_dir, mmskel, monkeypatch):
    """The model was trained on every third frame of 90 a second, and the file has no times."""
    model, drawn = load_model(work_dir), []
    model.task = DetectionTask(
        len(model.classes), msgspec.structs.replace(model.task.settings, bin_length=6, frame_step=3)
    )
    monkeypatch.setattr(
        "mmskel.io.files.read_clip", lambda *_: Clip("thinned", make_clip(frames=24), timebase=Timebase(frame_step=3))
    )
    monkeypatch.setattr(show, "load_model", lambda *_: model)
    monkeypatch.setattr(show, "draw_events", lambda recording, predictions, *_: drawn.append((recording, predictions)))
    mmskel("show", "timeline", work_dir, "thinned.csv", *(["--fps", 3 * fps] if fps else []))
    ((recording, predictions),) = drawn
    assert (predictions.edges[1], recording.timebase.frame_rate) == (cell_in_frames, fps or 30)


def test_leaked_recordings_and_data_of_the_other_task_are_rejected(
    recordings_file, work_dir, ann_file, tacnn_dir, mmskel
):
    assert "trained on 6 of the 6" in mmskel("test", "tacnn", work_dir, "--split", "train", status=1)
    assert "holds clips" in mmskel("test", "tacnn", work_dir, "--ann-file", ann_file, status=1)
    assert "holds recordings" in mmskel("test", "tacnn", tacnn_dir, "--ann-file", recordings_file, status=1)
    assert "its own window" in mmskel(
        "predict", work_dir, recordings_file.with_suffix(".npy"), "--window", 30, status=1
    )
    timing = format_cfg_options({"model.data_preprocessor.augment.warp": 0.5})
    assert "dataset.pace" in mmskel("train", "tacnn", "--ann-file", recordings_file, *timing, status=1)


def test_classifier_rejects_a_recording_without_a_window(recordings_file, tacnn_dir, mmskel):
    assert "--window" in mmskel("predict", tacnn_dir, recordings_file.with_suffix(".npy"), status=1)
    model = load_model(tacnn_dir)
    with pytest.raises(InputError, match="longest training clip"):
        model.predict(recordings_file.with_suffix(".npy"))
    assert (
        model.predict(np.pad(make_clip(), ((0, 0), (0, 900), (0, 0), (0, 0)))).label == model.predict(make_clip()).label
    )


@pytest.mark.parametrize("config", ["sc4d", "stgcnpp"])
def test_the_other_backbones_train_on_recordings(config, recordings_file, tmp_path):
    train(
        configure(
            config, recordings_file, tmp_path, cfg_options=TINY | (NARROW_SC4D_OPTIONS if config == "sc4d" else {})
        ),
        epochs=1,
    )
    scores = load_model(tmp_path).scan(make_clip()).scores
    assert scores.shape[1] == 8
    np.testing.assert_allclose(scores.sum(1), 1, 1e-5)


def test_resumed_run_samples_the_same_windows(recordings_file, tmp_path):
    uninterrupted, resumed = (
        configure("tacnn", recordings_file, tmp_path / name, cfg_options=TINY) for name in ("uninterrupted", "resumed")
    )
    (final,) = train(uninterrupted, epochs=2)
    shutil.copytree(
        tmp_path / "uninterrupted", tmp_path / "resumed", ignore=shutil.ignore_patterns("final.pth", "epoch_2.pth")
    )
    assert have_equal_weights(final, train(resumed, resume=True)[0])


def test_windows_differ_between_epochs_and_are_labeled_by_their_frames(tmp_path):
    keypoint = np.random.default_rng(0).uniform(1, 2, (1, 300, 25, 3)).astype(np.float32)
    keypoint[..., 0, 0] = np.arange(300)
    recording = Recording("r", keypoint, intervals=[Interval(0, 0, 40), Interval(0, 40, 80), Interval(1, 200, 210)])
    save_annotations(tmp_path / "r.pkl", [recording], {"train": ["r"]}, LAYOUT, ["a", "b"])
    truth = np.full(300, 2)
    truth[:38], truth[42:80], truth[200:210] = 0, 0, 1  # with two cells between the repeats
    events = {"cell": 2, "evidence": (1, 1), "pause": (1, 1), "length": (9, 9)}
    dataset = WindowDataset(str(tmp_path / "r.pkl"), "train", events, windows=40, near_actions=0.5, pace=1.5)
    epochs = [dataset.__getitems__([(0, epoch, index) for index in range(40)]) for epoch in range(2)]
    frames = [np.stack(batch["inputs"])[:, 0, :, 0, 0].astype(int) for batch in epochs]
    assert (frames[0] != frames[1]).any(1).all()
    np.testing.assert_array_equal(
        epochs[0]["labels"].view(40, 16, 3), np.eye(3)[truth[frames[0]]].reshape(40, 16, 2, 3).mean(2)
    )
