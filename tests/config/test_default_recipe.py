"""The behavior of the configs for users' data with default options."""

from collections import Counter

import numpy as np
import pytest
import torch
from helpers import format_cfg_options, make_clip

from mmskel.data.clip import Clip
from mmskel.data.metadata import NO_CLEANING
from mmskel.io.annotations.storage import save_annotations
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.config.loading import load_config
from mmskel_ext.config.measurements import measure_max_persons
from mmskel_ext.config.training_length import compute_batch_size, compute_epoch_count
from mmskel_ext.datasets.synthetic import LAYOUT
from mmskel_ext.engine import BalancedSampler, DisjointSampler, SkeletonRunner


class LabelDataset(list):
    def get_data_info(self, index):
        return {"label": self[index]}


def test_epochs_decrease_and_batch_size_increases_with_the_clip_count():
    clip_counts = [10, 100, 1000, 10_000, 100_000, 1_000_000]
    assert [compute_epoch_count(clips, 50) for clips in clip_counts] == [106, 89, 50, 28, 16, 10]
    assert [compute_batch_size(clips) for clips in clip_counts] == [16, 16, 32, 128, 128, 128]


@pytest.mark.parametrize("name", ["tacnn", "sc4d", "stgcnpp"])
def test_runner_resolves_the_length_under_mmaction_tools(name, ann_file, tmp_path):
    cfg = load_config(name)
    cfg.work_dir, cfg.log_level, cfg.train_dataloader.dataset.ann_file = str(tmp_path), "ERROR", str(ann_file)
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = cfg.test_cfg = cfg.test_dataloader = cfg.test_evaluator = (
        None
    )
    runner = SkeletonRunner.from_cfg(cfg)
    assert (
        runner.max_epochs == compute_epoch_count(24, cfg.epochs_at_1000_clips)
        and runner.train_dataloader.batch_size == 16
    )


def test_effort_scales_the_length_and_resume_keeps_it(mmskel, ann_file):
    command = "train", "tacnn", "--ann-file", ann_file, "--no-validate"
    for extra_arguments, epochs in ((["--effort", 0.02], 2), (["--resume"], 2), (["--resume", "--effort", 0.03], 3)):
        mmskel(*command, *extra_arguments)
        assert torch.load("work_dirs/tacnn/joint/final.pth", weights_only=True)["meta"]["epoch"] == epochs
    assert "Pass only one of them" in mmskel(*command, "--effort", 1, "--epochs", 1, status=1)
    for effort in (0, "nan"):
        assert "--effort cannot be" in mmskel(*command, "--effort", effort, status=1)


def test_fine_tuning_inherits_disabled_derived_features(mmskel, ann_file):
    command = "train", "tacnn", "--ann-file", ann_file, "--no-validate", "--epochs", 1
    mmskel(*command, "--work-dir", "old", *format_cfg_options({"model.data_preprocessor.cues": False}))
    assert "backbone and head are loaded" in mmskel(*command, "--finetune", "old")


def test_balanced_classes_are_sampled_uniformly():
    labels = LabelDataset([0] * 20 + [1] * 10)
    assert list(BalancedSampler(labels, seed=3)) == list(DisjointSampler(labels, seed=3))


def test_rare_class_is_oversampled_to_half_of_the_largest_and_sharded():
    labels = LabelDataset([0] * 200 + [1] * 10 + [2] * 100)
    sampler, index_counts = BalancedSampler(labels, seed=0), Counter()
    for epoch in range(50):
        sampler.set_epoch(epoch)
        index_counts.update(indices := list(sampler))
    assert len(indices) == 310 and len(index_counts) == 310
    class_fractions = np.bincount(labels, [index_counts[index] for index in range(310)]) / index_counts.total()
    np.testing.assert_allclose(class_fractions, [0.5, 0.25, 0.25], atol=0.01)
    sampler.rank, sampler.world_size, sampler.num_samples = 1, 3, 103
    assert list(sampler) == indices[1::3]


def make_boundary_gesture_clip(label, seed):
    """A march with a hand raised in the first tenth of the frames, in the last tenth, or never."""
    march = make_clip("march", seed, frames=40)
    march[:, [slice(4), slice(36, 40), slice(0)][label], [10, 11, 23, 24], 1] += 0.6
    return march


def make_approach_clip(label, seed):
    """Two marching persons whose distance decreases, increases or stays constant."""
    first, second = (make_clip("march", 2 * seed + index, frames=30) for index in range(2))
    gap = 1.5 + [-0.8, 0.8, 0][label] * np.linspace(0, 1, 30)[:, None, None]
    return np.concatenate([first, second - second[:, :, :1] + first[:, :, :1] + gap * (1, 0, 0)]).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stream", "build_keypoint"), [("joint", make_boundary_gesture_clip), ("bone", make_approach_clip)]
)
def test_default_config_learns_boundary_frames_and_interactions(stream, build_keypoint, tmp_path):
    clips = [Clip(str(index), build_keypoint(index % 3, index), label=index % 3) for index in range(78)]
    names = [sample.name for sample in clips]
    save_annotations(tmp_path / "a.pkl", clips, {"train": names[:48], "val": names[48:]}, LAYOUT, list("abc"))
    cfg = configure("tacnn", tmp_path / "a.pkl", tmp_path / "runs")
    assert evaluate(cfg, train(cfg, [stream], epochs=30)).fused["top1"] >= 0.9


@pytest.mark.parametrize(("crowded_count", "expected"), [(0, 1), (2, 1), (3, 3), (200, 3)])
def test_max_persons_covers_99_percent_of_the_clips_and_ignores_empty_rows(crowded_count, expected):
    person = make_clip("wave", 0, 8)
    row_counts = [(3, 0)] * crowded_count + [(1, 4)] * 5 + [(1, 0)] * (196 - crowded_count)
    clips = [Clip("", np.concatenate([person] * present + [0 * person] * empty)) for present, empty in row_counts]
    assert measure_max_persons(clips, NO_CLEANING) == expected
