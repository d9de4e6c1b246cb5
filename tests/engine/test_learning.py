"""The default model learns fine motion, and a run that learns nothing is repeated or rejected."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import format_cfg_options, load_weights, make_clip

from mmskel.data.clip import Clip
from mmskel.io.annotations.storage import save_annotations
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.datasets.synthetic import LAYOUT
from mmskel_ext.engine.optim.muon import MuonAdamW


def write_clips(path, create_keypoint, count):
    rng = np.random.default_rng(0)
    clips = [Clip(str(index), create_keypoint(index % 2, rng), label=index % 2) for index in range(count)]
    names = [clip.name for clip in clips]
    save_annotations(
        path, clips, {"train": names[: count * 2 // 3], "val": names[count * 2 // 3 :]}, LAYOUT, ["a", "b"]
    )
    return path


def create_tremor(label, rng):
    """A travelling body whose right arm shakes with about 13 or 24 periods in the clip."""
    times = np.linspace(0, 1, 150)[:, None, None]
    keypoint = make_clip("wave", rng.integers(1000), 150)[0, :1] + times * rng.uniform(2, 5) * np.array([1, 0, 0])
    periods = (13, 24)[label] * rng.uniform(0.85, 1.15)
    keypoint[:, 9:12] += rng.uniform(0.04, 0.06) * np.sin(2 * np.pi * (periods * times + rng.random()))
    return keypoint[None].astype(np.float32)


def test_bias_learning_rate_equals_that_of_a_parameter_group():
    first, second = torch.nn.Conv2d(2, 3, 3), torch.nn.Conv2d(2, 3, 3)
    second.load_state_dict(first.state_dict())
    optimizers = (
        MuonAdamW(first.parameters(), 0.1, 0.2, bias_lr_scale=0.25),
        torch.optim.AdamW([second.bias], 0.025, weight_decay=0.2),
    )
    for gradient in torch.randn(3, 3):
        for layer, optimizer in zip((first, second), optimizers, strict=True):
            layer.bias.grad = gradient.clone()
            optimizer.step()
    torch.testing.assert_close(first.bias, second.bias)


def test_more_frames_are_chosen_only_for_motion_that_needs_them(ann_file, tmp_path):
    for path, frame_count, warp in ((ann_file, 16, 0.9), (write_clips(tmp_path / "a.pkl", create_tremor, 60), 64, 0.2)):
        options = resolve_config(configure("tacnn", path)).model.data_preprocessor
        assert (options.clip_len, options.augment.warp) == (frame_count, warp)


@pytest.mark.slow
def test_default_model_tells_two_tremors_of_a_travelling_body_apart(tmp_path):
    cfg = configure("tacnn", write_clips(tmp_path / "a.pkl", create_tremor, 60), tmp_path / "runs")
    assert evaluate(cfg, train(cfg, effort=0.2)).fused["top1"] >= 0.9


@pytest.mark.slow
def test_collapsed_run_starts_again_with_a_lower_learning_rate(mmskel, tmp_path):
    path = write_clips(tmp_path / "a.pkl", lambda label, rng: make_clip(("wave", "kick")[label], rng.integers(99)), 12)
    options = {"optim_wrapper.optimizer.lr": 0.2, "optim_wrapper.optimizer.bias_lr_scale": 1}
    output = mmskel(
        "train", "tacnn", "--ann-file", path, "--from-scratch", "--no-validate", *format_cfg_options(options)
    )
    assert "starts again with lr=0.04" in output and "body weights" not in output
    assert "lr=0.2" not in Path("work_dirs/tacnn/joint/config.py").read_text()
    assert "statistics_classifier.weight" in load_weights("work_dirs/tacnn/joint/final.pth")
    assert evaluate(configure("tacnn", path)).fused["top1"] == 1


@pytest.mark.slow
def test_run_that_cannot_learn_fails_without_final_weights(mmskel, tmp_path):
    path = write_clips(tmp_path / "a.pkl", lambda label, rng: make_clip(frames=20), 6)
    assert "has not learned" in mmskel("train", "tacnn", "--ann-file", path, "--no-validate", status=1)
    assert not Path("work_dirs/tacnn/joint/final.pth").exists()
