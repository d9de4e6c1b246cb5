import numpy as np
import pytest
import torch
from helpers import make_clip
from scipy.spatial.transform import Rotation

from mmskel.data.clip import Clip
from mmskel.data.metadata import NO_CLEANING, AugmentConfig, PreprocessConfig
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel_ext.config.measurements import measure_body_axes
from mmskel_ext.datasets.synthetic import CLASSES, LAYOUT
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.derived_features import compute_derived_features
from mmskel_ext.ops.preprocess import Preprocessor

PARENTS = torch.tensor(LAYOUT.parents)


def compute_body_axes(rotation):
    return torch.tensor(measure_body_axes([Clip(name, make_clip(name) @ rotation) for name in CLASSES], NO_CLEANING))


def make_scene(persons=2, seed=0):
    generator = torch.Generator().manual_seed(seed)
    points = torch.randn(1, persons, 5, 25, 3, generator=generator)
    return Clips(points, torch.rand(points.shape[:4], generator=generator) > 0.2)


def test_each_feature_equals_its_definition_on_valid_joints():
    clips = make_scene(persons=3)
    actual, mask = compute_derived_features(clips, PARENTS, None)[0].numpy(), clips.mask[0].numpy()
    points = np.where(mask[..., None], clips.points[0].numpy(), np.nan)
    bones = points - points[:, :, LAYOUT.parents]
    travel = points - np.nanmean(points, 1, keepdims=True)
    spread = np.nanmean(np.square(travel).sum(3), (1, 2))[:, None, None, None]
    others = np.stack([np.ma.masked_invalid(np.delete(points, index, 0)).mean(0).filled(np.nan) for index in range(3)])
    expected = [
        3 * bones / np.sqrt(np.square(bones).sum(3, keepdims=True) + 1e-3),
        2 * travel / np.sqrt(spread + 0.1),
        points - np.nanmean(points, 2, keepdims=True),
        others - points,
        np.linalg.norm(others - points, axis=3, keepdims=True),
    ]
    np.testing.assert_allclose(actual, np.nan_to_num(np.concatenate(expected, 3)), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_body_axes_and_body_frame_features_do_not_depend_on_the_viewpoint(seed):
    rotation = Rotation.random(random_state=seed).as_matrix().astype(np.float32)
    axes, clips = compute_body_axes(np.eye(3, dtype=np.float32)), make_scene(seed=seed)
    torch.testing.assert_close(compute_body_axes(rotation), axes, atol=2e-3, rtol=0)
    first, second = (
        compute_derived_features(Clips(x, clips.mask), PARENTS, axes)
        for x in (clips.points, clips.points @ torch.tensor(rotation))
    )
    torch.testing.assert_close(first[..., 9:18], second[..., 9:18], atol=1e-4, rtol=0)
    assert not torch.allclose(first[..., :9], second[..., :9], atol=0.1)


def test_body_axes_point_along_and_across_a_standing_figure():
    standing = make_clip("kick")[0, 0]
    lines = compute_body_axes(np.eye(3, dtype=np.float32)).numpy() @ standing
    for line, (start, end) in zip(lines, [(0, 3), (4, 8)], strict=True):
        expected = standing[end] - standing[start]
        assert abs(line @ expected) > 0.85 * np.linalg.norm(line) * np.linalg.norm(expected)


@pytest.mark.parametrize("channels", ["xy", "xyz"])
def test_a_layout_without_bones_has_derived_features(channels):
    layout = Layout.from_dict({"joints": list("abcd"), "bones": [], "channels": channels}, "dots")
    preprocessor = Preprocessor(layout, PreprocessConfig(clip_len=16, cues=True), AugmentConfig())
    data, _ = preprocessor(torch.rand(2, 1, 9, 4, len(channels)))
    assert data.shape == (2, 1, 16, 4, preprocessor.num_channels) and data.isfinite().all()


def test_a_cut_shifts_all_persons_equally_from_one_frame_on():
    preprocessor = Preprocessor(LAYOUT, PreprocessConfig(), AugmentConfig(cut=0.25))
    still = Clips(torch.zeros(400, 2, 16, 25, 3), torch.ones(400, 2, 16, 25, dtype=torch.bool))
    moved = preprocessor.augment_clips(
        still, AugmentationSamples.from_table(draw_uniform_table(0, 0, range(400)))
    ).points
    jump_counts = moved[:, 0, :, 0].diff(dim=1).any(2).sum(1)
    assert (moved == moved[:, :1, :, :1]).all() and jump_counts.max() == 1 and 70 < jump_counts.sum() < 120


@pytest.mark.parametrize("options", [{"confidence_scale": 1.0, "grid": 32}, {"body_axes": ((0.5, 0.5), (0.5, -0.5))}])
def test_incompatible_feature_options_are_rejected(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Preprocessor(LAYOUT, PreprocessConfig(**options), AugmentConfig())
