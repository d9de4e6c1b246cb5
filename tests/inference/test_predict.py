import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from helpers import make_clip

from mmskel.io.annotations.storage import load_annotations
from mmskel_ext import InputError, LiveRecognizer, LiveTracks, load_model
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.datasets.synthetic import CLASSES


@pytest.fixture
def model(trained):
    return load_model(trained[1])


@pytest.fixture(scope="module")
def exported(tacnn_dir, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    export(tacnn_dir, path)
    return path


def make_degenerate_clips():
    raw = make_clip(frames=30)
    flat, with_gaps = raw * [1, 1, 0], raw.copy()
    with_gaps[0, ::3, ::2], with_gaps[0, 4] = np.nan, np.inf
    crowd = np.concatenate([make_clip(seed=seed, frames=30) for seed in range(5)])
    return [raw[:, :1], np.ones_like(raw), flat, with_gaps, crowd, raw * 1e30 * (np.arange(25) > 3)[:, None] + raw]


def test_degenerate_clips_get_finite_scores(model):
    for prediction in model.predict_many(make_degenerate_clips()):
        assert prediction.label in CLASSES and prediction.scores.sum() == pytest.approx(1, abs=1e-5)


def test_empty_clips_get_no_label(model):
    for raw in (np.zeros((9, 25, 3)), np.zeros((0, 25, 3)), np.full((2, 9, 25, 3), np.nan)):
        assert model.predict(raw).label is None


def test_scores_are_invariant_to_dtype_scale_offset_and_padding(model):
    raw = np.round(make_clip() * 256) / 256
    padded = np.pad(raw, ((1, 1), (7, 3), (0, 0), (0, 0)))
    for other in (
        raw[0].tolist(),
        raw.astype(np.float16),
        raw.astype(np.float64) + 8,
        (raw * 1024).astype(int),
        padded,
    ):
        np.testing.assert_allclose(model.predict(other).scores, model.predict(raw).scores, atol=1e-4)


@pytest.mark.parametrize("shape", [(9, 21, 3), (9, 25, 2), (25, 3), (10_001, 25, 3)])
def test_predict_rejects_invalid_shapes(shape, model):
    with pytest.raises(InputError):
        model.predict(np.ones(shape))


def test_bone_stream_is_invariant_to_a_camera_cut(tacnn_dir):
    model, continuous = load_model(tacnn_dir / "bone"), make_clip("kick", frames=40)
    cut = continuous + np.where(np.arange(40) < 20, 0, 1.5)[:, None, None]
    np.testing.assert_allclose(model.predict(cut).scores, model.predict(continuous).scores, atol=1e-4)


def test_predict_each_matches_single_person_clips(model):
    person_clips = [make_clip(action, frames=30) for action in ("bow", "wave")]
    for prediction, person_clip in zip(model.predict_each(np.concatenate(person_clips)), person_clips, strict=True):
        np.testing.assert_allclose(prediction.scores, model.predict(person_clip).scores, atol=1e-5)


def test_live_scores_match_the_latest_window(model):
    raw, live, buffer = make_clip(frames=25)[0], LiveRecognizer(model, window=16, stride=12), np.zeros((25, 3))
    for frame in raw:
        buffer[:] = frame
        prediction = live.push(buffer)
    np.testing.assert_allclose(prediction.scores, model.predict(raw[-16:]).scores, atol=1e-5)
    assert [live.push(None) for _ in range(24)][-1].label is None and len(live.frames) == 16


def test_live_tracks_are_independent_and_expire(tacnn_dir):
    model, (a, b) = load_model(tacnn_dir), (make_clip(action, frames=9)[0] for action in ("bow", "wave"))
    tracks = LiveTracks(model, window=9, stride=4)
    predictions = [tracks.push({"a": one, 7: other}) for one, other in zip(a, b, strict=True)][-1]
    np.testing.assert_allclose(
        [predictions["a"].scores, predictions[7].scores], [model.predict(x).scores for x in (a, b)], atol=1e-5
    )
    for frame in a:
        tracks.push({"a": frame})
    assert list(tracks.tracks) == ["a"]


def test_predict_command_writes_labels_segments_and_errors(trained, mmskel, tmp_path):
    work_dir = trained[1]
    np.save("wave.npy", make_clip())
    np.save("nobody.npy", np.zeros((5, 25, 3)))
    (tmp_path / "bad.npy").write_text("not an array")
    assert "bad.npy" in mmskel("predict", work_dir, "wave.npy", "bad.npy", "nobody.npy", "--json", "p.json", status=1)
    expected = load_model(work_dir).predict(make_clip())
    entries = json.loads((tmp_path / "p.json").read_text())
    assert entries[-1]["uncertain"]
    assert [{key: entry[key] for key in ("file", "label", "score")} for entry in entries] == [
        {"file": "wave.npy", "label": expected.label, "score": pytest.approx(expected.score, abs=1e-5)},
        {"file": "bad.npy", "label": None, "score": 0},
        {"file": "nobody.npy", "label": None, "score": 0},
    ]
    np.save(
        "long.npy", np.concatenate([make_clip(frames=40), np.zeros((1, 20, 25, 3)), make_clip("bow", frames=40)], 1)
    )
    mmskel("predict", work_dir, "long.npy", "--window", 32, "--json", "p.json")
    segments = json.loads((tmp_path / "p.json").read_text())
    empty_segment = {"label": None, "score": 0, "uncertain": True, "reason": "nobody is in the clip"}
    assert {"file": "long.npy", "start": 40, "end": 60, **empty_segment} in segments
    assert (segments[0]["start"], segments[-1]["end"]) == (0, 100)


def test_exported_scores_match_pytorch(exported, tacnn_dir, ann_file):
    with_confidence = np.concatenate(
        [make_clip(), np.random.default_rng(0).integers(0, 2, (*make_clip().shape[:3], 1))], -1
    )
    clips = [*load_annotations(ann_file).clips, *make_degenerate_clips(), np.zeros((0, 25, 3)), with_confidence]
    expected, actual = (
        [prediction.scores for prediction in load_model(path).predict_many(clips)] for path in (tacnn_dir, exported)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert [path.name for path in exported.parent.iterdir()] == ["model.onnx"]
    assert b"site-packages" not in exported.read_bytes() and b"mmskel_ext/" not in exported.read_bytes()
    onnx.checker.check_model(exported)


def test_exported_file_needs_only_onnxruntime_and_numpy(exported, tacnn_dir, tmp_path):
    np.save(tmp_path / "clip.npy", make_clip("shake hands"))
    program = f"""
import json, sys
sys.modules.update(torch=None, mmskel_ext=None, onnx=None)
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession({str(exported)!r})
scores = session.run(None, {{"keypoints": np.load("clip.npy")}})[0]
print(json.loads(session.get_modelmeta().custom_metadata_map["classes"])[scores.argmax()])
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.strip() == load_model(tacnn_dir).predict(make_clip("shake hands")).label


def test_predict_rejects_a_truncated_export(exported, mmskel, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:5000])
    assert "cut.onnx" in mmskel("predict", "cut.onnx", "x.npy", status=1)


def test_evaluating_an_export_matches_its_checkpoints(exported, tacnn_dir, ann_file, mmskel):
    cfg = configure("tacnn", ann_file)
    np.testing.assert_allclose(evaluate(cfg, [exported]).scores, evaluate(cfg, [tacnn_dir]).scores, atol=1e-4)
    assert "trained on 24" in mmskel("test", "tacnn", exported, "--ann-file", ann_file, "--split", "train", status=1)
