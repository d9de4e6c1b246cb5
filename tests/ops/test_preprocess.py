import numpy as np
import pytest
import torch
from helpers import make_clip
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mmskel.data.metadata import NO_CLEANING, AugmentConfig, PreprocessConfig
from mmskel.data.metadata.preprocessing import STREAMS
from mmskel.layouts import get_layout
from mmskel_ext import InputError
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.batching import PackedClips, is_mostly_padding, pad_clips
from mmskel_ext.ops.geometry import build_rotation_matrix
from mmskel_ext.ops.preprocess import Preprocessor

NTU = get_layout("nturgb+d")
PAPER = {"center": "frame", "upright": (0, 1), "facing": (4, 8), "up": "z", "scale": "metres", "test_crop": 0.95}
AUGMENTATION = {"crop": 0.5, "rotate": (20, 30, 10), "scale": (0.8, 1.2), "stretch": 0.1, "mirror": 0.5, "swap": 0.5}
AUGMENTATION |= {"ends": 0.3, "warp": 0.9}


def make_preprocessor(augment=None, **settings):
    return Preprocessor(NTU, PreprocessConfig(**settings), AugmentConfig(**augment or {}))


def preprocess_clip(raw, **settings):
    return make_preprocessor(**settings)(pad_clips([raw]))[0][0].numpy()


def interpolate_frames(raw, times):
    return np.apply_along_axis(lambda track: np.interp(times, np.arange(len(track)), track), 1, raw)


def test_the_papers_ntu_input_matches_a_plain_numpy_version():
    raw = make_clip("shake hands").astype(float)
    centered = raw - raw[0, :, 1][None, :, None]
    first = centered[0, 0]
    rotation_matrix, _ = Rotation.align_vectors(
        [[0, 0, 1], [1, 0, 0]], [first[1] - first[0], first[8] - first[4]], [np.inf, 1]
    )
    expected = interpolate_frames(
        centered @ rotation_matrix.as_matrix().T, np.linspace(0.025, 0.975, 64) * (raw.shape[1] - 1)
    )
    np.testing.assert_allclose(preprocess_clip(raw, **PAPER), expected, atol=2e-5)


@pytest.mark.parametrize("stream", STREAMS)
def test_each_stream_matches_its_definition(stream):
    joints = preprocess_clip(make_clip(), clip_len=20)
    expected = joints - joints[:, :, NTU.parents] if "bone" in stream else joints
    if "motion" in stream:
        expected = np.diff(expected, axis=1, append=expected[:, -1:])
    np.testing.assert_allclose(preprocess_clip(make_clip(), clip_len=20, stream=stream), expected, atol=1e-5)


def test_a_root_bone_is_the_roots_position_and_other_bones_are_unchanged():
    raw, root = make_clip("shake hands"), 0
    expected = preprocess_clip(raw, stream="bone")
    expected[:, :, root] = preprocess_clip(raw)[:, :, root]
    assert NTU.parents[root] == root and expected[1, :, root].any()
    np.testing.assert_allclose(preprocess_clip(raw, stream="bone", root_bone=True), expected, atol=1e-6)


@pytest.mark.parametrize("center", ["clip", "frame"])
def test_centering_on_all_uses_the_midpoint_in_any_person_order(center):
    raw = make_clip("shake hands", frames=64)
    settings = {"center": center, "center_on": "all", "scale": "metres", "max_persons": 3}
    midpoint = raw[:, : 1 if center == "clip" else None, NTU.center].mean(0)
    np.testing.assert_allclose(preprocess_clip(raw, **settings), raw - midpoint[:, None], atol=1e-5)
    with_an_empty_slot = np.stack([raw[1], 0 * raw[0], raw[0]])
    np.testing.assert_allclose(
        preprocess_clip(with_an_empty_slot, **settings)[[1, 0]], raw - midpoint[:, None], atol=1e-5
    )
    np.testing.assert_array_equal(
        preprocess_clip(raw[:1], **settings), preprocess_clip(raw[:1], **settings | {"center_on": "first"})
    )


def test_the_midpoint_does_not_jump_when_a_person_leaves():
    raw = make_clip("shake hands", frames=64)
    left, stayed = raw.copy(), raw.copy()
    left[1, 40:], stayed[1, 40:] = 0, raw[1, 39]
    settings = {"center": "frame", "center_on": "all", "scale": "metres"}
    np.testing.assert_allclose(preprocess_clip(left, **settings)[0], preprocess_clip(stayed, **settings)[0], atol=1e-5)


def test_default_scale_is_the_mean_bone_and_box_scale_fills_each_axis():
    joints = preprocess_clip(make_clip())
    assert np.linalg.norm(joints - joints[:, :, NTU.parents], axis=-1)[..., 1:].mean() == pytest.approx(1, abs=0.01)
    box = preprocess_clip(make_clip(), scale="box").reshape(-1, 3)
    np.testing.assert_allclose([box.min(0), box.max(0)], [[-1] * 3, [1] * 3], atol=1e-6)


@pytest.mark.parametrize("settings", [{}, PAPER, {"scale": "box"}])
def test_units_do_not_matter(settings):
    np.testing.assert_allclose(
        preprocess_clip(make_clip() * 1000, **settings), preprocess_clip(make_clip(), **settings), atol=2e-5
    )


@pytest.mark.parametrize("missing", [0, np.nan, np.inf])
def test_empty_frames_are_dropped(missing):
    raw = make_clip()
    with_gaps = np.insert(raw, [0, 0, 0, 9, 9, raw.shape[1]], missing, axis=1)
    np.testing.assert_array_equal(preprocess_clip(with_gaps, **PAPER), preprocess_clip(raw, **PAPER))


def test_a_missing_joint_is_zero_and_other_joints_are_unchanged():
    raw = make_clip()
    scored = np.concatenate([raw, np.ones_like(raw[..., :1])], -1)
    scored[:, :, 7, 3] = -1
    expected = preprocess_clip(raw, **PAPER)
    expected[:, :, 7] = 0
    np.testing.assert_array_equal(preprocess_clip(scored, **PAPER), expected)


def test_a_missing_center_joint_is_replaced_from_the_nearest_frame():
    raw = make_clip("bow", frames=64)
    with_missing_joint = raw.copy()
    with_missing_joint[0, :3, 1] = np.nan
    actual = preprocess_clip(with_missing_joint, center="frame", scale="metres")
    np.testing.assert_allclose(actual[0, :3, 3], raw[0, :3, 3] - raw[0, 3, 1], atol=1e-5)


def test_a_moving_person_is_selected_before_a_still_one_without_sort_persons():
    actor = make_clip(frames=30)
    scene = np.concatenate([actor[:, :1].repeat(30, 1) + np.float32([4, 0, 0]), actor])
    settings = {"max_persons": 1, "cleaning": NO_CLEANING}
    np.testing.assert_array_equal(preprocess_clip(scene, **settings), preprocess_clip(actor, **settings))


def test_the_persons_with_most_valid_joints_are_selected_in_file_order():
    a, b, passer_by = (make_clip(seed=seed, frames=30)[0] for seed in range(3))
    a[-2:], passer_by[10:] = 0, 0
    crowd = np.stack([0 * a, passer_by, a, b])
    np.testing.assert_array_equal(preprocess_clip(crowd), preprocess_clip(np.stack([a, b])))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 40)), min_size=1, max_size=5), st.integers(0, 99))
def test_a_clip_does_not_depend_on_its_batch_or_on_how_the_batch_is_made(sizes, seed):
    rng = np.random.default_rng(seed)
    clips = [rng.normal(2, 0.3, (m, t, 25, 3)).astype(np.float32) for m, t in sizes]
    for raw in clips:
        raw[rng.random(raw.shape[:3]) < 0.2] = rng.choice([0, np.nan])
    extra_settings = {"center_on": "all", "root_bone": True} if seed % 2 else {}
    preprocessor, index = (
        make_preprocessor(AUGMENTATION, clip_len=16, stream="bone_motion", **PAPER, **extra_settings),
        np.arange(len(clips)),
    )
    samples = AugmentationSamples.from_table(draw_uniform_table(seed, 3, index))
    packed = PackedClips(clips, torch.device("cpu")).get_batch(index)
    variants = [
        preprocessor.sample_frames(pad_clips(clips), samples),
        preprocessor.sample_frames(packed, samples),
        preprocessor.sample_frames_per_clip(clips, samples),
    ]
    padded, *others = (
        preprocessor.build_network_input(preprocessor.augment_clips(sampled, samples)) for sampled in variants
    )
    assert padded.isfinite().all()
    for other in others:
        torch.testing.assert_close(other, padded, atol=1e-4, rtol=1e-4)


def test_one_long_clip_does_not_pad_the_others():
    short = [np.zeros((1, 50, 25, 3))] * 63
    assert is_mostly_padding([*short, np.zeros((2, 10_000, 25, 3))]) and not is_mostly_padding(short)


def test_training_crops_cover_half_to_all_and_at_least_64_frames():
    raw = make_clip(frames=200)
    raw[0, :, 3, 0] = raw[0, 0, 1, 0] + np.arange(200) / 200
    preprocessor, samples = (
        make_preprocessor({"crop": 0.5, "min_frames": 64}, scale="metres"),
        AugmentationSamples.from_table(draw_uniform_table(0, 0, range(200))),
    )
    for frames, min_span in ((200, 99.5), (80, 63), (40, 39)):
        head = 200 * preprocessor.sample_frames(pad_clips([raw[:, :frames]] * 200), samples).points[:, 0, :, 3, 0]
        spans = head[:, -1] - head[:, 0]
        assert min_span - 0.01 <= spans.min() < min_span + 4 and frames - 5 < spans.max() <= frames - 0.99


def sample_relative_times(augment, count=400):
    """Return the relative positions (count, 64), from 0 to 1, at which training samples a clip."""
    raw = make_clip(frames=101)
    raw[0, :, 3, 0] = raw[0, 0, 1, 0] + np.linspace(0, 1, 101)
    samples = AugmentationSamples.from_table(draw_uniform_table(0, 0, range(count)))
    return (
        make_preprocessor(augment, scale="metres")
        .sample_frames(pad_clips([raw] * count), samples)
        .points[:, 0, :, 3, 0]
        .numpy()
    )


def test_each_end_moves_in_or_holds_the_outermost_frame():
    times = sample_relative_times({"ends": 0.3})
    assert (np.diff(times) > -1e-5).all() and times.min() > -1e-5 and times.max() < 1 + 1e-5
    starts, stops = times[:, 0], 1 - times[:, -1]
    assert abs(np.corrcoef(starts, stops)[0, 1]) < 0.15
    for gaps in (starts, stops):
        np.testing.assert_allclose(np.quantile(gaps, [0.4, 0.75, 1]), [0, 0.15, 0.3], atol=0.03)
    assert (times < 1e-5).mean(1).max() == pytest.approx(0.3, abs=0.04)


def test_a_warp_keeps_the_ends_and_the_order_and_changes_the_speed_within_its_limit():
    times = sample_relative_times({"warp": 0.9})
    np.testing.assert_allclose(times[:, [0, -1]] - [0, 1], 0, atol=1e-5)
    log_speed = np.log(63 * np.diff(times))
    np.testing.assert_allclose(log_speed[:, 0], -log_speed[:, -1], atol=0.02)
    np.testing.assert_allclose(np.quantile(log_speed[:, 0], [0, 0.5, 1]), [-0.9, 0, 0.9], atol=0.1)


def test_a_warp_of_every_frame_equals_that_of_as_many_samples():
    raw, samples = pad_clips([make_clip(frames=20)]), AugmentationSamples.from_table(draw_uniform_table(0, 0, [0]))
    kept, sampled = (
        make_preprocessor({"warp": 0.9}, clip_len=frames).sample_frames(raw, samples).points for frames in (None, 20)
    )
    torch.testing.assert_close(kept, sampled, atol=1e-4, rtol=0)


def test_ends_that_could_cross_are_rejected():
    with pytest.raises(InputError, match="ends"):
        make_preprocessor({"ends": 0.6})


def test_several_test_clips_run_from_the_start_to_the_end():
    raw = make_clip(frames=41)
    views, _ = make_preprocessor(num_clips=3, clip_len=16, scale="metres")(pad_clips([raw]))
    for view, start in zip(views, (0, 2, 4), strict=True):
        np.testing.assert_allclose(
            view, interpolate_frames(raw - raw[0, 0, 1], np.linspace(start, start + 36, 16)), atol=1e-5
        )


def test_mirroring_swaps_left_and_right():
    preprocessor = make_preprocessor({"mirror": 1.0})
    joints = preprocessor.sample_frames(pad_clips([make_clip()]))
    mirrored = preprocessor.augment_clips(joints, AugmentationSamples.from_table(draw_uniform_table(0, 0, [0]))).points
    torch.testing.assert_close(mirrored[..., 7, :], joints.points[..., 11, :] * torch.tensor([-1, 1, 1]))


def test_rotation_matches_scipy():
    angles = torch.tensor([[0.3, -0.7, 1.1]])
    np.testing.assert_allclose(
        build_rotation_matrix(angles, 3), Rotation.from_euler("xyz", angles).as_matrix(), atol=1e-6
    )


def test_augmentation_samples_are_uniform_and_keyed_on_seed_epoch_and_clip():
    table = draw_uniform_table(1, 2, range(5000))
    assert torch.equal(table[[7, 3]], draw_uniform_table(1, 2, [7, 3]))
    columns = torch.cat([table, draw_uniform_table(1, 3, range(5000)), draw_uniform_table(2, 2, range(5000))], 1)
    assert (columns.T.corrcoef() - torch.eye(columns.shape[1])).abs().max() < 0.07
    assert (table.quantile(torch.tensor([0.1, 0.5, 0.9]), 0).T - torch.tensor([0.1, 0.5, 0.9])).abs().max() < 0.03


@pytest.mark.parametrize("bad", [{"stream": "b"}, {"grid": 10**6}, {"clip_len": 10**9}, {"clip_length": 16}])
def test_bad_settings_are_rejected(bad):
    with pytest.raises(InputError):
        PreprocessConfig.from_dict(bad)
