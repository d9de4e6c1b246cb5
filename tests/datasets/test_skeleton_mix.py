import numpy as np
import pytest
import torch
from helpers import POSEC3D, STGCNPP, load_mmaction_config, make_clip, write_edited_pickle
from mmaction.registry import MODELS
from mmengine.runner import Runner

from mmskel.layouts import get_layout
from mmskel_ext import InputError
from mmskel_ext.datasets import SkeletonMix
from mmskel_ext.models import SkeletonMixBlending, SkeletonPreprocessor
from mmskel_ext.ops.augmentation_samples import draw_uniform_table

LEGS = [0, *range(12, 20)]
TRUNK = [joint for joint in range(25) if joint not in LEGS]


def mix_clips(upper, lower, layout=None):
    transform = SkeletonMix(3, layout, ratio=1)
    transform({**lower, "label": 2})
    return transform({**upper, "label": np.int64(0)})


def test_legs_are_resampled_in_time_and_aligned_to_the_pelvis():
    upper, lower = make_clip("wave", frames=21), make_clip("kick", 1, frames=41)
    actual = mix_clips({"keypoint": upper.copy()}, {"keypoint": lower})
    np.testing.assert_array_equal(actual["keypoint"][:, :, TRUNK], upper[:, :, TRUNK])
    expected = lower[:, ::2, LEGS] - lower[:, ::2, :1] + upper[:, :, :1]
    np.testing.assert_allclose(actual["keypoint"][:, :, LEGS], expected, atol=1e-5)
    torch.testing.assert_close(actual["label"], torch.tensor([0.6, 0, 0.4]))


def test_unmatched_persons_are_not_mixed():
    two, one = make_clip("shake hands", frames=9), np.pad(make_clip("kick", frames=9), ((0, 1), (0, 0), (0, 0), (0, 0)))
    assert not mix_clips({"keypoint": one.copy()}, {"keypoint": two})["keypoint"][1].any()
    np.testing.assert_array_equal(mix_clips({"keypoint": two.copy()}, {"keypoint": one[:1]})["keypoint"][1], two[1])
    assert mix_clips({"keypoint": two.copy()}, {"keypoint": 0 * one})["label"].tolist() == [1, 0, 0]


def test_hand_layout_is_rejected():
    for build in (SkeletonMix, SkeletonMixBlending):
        with pytest.raises(InputError, match="lower body"):
            build(3, "shrec")


@pytest.mark.parametrize("batch", [2, 8, 64])
def test_one_clip_in_sixteen_is_mixed_at_any_batch_size(batch):
    torch.manual_seed(0)
    labels, points = torch.eye(batch), torch.rand(batch, 1, 1, 2, 25, 3) + 1
    blending = SkeletonMixBlending(batch)
    preprocessor = SkeletonPreprocessor("nturgb+d", batch, {"mix_ratio": 1 / 16}, clip_len=2)
    count = 1600 // batch
    blended = [blending.do_blending(points, labels)[1] for _ in range(count)]
    data = (
        {"inputs": points[:, 0], "labels": labels, "augmentation_samples": draw_uniform_table(0, step, range(batch))}
        for step in range(count)
    )
    for actual in (blended, [preprocessor(item, True)["inputs"].labels for item in data]):
        assert (torch.cat(actual).amax(1) < 1).float().mean() == pytest.approx(1 / 16, abs=0.018)


def record_training_batches(cfg):
    """Train with MMEngine's own runner, and return each step's inputs and labels."""
    runner, batches = Runner.from_cfg(cfg), []
    loss = runner.model.loss

    def record_batch(inputs, samples):
        batches.append((inputs.clone(), torch.stack([sample.gt_label for sample in samples])))
        return loss(inputs, samples)

    runner.model.loss = record_batch
    runner.train()
    assert len(batches) >= 2 and all(weight.isfinite().all() for weight in runner.model.parameters())
    return map(torch.cat, zip(*batches, strict=True))


@pytest.fixture
def write_static_poses(ann_file, tmp_path):
    """One motionless pose for each class, so that a label determines the expected joints."""

    def write_file(poses, **extra_keys):
        def replace_keypoints(data):
            del data["mmskel"]
            data["split"]["train"] = data["split"]["train"][:8]
            for record in data["annotations"]:
                record.update(keypoint=np.tile(poses[record["label"]], (1, record["total_frames"], 1, 1)))
                record.update({key: value(record) for key, value in extra_keys.items()})

        return write_edited_pickle(ann_file, tmp_path / "static.pkl", replace_keypoints)

    return write_file


@pytest.mark.parametrize("form", ["transform", "blending"])
def test_mixing_in_the_mmaction_stgcnpp_config(form, write_static_poses, tmp_path):
    poses = np.stack([make_clip("squat", seed)[0, 12] for seed in range(8)])
    cfg = load_mmaction_config(STGCNPP, write_static_poses(poses), tmp_path)
    cfg.randomness = dict(seed=0)
    cfg.default_hooks.checkpoint, cfg.model.backbone.base_channels, cfg.model.cls_head.in_channels = None, 18, 72
    if form == "transform":
        cfg.train_dataloader.dataset.dataset.pipeline.insert(0, dict(type="SkeletonMix", num_classes=60, ratio=1))
    else:
        blending = dict(type="SkeletonMixBlending", num_classes=60, ratio=1)
        cfg.model.data_preprocessor = dict(type="ActionDataPreprocessor", blending=blending)
    inputs, labels = record_training_batches(cfg)
    assert len(labels) == 16 and (labels.amax(1) < 1).sum() >= 12  # a clip may be mixed with its own repeat

    def compute_distances(pose, joints):  # MMAction2's pipeline rotates and translates each clip
        return np.linalg.norm(pose[joints, None] - pose[joints], axis=-1)

    for actual, label in zip(inputs[:, 0].numpy(), labels, strict=True):
        weights, classes = label.topk(2)
        upper, lower = classes if weights[1] else classes[[0, 0]]
        assert weights.tolist() in ([1, 0], pytest.approx([0.6, 0.4])) and not actual[1].any()
        np.testing.assert_allclose(
            compute_distances(actual[0, 5], [0, *TRUNK]), compute_distances(poses[upper], [0, *TRUNK]), atol=1e-4
        )
        np.testing.assert_allclose(
            compute_distances(actual[0, 5], LEGS), compute_distances(poses[lower], LEGS), atol=1e-4
        )


def test_mixing_in_the_mmaction_posec3d_config(write_static_poses, tmp_path):
    poses = np.random.default_rng(0).uniform(100, 400, (8, 17, 2)).astype(np.float32)
    path = write_static_poses(
        poses,
        keypoint_score=lambda record: np.full((1, record["total_frames"], 17), 0.35 + record["label"] / 12, np.float32),
        img_shape=lambda record: (480, 640),
    )
    cfg = load_mmaction_config(POSEC3D, path, tmp_path)
    cfg.randomness = dict(seed=0)
    cfg.default_hooks.checkpoint = None
    cfg.model.backbone.update(base_channels=4, stage_blocks=(1, 1, 1))
    cfg.model.cls_head.in_channels = 64
    pipeline, joints = cfg.train_dataloader.dataset.dataset.pipeline, []
    pipeline.insert(0, dict(type="SkeletonMix", num_classes=60, ratio=1))
    pipeline.insert(1, lambda results: joints.append(results["keypoint"][0, 0].copy()) or results)
    cfg.train_dataloader.dataset.dataset.pipeline = [
        s for s in pipeline if callable(s) or s["type"] != "RandomResizedCrop"
    ]
    object.__setattr__(cfg, "_format_python_code", False)
    heatmaps, labels = record_training_batches(cfg)
    legs = list(get_layout("coco").lower_body)
    assert legs == list(range(11, 17)) and (labels.amax(1) < 1).sum() >= 12
    for actual, heatmap, label in list(zip(joints, heatmaps[:, 0], labels, strict=True))[1:]:
        if label.max() == 1:  # mixed with its own repeat
            continue
        upper, lower = label.topk(2).indices.tolist()
        assert label[[upper, lower]].tolist() == pytest.approx([0.6, 0.4])
        offset = poses[upper, 11:13].mean(0) - poses[lower, 11:13].mean(0)
        np.testing.assert_allclose(actual, np.concatenate([poses[upper, :11], poses[lower, 11:] + offset]), atol=1e-3)
        peaks = heatmap.flatten(1).amax(1) / torch.tensor([0.35 + upper / 12] * 11 + [0.35 + lower / 12] * 6)
        assert peaks.min() > 0.45 and peaks.max() <= 1.001  # a peak is the confidence, reduced by a subpixel offset


def test_blending_keeps_confidences_with_their_joints():
    inputs = torch.rand(2, 1, 1, 4, 17, 3) + 0.1
    blending = MODELS.build(dict(type="SkeletonMixBlending", num_classes=2, ratio=1))
    actual, _ = blending.do_blending(inputs, torch.eye(2))
    assert torch.equal(actual[..., 11:, 2], inputs.flip(0)[..., 11:, 2]) and torch.equal(
        actual[..., :11, :], inputs[..., :11, :]
    )
