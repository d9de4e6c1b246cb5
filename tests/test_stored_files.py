"""Files that earlier releases wrote still open and return the same scores. Never regenerate a fixture: add one.

They come from synthetic clips. Ta-CNN's weights repeat a short pattern, so that its files compress.
"""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
import torch

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations, save_annotations
from mmskel.io.mend import mend
from mmskel_ext import load_model
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.evaluation.checkpoint_backend import FusedModel

FIXTURES = Path(__file__).parent / "fixtures"
DATA = FIXTURES / "annotations_v1.pkl"
EXPECTED = json.loads((FIXTURES / "expected_v1.json").read_text())
MOVING = 200 + 50 * np.sin(np.arange(30 * 17 * 2).reshape(30, 17, 2) ** 1.3)
EXPECTED_V3 = json.loads((FIXTURES / "expected_v3.json").read_text())


def make_swaying_clip(phase, frames, lift=0.0):
    """A figure of six joints in 3D, whose left hand rises by ``lift`` and comes down again."""
    pose = np.array([[0, 1, 3], [0, 1.6, 3], [-0.4, 1.1, 3], [0.4, 1.1, 3], [-0.2, 0.1, 3], [0.2, 0.1, 3.1]])
    clip = pose + 0.02 * np.sin(phase + np.arange(frames)[:, None, None] / 5 + np.arange(18).reshape(6, 3) ** 1.3)
    clip[:, 2, 1] += lift * np.sin(np.linspace(0, np.pi, frames))
    return clip.astype(np.float32)


def decompress_fixture(name, directory):
    (directory / name).write_bytes(lzma.decompress((FIXTURES / f"{name}.xz").read_bytes()))
    return directory / name


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_keeps_its_scores(name, tmp_path):
    model, data = load_model(decompress_fixture(name, tmp_path)), load_annotations(DATA)
    actual = [model.predict(clip).scores for clip in (data.clips[-1], MOVING)]
    np.testing.assert_allclose(actual, EXPECTED[name], atol=1e-4)
    assert model.classes == data.classes


@pytest.mark.parametrize("exported", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_version_2_metadata_keeps_its_midpoint_and_root_bone(exported, tmp_path):
    path = decompress_fixture("tacnn_final_v2.pth", tmp_path)
    if exported:
        export(path, path := tmp_path / "v2.onnx")
    actual = load_model(path).predict(np.stack([MOVING, MOVING[::-1] + 400]))
    np.testing.assert_allclose(actual.scores, [0.784982, 0.215018], atol=1e-4)


def test_a_dump_still_fuses(tmp_path):
    actual = evaluate(configure("tacnn", DATA), [decompress_fixture("scores_v1.pkl", tmp_path)]).scores
    np.testing.assert_allclose(actual, EXPECTED["tacnn_final_v1.pth"][:1], atol=1e-4)


def test_a_checkpoint_still_resumes(tmp_path):
    path = decompress_fixture("sc4d_epoch_v1.pth", tmp_path)
    (tmp_path / "stored.py").write_text(torch.load(path, weights_only=True)["meta"]["cfg"])
    (final,) = train(configure(tmp_path / "stored.py", DATA, tmp_path / "run"), resume=path)
    assert torch.load(final, weights_only=True)["meta"]["epoch"] == 2


@pytest.mark.parametrize("name", ["tacnn_final_v3.pth", "export_v2.onnx"])
def test_a_calibrated_model_with_cues_keeps_its_scores_and_uncertainty(name, tmp_path):
    model = load_model(decompress_fixture(name, tmp_path))
    actual = [
        model.predict(clip)
        for clip in (
            make_swaying_clip(7, 30),
            make_swaying_clip(8, 30, lift=0.4),
            make_swaying_clip(9, 30)[..., [0, 2, 1]],
        )
    ]
    np.testing.assert_allclose([prediction.scores for prediction in actual], EXPECTED_V3["scores"], atol=1e-4)
    assert [prediction.uncertain for prediction in actual] == EXPECTED_V3["uncertain"]


def test_a_file_of_recordings_and_its_model_keep_their_scores(tmp_path):
    recording = load_annotations(decompress_fixture("annotations_v2.pkl", tmp_path)).clips[-1]
    assert [recording.subject, [list(interval[:3]) for interval in recording.intervals]] == EXPECTED_V3["recording"]
    assert recording.get_scored_mask().all()
    actual = load_model(decompress_fixture("events_final_v3.pth", tmp_path)).scan(recording)
    np.testing.assert_allclose(actual.scores[::10], EXPECTED_V3["event_scores"], atol=1e-4)


def make_version_4_clips():
    """Return a clip with confidences, and the same with an onlooker, an id swap, an outlier and an empty room."""
    points = make_swaying_clip(8, 30, lift=0.4)
    clean = np.concatenate([points, 0.6 + 0.3 * np.sin(9 * points[..., :1])], -1)[None]
    scene = np.concatenate([clean[:, :1].repeat(30, 1) + np.float32([4, 0, 0, 0]), clean])
    scene[0, 9, 0, 0] += 100
    scene[:, 12:] = scene[::-1, 12:]
    return clean, np.concatenate([scene, scene[:, :4] * np.float32([2, 2, 2, 0.1])], 1)


@pytest.mark.parametrize("name", ["tacnn_final_v4.pth", "export_v3.onnx"])
def test_a_version_4_model_keeps_its_cleaning_and_its_confidence_channel(name, tmp_path):
    model, (clean, scene) = load_model(decompress_fixture(name, tmp_path)), make_version_4_clips()
    actual = [model.predict(clip).scores[0] for clip in (clean, scene, clean[..., :3])]
    np.testing.assert_allclose(actual, [0.735353, 0.735353, 0.717121], atol=1e-4)


def test_clean_batch_gives_the_scores_of_the_keypoints_input(tmp_path):
    model, (clean, scene) = load_model(decompress_fixture("export_v3.onnx", tmp_path)), make_version_4_clips()
    clips = [raw.astype(np.float32) for raw in (clean, scene, clean[:, :9], clean * [1, 1, 1, 0.1], clean[:, :0])]
    session, inputs = model.backend.session, {"keypoints": clips[0][:0, :0], "mended_clips": model.clean_batch(clips)}
    expected = [session.run(["scores"], {"keypoints": raw})[0] for raw in clips]
    assert np.any(expected, 1).tolist() == [True, True, True, False, False]
    np.testing.assert_allclose(session.run(["batch_scores"], inputs)[0], expected, atol=1e-5)
    with pytest.raises(InputError, match="at least one clip"):
        model.clean_batch([])


def test_clips_that_cleaning_emptied_are_listed_with_the_empty_ones(mmskel, tmp_path):
    model_path, (clean, _) = decompress_fixture("export_v3.onnx", tmp_path), make_version_4_clips()
    model, factors = load_model(model_path), {"person": 1, "faint": [1, 1, 1, 0.1], "empty": 0}
    arrays = {name: np.float32(clean * factor) for name, factor in factors.items()}
    clips = [Clip(name, raw[..., :3], raw[..., 3], 0) for name, raw in arrays.items()]
    save_annotations(tmp_path / "a.pkl", clips, {"val": list(factors)}, model.layout, model.classes)
    output = mmskel("test", "tacnn", model_path, "--ann-file", "a.pkl", "--allow-seen")
    assert "2 of the clips contain no person and count as errors: faint, empty." in output
    assert "min_pose_confidence or min_joint_confidence: faint." in output


@pytest.mark.slow
@pytest.mark.parametrize(
    "names", [["tacnn_final_v4.pth"], ["tacnn_final_v4.pth", "tacnn_final_v3.pth"]], ids=["one", "mixed"]
)
def test_an_exported_graph_applies_the_cleaning_of_each_member(names, tmp_path):
    paths, (clean, scene) = [decompress_fixture(name, tmp_path) for name in names], make_version_4_clips()
    export(paths, tmp_path / "model.onnx")
    session, fused = load_model(tmp_path / "model.onnx").backend.session, FusedModel(*paths)
    for inputs, raw in (({}, scene), ({"mended_clips": mend(clean[None], 3)}, clean[..., :3])):
        actual = session.run(None, {"keypoints": scene, **inputs})[0]
        np.testing.assert_allclose(actual, fused.predict_batch([raw]).scores[0], atol=1e-4)
