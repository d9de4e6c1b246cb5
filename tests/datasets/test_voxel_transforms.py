import itertools

import numpy as np
import pytest
import torch
from helpers import make_clip
from hypothesis import given
from hypothesis import strategies as st
from mmaction.datasets import PreNormalize3D

from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel.layouts import get_layout
from mmskel_ext import InputError
from mmskel_ext.datasets import BoneInterpolate, Dilate, SkeletonMix, Voxelize
from mmskel_ext.ops.batching import pad_clips
from mmskel_ext.ops.clips import mask_raw_clips
from mmskel_ext.ops.preprocess import Preprocessor
from mmskel_ext.ops.voxels import build_point_sources, count_points_per_bone, voxelize_clips

STICK = {"joints": ["a", "b"], "bones": [["a", "b"]]}


def parse_rows(rows):
    """Return a mapping of cell -> {feature index: weight}."""
    actual = {}
    for row in np.asarray(rows).tolist():
        if any(row[7:]):
            assert tuple(row[:4]) not in actual
            features = actual[tuple(row[:4])] = {}
            for index, weight in zip(row[4:7], row[7:], strict=True):
                if weight:
                    features[index] = round(features.get(index, 0) + weight, 4)
    return actual


def run_transforms(keypoint, *transforms, **results):
    results["keypoint"] = np.array(keypoint, np.float32)
    for transform in transforms:
        results = transform(results)
    return results


def compute_cells(keypoint, *transforms, **results):
    return parse_rows(run_transforms(keypoint, *transforms, **results)["keypoint"][0])


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ("occupancy", [{0: 1}] * 3),
        ("person_and_joint", [{0: 1, 2: 1}, {0: 1, 3: 1}, {1: 1, 3: 1}]),
        ("person_joint", [{0: 1}, {1: 1}, {3: 1}]),
    ],
)
def test_equation_1_and_the_three_feature_strategies(features, expected):
    empty_frame = [[0, 0, 0]] * 2
    keypoint = [[[[1, 1, 1], [3, 2, 9]], empty_frame], [empty_frame, [[np.nan, 0, 0], [2, 1.3, 5]]]]
    actual = compute_cells(keypoint, Voxelize(grid=(2, 9, 5, 3), features=features))
    assert actual == dict(zip([(0, 0, 0, 0), (0, 8, 4, 2), (1, 4, 1, 1)], expected, strict=True))


def test_equation_2_and_joint_priority_in_collisions():
    stick = [[[[1, 1, 1], [5, 1, 1]]]]
    actual = compute_cells(stick, BoneInterpolate(STICK, 3), Voxelize(grid=5))
    assert actual == {(0, 0, 0, x): {k: v for k, v in {0: 1 - x / 4, 1: x / 4}.items() if v} for x in range(5)}
    assert compute_cells(stick, BoneInterpolate(STICK, 3), Voxelize(grid=2)) == {
        (0, 0, 0, 0): {0: 1},
        (0, 0, 0, 1): {1: 1},
    }
    assert run_transforms(stick, BoneInterpolate(STICK, 3), Voxelize(grid=2))["overlap"] == 2 / 5


def test_equation_3_and_priority_of_the_nearer_source():
    actual = compute_cells([[[[1, 1, 1], [4, 1, 1]]]], Voxelize(grid=4), Dilate(2))
    assert len(actual) == 2 * 13 - 2
    assert [actual[0, 0, 0, x] for x in range(-2, 4)] == [{0: 0.3333}, {0: 0.5}, {0: 1}, {0: 0.5}, {1: 0.5}, {1: 1}]
    assert actual[0, -2, 0, 3] == {1: 0.3333} and {cell[0] for cell in actual} == {0}


def test_points_for_each_bone_follow_its_length():
    assert count_points_per_bone(torch.tensor([2.0, 10.0, 0.0, 400.0]), 8) == [1, 5, 1, 8]


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([2, 3]))
def test_voxelize_matches_a_loop_and_ignores_a_shift(seed, frames, dims):
    rng = np.random.default_rng(seed)
    points = rng.integers(1, 34, (2, frames, 4, dims)) / 32
    points[0, 0, 0], points[1, -1, 0] = 1 / 32, 33 / 32
    valid_mask = rng.random(points.shape[:3]) < 0.8
    valid_mask[0, 0, 0] = valid_mask[1, -1, 0] = True
    expected = {}
    for t, m, v in itertools.product(range(frames), range(2), range(4)):
        if valid_mask[m, t, v]:
            unit = [t / max(1, frames - 1), *[0] * (3 - dims), *(points[m, t, v, ::-1] - 1 / 32)]
            expected.setdefault(tuple(np.floor(np.multiply(unit, 7) + 0.5)), {m * 4 + v: 1})
    for shift in (0, -64):
        assert compute_cells((points + shift) * valid_mask[..., None], Voxelize(grid=8)) == expected


def test_batched_path_matches_the_transforms():
    raws = [np.round(make_clip(action) * 256) / 256 for action in ("shake hands", "kick")]
    settings = PreprocessConfig(clip_len=None, grid=32, bone_points=3, dilation=1, scale="metres")
    batch, _ = Preprocessor(get_layout("nturgb+d"), settings, AugmentConfig())(pad_clips(raws))
    for raw, rows in zip(raws, batch, strict=True):
        assert parse_rows(rows) == compute_cells(raw, BoneInterpolate(points=3), Voxelize(32), Dilate(1))


def test_augmentation_acts_after_the_scaling_and_may_leave_the_grid():
    actual = np.array(list(compute_cells(make_clip(), Voxelize(33, scale=(1.5, 1.5)))))
    assert actual.min(0).tolist() == [0, -8, -8, -8] and actual.max(0).tolist() == [32, 40, 40, 40]


def test_rotation_is_about_the_grid_center():
    points = torch.tensor([[1.0, 1, 1], [5, 2, 3], [2, 5, 5]]).view(1, 1, 1, 3, 3)
    quarter_turn = torch.tensor([[[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]])
    actual = voxelize_clips(
        mask_raw_clips(points, 3), build_point_sources(3), (5,) * 4, "person_joint", 1, quarter_turn
    )
    assert actual.cells.tolist() == [[0, 0, 0, 4], [0, 2, 4, 3], [0, 4, 1, 0]]


def test_valid_joint_at_the_origin_is_kept():
    results = PreNormalize3D()({"keypoint": make_clip(frames=1), "total_frames": 1})
    assert not results["keypoint"][0, 0, 1].any()
    for transforms in ([], [BoneInterpolate(points=1)]):
        assert {1: 1} in compute_cells(results["keypoint"], *transforms, Voxelize(512), body_center=0).values()


def test_confidence_is_never_read_as_depth():
    joints = [[[[10, 10, 0.9], [20, 30, 0.2], [99, 99, -1]]]]
    assert compute_cells(joints, Voxelize(4), img_shape=(99, 99)) == {(0, 0, 0, 0): {0: 1}, (0, 0, 3, 3): {1: 1}}


@pytest.mark.parametrize("shape", [(1, 5, 25, 3), (1, 0, 25, 3), (0, 5, 25, 3)])
def test_a_clip_without_voxels_keeps_its_row(shape):
    rows = run_transforms(np.zeros(shape), BoneInterpolate(), Voxelize(), Dilate())["keypoint"]
    assert rows.shape == (1, 1, 10) and not rows.any()


def test_each_test_crop_is_voxelized_separately():
    raw = make_clip(frames=20)
    rows = run_transforms(raw, Voxelize(), num_clips=2)["keypoint"]
    assert [parse_rows(crop) for crop in rows] == [
        compute_cells(raw[:, :10], Voxelize()),
        compute_cells(raw[:, 10:], Voxelize()),
    ]


@pytest.mark.parametrize("order", [[Dilate()], [Voxelize(), BoneInterpolate()], [Voxelize(), SkeletonMix(8)]])
def test_wrong_pipeline_order_error_lists_the_valid_order(order):
    with pytest.raises(InputError, match="BoneInterpolate, Voxelize, Dilate"):
        run_transforms(make_clip(), *order, label=0)
