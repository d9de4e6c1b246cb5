"""Calibration and out-of-distribution detection, through trained models."""

import json
import math

import numpy as np
import pytest
import torch
from helpers import SMALL_BATCH_OPTIONS, load_weights, make_clip, make_invalid_clips, write_edited_pickle
from hypothesis import given
from hypothesis import strategies as st
from mmaction.apis import inference_recognizer, init_recognizer

from mmskel.data.metadata import PosePrototypes
from mmskel.inference import LiveRecognizer
from mmskel.tasks.uncertainty import Uncertainty
from mmskel_ext import InputError, load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.engine.calibration import drop_hardest_probes, fit_temperature
from mmskel_ext.evaluation.fusion import fuse_probabilities
from mmskel_ext.models.metadata import METADATA_KEY, decode_metadata
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.out_of_distribution import OutOfDistributionDetector, sample_poses

VALID_CLIP = make_clip("wave", seed=77)
INVALID_CLIPS = make_invalid_clips(VALID_CLIP)
EXPECTED_REASONS = {
    Uncertainty.OUT_OF_DISTRIBUTION: "the poses are unlike those of training",
    Uncertainty.ROTATED_AXES: "the axes seem turned: up is not where it was in training",
    Uncertainty.FEW_JOINTS: "too few joints are seen",
    Uncertainty.NO_PERSON: "nobody is in the clip",
}


def test_each_invalid_input_gets_its_reason(trained):
    model = load_model(trained[1])
    *invalid, valid = model.predict_many([*(INVALID_CLIPS[code] for code in EXPECTED_REASONS), VALID_CLIP])
    assert [prediction.reason for prediction in invalid] == list(EXPECTED_REASONS.values())
    assert all(prediction.uncertain for prediction in invalid)
    assert valid.reason in (None, "no class fits well")


def test_predict_segments_and_live_report_uncertainty(mmskel, tacnn_dir, tmp_path):
    rotated, reason = INVALID_CLIPS[Uncertainty.ROTATED_AXES], EXPECTED_REASONS[Uncertainty.ROTATED_AXES]
    np.save("valid.npy", VALID_CLIP), np.save("rotated.npy", rotated)
    assert (
        mmskel("predict", tacnn_dir, "valid.npy", "rotated.npy", "--json", "p.json").count(f"uncertain: {reason}") == 1
    )
    valid, invalid = json.loads((tmp_path / "p.json").read_text())
    assert valid["uncertain"] == ("reason" in valid) and (invalid["uncertain"], invalid["reason"]) == (True, reason)
    model = load_model(tacnn_dir / "joint")
    assert {segment.reason for segment in model.segments(rotated, window=24, stride=12)} == {reason}
    assert LiveRecognizer(model, 24).push(rotated[0, 0]).reason == reason


def test_temperature_applies_under_mmaction_inference(tacnn_dir):
    run = tacnn_dir / "joint"
    models = [init_recognizer(str(run / "config.py"), str(run / name), "cpu") for name in ("final.pth", "epoch_30.pth")]
    temperature = models[0].metadata.temperature
    assert temperature < 0.9 and models[1].metadata.temperature is None
    with torch.no_grad():
        classifier = models[1].statistics_classifier
        for weight in (*models[1].cls_head.fc.parameters(), classifier.weight, classifier.bias):
            weight /= temperature
    for model in models:
        actual = inference_recognizer(model, {"keypoint": VALID_CLIP}).pred_score
        np.testing.assert_allclose(actual, load_model(run).predict(VALID_CLIP).scores, atol=1e-5)


def test_calibration_ignores_test_clips_and_preserves_weights(ann_file, tmp_path):
    def corrupt_test_clips(data):
        for record in data["annotations"][24:]:
            record.update(label=0, keypoint=-record["keypoint"])

    def train_weights(name, file, **options):
        return load_weights(
            *train(configure("tacnn", file, tmp_path / name, cfg_options=SMALL_BATCH_OPTIONS | options), epochs=1)
        )

    baseline, corrupted = (
        train_weights("baseline", ann_file),
        train_weights("corrupted", write_edited_pickle(ann_file, tmp_path / "corrupted.pkl", corrupt_test_clips)),
    )
    uncalibrated = train_weights("uncalibrated", ann_file, calibrate=False)
    assert (
        baseline[METADATA_KEY].equal(corrupted[METADATA_KEY])
        and decode_metadata(uncalibrated[METADATA_KEY]).temperature is None
    )
    assert [name for name in baseline if not baseline[name].equal(uncalibrated[name])] == [METADATA_KEY]


@pytest.mark.parametrize("temperature", [0.4, 3.0])
def test_fit_recovers_a_known_temperature(temperature):
    logits = 2 * torch.randn(200, 7, generator=torch.Generator().manual_seed(0))
    assert fit_temperature(logits, (logits / temperature).softmax(1)) == pytest.approx(temperature, abs=2e-3)


@pytest.mark.parametrize(("first_error_index", "expected_count"), [(95, 100), (73, 81), (10, 50)])
def test_hardest_probes_are_dropped_to_ten_percent_error(first_error_index, expected_count):
    blend = torch.arange(100).flip(0)
    logits = torch.stack([first_error_index - 0.5 - blend, 0 * blend], 1)
    actual, _ = drop_hardest_probes(logits, torch.tensor([[1.0, 0]] * 100), blend)
    assert actual.equal(logits.flip(0)[:expected_count])


@given(st.integers(0, 1000), st.integers(2, 4))
def test_calibrated_fusion_preserves_the_ranking_of_the_mean(seed, members):
    rng = np.random.default_rng(seed)
    scores, shares = rng.dirichlet(np.ones(6), (5, members)), rng.dirichlet(np.ones(members))
    scores[0], scores[1] = 0, scores[1, 0]
    fused, mean = fuse_probabilities(scores, shares, is_calibrated=True), fuse_probabilities(scores, shares)
    assert (fused.argsort(1) == mean.argsort(1)).all() and (fused[2:].max(1) > mean[2:].max(1)).all()
    np.testing.assert_allclose(fused[:2], scores[:2, 0], atol=1e-9)
    np.testing.assert_allclose(fused[1:].sum(1), 1)


@given(st.integers(0, 1000))
def test_prototype_distance_matches_a_reference_loop(seed):
    rng, bones = np.random.default_rng(seed), torch.tensor([(0, 1), (1, 2), (1, 3)])
    points, poses, mask = rng.normal(size=(4, 4, 3)), rng.normal(size=(5, 3, 3)), rng.random((4, 4)) < 0.8
    total, count = 0.0, 0
    for frame in (0, 3):
        valid_bones = [
            (index, a, b) for index, (a, b) in enumerate(bones.tolist()) if mask[frame, a] and mask[frame, b]
        ]
        total += min(
            sum(math.dist(points[frame, b] - points[frame, a], p[index]) ** 2 for index, a, b in valid_bones)
            for p in poses
        )
        count += len(valid_bones)
    detector = OutOfDistributionDetector(PosePrototypes(poses.reshape(5, -1), 0, 0, 0), bones, 3)
    clips = Clips(torch.tensor(points).float()[None, None], torch.tensor(mask)[None, None])
    assert detector.measure_distances(*sample_poses(clips, bones))[1].item() == pytest.approx(
        total / max(count, 1), abs=1e-4
    )


@pytest.mark.parametrize("change", [{"temperature": 0}, {"typical_poses": {"poses": [[1.0]]}}, {"typical_poses": 3}])
def test_load_model_rejects_corrupt_calibration(change, tacnn_dir, tmp_path):
    contents = Checkpoint.read(tacnn_dir / "joint/final.pth").contents
    stored = decode_metadata(contents["state_dict"][METADATA_KEY]).to_dict()
    for key, value in change.items():
        stored[key] = stored[key] | value if isinstance(value, dict) else value
    contents["state_dict"][METADATA_KEY] = torch.tensor(list(json.dumps(stored).encode()), dtype=torch.uint8)
    torch.save(contents, tmp_path / "bad.pth")
    with pytest.raises(InputError):
        load_model(tmp_path / "bad.pth")
