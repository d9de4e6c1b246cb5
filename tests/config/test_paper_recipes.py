"""The input pipelines of the shipped configs, against numpy transcriptions of the reference pipelines."""

import numpy as np
import pytest
import torch
from helpers import make_clip
from scipy import stats
from scipy.spatial.transform import Rotation

from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel.errors import InputError
from mmskel.tasks import TaskName
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.config.loading import get_shipped_configs, load_config
from mmskel_ext.config.runs import expand_runs
from mmskel_ext.engine import RepeatSampler, SkeletonRunner
from mmskel_ext.models.data_preprocessor import SkeletonPreprocessor
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table, expand_uniform_sample
from mmskel_ext.tasks import OBJECTIVES

CLIP_LENGTHS = (1, 7, 52, 103, 201)
ANY_DATA_OPTIONS = {"model.data_preprocessor.layout": None, "model.cls_head.num_classes": None}


def build_preprocessor(name, **augment):
    options = load_config(name).model.data_preprocessor.to_dict()
    options["augment"] |= {"mix_ratio": 0, **augment}
    return SkeletonPreprocessor(num_classes=len(CLIP_LENGTHS), **options)


def preprocess_batch(preprocessor, clips, training, epoch=0):
    """Return the network's inputs, and the random samples of training."""
    table = draw_uniform_table(0, epoch, range(len(clips)))
    batch = {"inputs": clips, "labels": torch.arange(len(clips)), "augmentation_samples": table}
    return preprocessor(batch, training)["inputs"], AugmentationSamples.from_table(table)


def transcribe_nucla(clip, degrees_x, degrees_y, frame_indices):
    """Preprocess one ``clip`` (T, V, 3)."""
    points = (clip - clip[0, 1]).reshape(-1, 3).astype(float)
    points = Rotation.from_euler("y", degrees_y, degrees=True).apply(points)
    points = Rotation.from_euler("x", degrees_x, degrees=True).apply(points)
    points = 2 * (points - points.min(0)) / np.ptp(points, axis=0) - 1
    return points.reshape(clip.shape)[frame_indices]


@pytest.mark.parametrize("training", [False, True])
def test_nucla_input_matches_numpy(training):
    clips = [make_clip("kick", seed, 201)[:, :length, :20] for seed, length in enumerate(CLIP_LENGTHS)]
    inputs, samples = preprocess_batch(build_preprocessor("tacnn_nucla"), clips, training)
    frame_samples = expand_uniform_sample(samples.frames, 52).numpy()
    for index, (clip, length) in enumerate(zip(clips, CLIP_LENGTHS, strict=True)):
        degrees = 120 * samples.rotate[index, :2].numpy() - 60 if training else (0, 0)
        frames = np.sort(frame_samples[index] * length).astype(int) if training else np.arange(52) * (length - 1) // 51
        np.testing.assert_allclose(inputs.data[index, 0], transcribe_nucla(clip[0], *degrees, frames), atol=2e-5)


def test_detection_rejects_frames_that_are_drawn_at_random():
    with pytest.raises(InputError, match="frame_sampling"):
        OBJECTIVES[TaskName.DETECTION].validate_preprocessing(PreprocessConfig(frame_sampling="whole"), AugmentConfig())


def test_expanded_samples_are_uniform_and_independent():
    table = expand_uniform_sample(draw_uniform_table(0, 0, range(5000))[:, 0], 52).numpy()
    assert stats.kstest(table.ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(table.T) - np.eye(52)).max() < 0.06
    distinct_counts = [len(set(row)) for row in (40 * table).astype(int)]
    assert np.mean(distinct_counts) == pytest.approx(40 * (1 - (39 / 40) ** 52), abs=0.1)  # as with replacement


def test_ntu_training_input_matches_numpy():
    lengths = (40, 80, 200)
    clips = [make_clip("shake hands", seed, length) for seed, length in enumerate(lengths)]
    inputs, samples = preprocess_batch(build_preprocessor("tacnn_ntu60_xsub"), clips, training=True)
    for index, (clip, length) in enumerate(zip(clips, lengths, strict=True)):
        centered = (clip - clip[0, :, 1, None]).astype(float)
        pose = centered[0, 0]
        alignment, _ = Rotation.align_vectors(
            [[0, 0, 1], [1, 0, 0]], [pose[1] - pose[0], pose[8] - pose[4]], [np.inf, 1]
        )
        span = max((length - 1) * (1 - float(samples.crop[index]) / 2), min(63, length - 1))
        times = (length - 1 - span) * float(samples.start[index]) + np.linspace(0, span, 64)
        weights = np.maximum(0, 1 - np.abs(times[:, None] - np.arange(length)))
        rotation = Rotation.from_euler("xyz", 36 * samples.rotate[index].numpy() - 18, degrees=True) * alignment
        expected = np.einsum("lt,mtvc,dc->mlvd", weights, centered, rotation.as_matrix())
        np.testing.assert_allclose(inputs.data[index], expected, atol=5e-5)


@pytest.mark.parametrize(("up", "rotate"), [("y", (60, 60, 0)), ("z", (60, 0, 60))])
def test_vertical_first_never_leans_an_upright_body_sideways(up, rotate):
    clip = np.ones((1, 2, 25, 3), np.float32)
    clip[:, :, 3, "xyz".index(up)] += 1
    for vertical_first in (True, False):
        augment = {"rotate": rotate, "vertical_first": vertical_first}
        preprocessor = SkeletonPreprocessor("nturgb+d", 50, augment, up=up, clip_len=2, cleaning={})
        head = preprocess_batch(preprocessor, [clip] * 50, training=True)[0].data[:, 0, 0, 3]
        assert ((head[:, 0] / head.norm(dim=1)).abs().max() < 1e-6) == vertical_first


def test_only_the_authors_ntu_recipe_rotates_about_the_vertical_last():
    for name in get_shipped_configs():
        options = load_config(name).model.data_preprocessor
        follows_authors = options.get("up") == "z" and options.get("grid") is None
        assert name.endswith("_2d") or options.augment.vertical_first != follows_authors, name


@pytest.mark.slow
def test_a_run_that_began_without_vertical_first_resumes_without_it(ann_file, tmp_path):
    old_cfg, new_cfg = (configure("tacnn", ann_file, tmp_path, cfg_options={"train_cfg.max_epochs": 1}) for _ in "ab")
    del old_cfg.model.data_preprocessor.augment["vertical_first"]
    train(old_cfg)
    for epochs in (2, 3):
        (final,) = train(new_cfg, epochs=epochs, resume=True)
        assert load_config(final.with_name("config.py")).model.data_preprocessor.augment.vertical_first is False


def test_mixup_blends_clips_and_labels_by_one_beta_weight():
    clips = [make_clip("wave", 0, 30), make_clip("shake hands", 1, 50)]
    plain, mixup = (
        build_preprocessor("tacnn_ntu60_xsub", rotate=(0, 0, 0), **options)
        for options in ({}, {"mix_ratio": 1, "mixup_alpha": 2.0})
    )
    for epoch in range(3):
        (original, _), (mixed, samples) = (preprocess_batch(each, clips, True, epoch) for each in (plain, mixup))
        weights = torch.tensor(stats.beta.ppf(samples.mixup_weight, 2, 2), dtype=torch.float32)
        torch.testing.assert_close(mixed.labels[[0, 1], [1, 0]], weights, atol=0.01, rtol=0)
        expected = torch.einsum("nk,ktvc->ntvc", mixed.labels[:, :2], original.data[:, 0])
        torch.testing.assert_close(mixed.data[:, 0], expected)
        torch.testing.assert_close(mixed.data[:, 1], original.data[:, 1])  # only one clip has a second person


def test_repeat_sampler_yields_each_clip_five_times_in_a_new_order():
    sampler = RepeatSampler(range(7), times=5, seed=0)
    first_epoch = list(sampler)
    sampler.set_epoch(1)
    assert len(sampler) == 35 and first_epoch != list(sampler) and sorted(first_epoch) == sorted([*range(7)] * 5)
    with pytest.raises(InputError, match="times"):
        RepeatSampler(range(7), times=0)


@pytest.mark.slow
def test_nucla_recipe_exports(ann_file, tmp_path):
    cfg = configure("tacnn_nucla", ann_file, tmp_path, cfg_options=ANY_DATA_OPTIONS)
    export(train(cfg, epochs=1)[0], tmp_path / "model.onnx")
    np.testing.assert_allclose(evaluate(cfg, [tmp_path / "model.onnx"]).scores, evaluate(cfg, []).scores, atol=1e-4)


def test_nucla_recipe_trains_with_repeats_and_a_normal_head(ann_file, tmp_path):
    options = ANY_DATA_OPTIONS | {"train_cfg.max_epochs": 1, "optim_wrapper.optimizer.lr": 0.0}
    runner = SkeletonRunner.from_cfg(expand_runs(configure("tacnn_nucla", ann_file, tmp_path, cfg_options=options))[0])
    model = runner.train()
    assert runner.iter == -(-5 * 24 // 16) and not model.cls_head.fc.bias.any()
    assert stats.kstest(model.cls_head.fc.weight.detach().flatten(), stats.norm(0, 0.01).cdf).pvalue > 0.001
