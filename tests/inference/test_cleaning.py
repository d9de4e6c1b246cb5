"""Cleaning of tracking errors, through whole models. The rules have their own unit tests."""

import lzma

import numpy as np
from helpers import ROOT, make_clip

from mmskel import load_model
from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.clip import Clip
from mmskel.data.metadata import LEGACY_CLEANING
from mmskel.inference.live import LiveRecognizer
from mmskel.io.annotations.storage import save_annotations
from mmskel_ext.datasets.batched import BatchedPoseDataset
from mmskel_ext.datasets.synthetic import LAYOUT


def add_tracking_errors(clean, has_bystander=True):
    """Add a bystander, leading low-confidence frames and a confidence channel to one person (1, T, V, C)."""
    size, rng = np.ptp(clean), np.random.default_rng(0)
    scene = np.concatenate([clean[:, :1] + 0 * clean + 3 * size, clean])
    scene[0] *= has_bystander
    scene[1][~clean[0].any(-1)] = -1
    scene = np.concatenate([scene, np.ones_like(scene[..., :1])], -1)
    return np.concatenate([rng.uniform(0.01, 0.3, (2, 12, *scene.shape[2:])), scene], 1, dtype=np.float32)


def make_clip_with_missing_joint(joints=25, dims=3):
    clean = make_clip("squat", frames=30)[:, :, :joints, :dims].copy()
    clean[:, 5:20, 7] = 0
    return clean


def test_offline_and_live_scores_match_the_clean_clip(trained):
    model, clean = load_model(trained[1]), make_clip_with_missing_joint()
    expected, corrupted = model.predict(clean).scores, add_tracking_errors(clean, has_bystander=False)
    np.testing.assert_allclose(model.predict(corrupted).scores, expected, atol=1e-4)
    assert model.predict(corrupted[:, :12]).label is None
    live = LiveRecognizer(model, 42, 41)
    predictions = [live.push(frame) for frame in corrupted.swapaxes(0, 1)]
    np.testing.assert_allclose(predictions[-1].scores, expected, atol=1e-4)
    stale_frame = corrupted[:, -1] * np.float32([1, 1, 1, 0])  # the last positions, held at zero confidence
    assert [live.push(stale_frame) for _ in range(82)][-1].label is None


def test_version_1_export_gets_cleaned_input(tmp_path):
    (tmp_path / "old.onnx").write_bytes(lzma.decompress((ROOT / "tests/fixtures/export_v1.onnx.xz").read_bytes()))
    model, clean = load_model(tmp_path / "old.onnx"), 100 * make_clip_with_missing_joint(17, 2)
    np.testing.assert_allclose(model.predict(add_tracking_errors(clean)).scores, model.predict(clean).scores, atol=1e-5)
    assert model.predict(add_tracking_errors(clean)[:, :12]).label is None


def test_dataset_cleans_clips_and_skips_empty_ones(tmp_path):
    corrupted = add_tracking_errors(make_clip_with_missing_joint())
    clips = [Clip(name, raw[..., :3], raw[..., 3], 0) for name, raw in (("room", 0 * corrupted), ("squat", corrupted))]
    save_annotations(tmp_path / "a.pkl", clips, {"train": ["room", "squat"]}, LAYOUT, ["squat"])
    dataset = BatchedPoseDataset(str(tmp_path / "a.pkl"), "train", device=None)
    assert not dataset.__getitems__([0])["is_cleaned"]
    dataset.apply_cleaning(Cleaner(LEGACY_CLEANING, 3))
    (actual,) = dataset.__getitems__(range(len(dataset)))["inputs"]
    np.testing.assert_array_equal(actual, np.pad(make_clip_with_missing_joint(), [(1, 0), (12, 0), (0, 0), (0, 0)]))
