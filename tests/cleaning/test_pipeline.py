"""The rules of stored models. Each error is injected into a clean clip, so the clean clip is the oracle."""

import numpy as np
import pytest
import torch
from helpers import make_clip
from hypothesis import given
from hypothesis import strategies as st

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.clip import Clip
from mmskel.data.metadata import LEGACY_CLEANING, CleaningConfig
from mmskel.data.valid_mask import compute_pose_mask, compute_valid_mask
from mmskel.io.mend import mend
from mmskel_ext.datasets.synthetic import CLASSES
from mmskel_ext.ops.batching import pad_clips
from mmskel_ext.ops.clips import mask_cleaned_clips, select_persons

UNITS = pytest.mark.parametrize("unit", [0.2, 150], ids=["normalized", "pixels"])


def make_2d_clip(action="wave", seed=0, unit=150, frames=40):
    """Return positive coordinates (M, T, 25, 2)."""
    return (make_clip(action, seed, frames)[..., :2] + 3) * np.float32(unit)


def append_score(points, score):
    return np.concatenate([points, np.broadcast_to(score, points.shape[:-1])[..., None]], -1, dtype=np.float32)


def make_static_person(actor, offset, jitter=0.0):
    """Return the actor's first pose, translated by ``offset`` and repeated in every frame."""
    noise = np.random.default_rng(1).normal(0, jitter, actor.shape)
    return (actor[:, :1] + offset + noise).astype(np.float32)


def assert_unchanged(raw, dims):
    np.testing.assert_array_equal(mend(raw, dims), raw[..., :dims])


@pytest.mark.parametrize("action", CLASSES)
def test_clean_clips_are_unchanged_at_any_frame_rate_and_in_integer_pixels(action):
    for seed, frames in enumerate((1, 2, 5, 8, 60)):
        assert_unchanged(make_clip(action, seed, frames), 3)
        assert_unchanged(make_2d_clip(action, seed, 60, frames).round(), 2)


def test_static_poses_cuts_fast_translation_and_a_fixed_root_are_unchanged():
    wave = make_clip(frames=40)
    translation = np.arange(40, dtype=np.float32)[:, None, None] * 3
    for raw in (
        make_static_person(wave, 0),
        np.concatenate([make_static_person(wave, 0)[:, :9], make_static_person(wave, 5)], 1),
        np.concatenate([wave, wave[:, :4] + 9, wave - 9], 1),
        wave + translation,
        wave - wave[:, :, :1] + np.float32(0.5),
    ):
        assert_unchanged(raw, 3)
    assert Cleaner(LEGACY_CLEANING, 3).clean_clip(Clip("", wave)) is wave


def test_low_confidence_poses_are_masked_but_single_low_confidence_joints_are_not():
    points = make_2d_clip()
    score = np.random.default_rng(0).uniform(0.02, 0.4, points.shape[:-1])
    assert not mend(append_score(points, score), 2).any()
    score[:, 12:, :5] = 7.5
    valid_mask = mend(append_score(points, score), 2).any(-1)
    assert valid_mask[:, 12:].all() and not valid_mask[:, :12].any()
    assert_unchanged(append_score(points, 0.35), 2)


@pytest.mark.parametrize("unset", [0, np.nan])
def test_a_confidence_that_is_never_set_masks_no_joint(unset):
    points = make_2d_clip()
    score = np.full(points.shape[:-1], 0.9, np.float32)
    score[..., 5:], score[0, 30:, 2] = unset, unset
    assert np.argwhere(~compute_valid_mask(points, score)).tolist() == [[0, frame, 2] for frame in range(30, 40)]
    assert_unchanged(append_score(points, unset), 2)


def test_a_window_of_zero_confidence_is_empty_if_the_recording_has_confidences():
    score = np.ones((1, 40, 25), np.float32)
    score[:, 10:30] = 0
    assert Clip("", make_2d_clip(), score).slice_frames(slice(10, 30)).is_empty
    assert not Clip("", make_2d_clip(), 0 * score).slice_frames(slice(10, 30)).is_empty


@UNITS
@pytest.mark.parametrize("region", [np.s_[:, 21:], np.s_[8:20, 7], np.s_[:6], np.s_[::3, 3:5]], ids=str)
@pytest.mark.parametrize("point", [(-999, -999), (3.5, 3.5), (9, 0)])
def test_a_repeated_placeholder_point_is_masked(point, region, unit):
    for placeholder in ((-1, -1), np.multiply(point, unit)):
        corrupted, expected = make_2d_clip(unit=unit), make_2d_clip(unit=unit)
        corrupted[0][region], expected[0][region] = placeholder, 0
        np.testing.assert_array_equal(mend(corrupted, 2), expected)


@UNITS
@pytest.mark.parametrize("region", [0, -1, [0, 1, 2], [0, 9, 11, 20, 21], (0, 1), (np.s_[::4], 7)], ids=str)
@pytest.mark.parametrize("meters", [2, 1e4])
def test_hampel_filter_replaces_outlier_frames_and_joints(meters, region, unit):
    clean, corrupted = make_2d_clip("march", unit=unit), make_2d_clip("march", unit=unit)
    corrupted[0][region] += meters * unit
    gaps = [0, 1, 1, 1, 1, 1, 1, 1, 10, 40]
    actual = mend(np.insert(corrupted, gaps, np.nan, 1), 2)
    np.testing.assert_allclose(actual, np.insert(clean, gaps, 0, 1), atol=0.25 * unit)


@pytest.mark.parametrize("jitter", [0, 0.01, 0.05])
def test_a_bystander_is_removed_even_with_more_valid_joints(jitter):
    actor = make_clip("squat", frames=40)
    bystander = make_static_person(actor, (1.5, 0, 0), jitter)
    actor[:, :15] = actor[:, :, 20:] = 0
    for order in (1, -1):
        scene = np.concatenate([bystander, actor][::order])
        np.testing.assert_array_equal(mend(scene, 3), np.concatenate([0 * bystander, actor][::order]))


def test_a_passive_partner_is_kept_unless_the_model_has_one_person_slot():
    hands = make_clip("shake hands", frames=40)
    hands[0] = hands[0, 20]
    walker = make_clip("march", frames=40)
    approached = make_static_person(walker, (3.5, 0, 0))
    walker[..., 0] += np.linspace(0, 2.7, 40)[:, None]
    for scene in (hands, np.concatenate([approached, walker]), np.concatenate([approached, walker])[:, ::-1]):
        assert_unchanged(scene, 3)
        assert select_persons(mask_cleaned_clips(pad_clips([scene])), 1).tolist() == [[1]]


def test_a_short_moving_track_does_not_displace_a_static_person():
    passer_by = make_clip("march", frames=60)
    static_person = make_static_person(passer_by, (3, 0, 0), 0.01)
    passer_by[:, 12:] = 0
    scene = np.concatenate([passer_by, static_person])
    assert_unchanged(scene, 3)
    assert select_persons(mask_cleaned_clips(pad_clips([scene])), 1).tolist() == [[1]]


def make_corrupted_clip(rng):
    """Return up to three persons with a random mix of tracking errors."""
    frames = int(rng.integers(1, 30))
    actor = make_2d_clip(rng.choice(CLASSES), rng.integers(99), frames=frames)
    points = np.concatenate([make_static_person(actor[:1], 300, 1), actor])[rng.integers(2) :]
    for value in (0, np.nan, np.inf, -1, 77):
        points[rng.random(points.shape[:3]) < rng.choice([0, 0.1, 1], p=[0.5, 0.45, 0.05])] = value
    points[:, rng.random(frames) < 0.1] += 900
    return append_score(points, rng.random((*points.shape[:2], 1)) * rng.choice([0, 0.2, 1, 3], 25) * rng.integers(3))


@pytest.mark.parametrize("config", [LEGACY_CLEANING, CleaningConfig(0.05, 0.2, True, 4, True, False, True)])
@given(st.integers(0, 10**6))
def test_single_batched_and_tensor_cleaning_agree_with_the_empty_check(config, seed):
    rng, cleaner = np.random.default_rng(seed), Cleaner(config, 2, keeps_confidence=config.sort_persons)
    raw_arrays = [make_corrupted_clip(rng) for _ in range(3)]
    cleaned = list(map(cleaner.clean, raw_arrays))
    batched = cleaner.clean_arrays([*raw_arrays, raw_arrays[0][:, :0]])
    for actual, expected in zip(batched, [*cleaned, cleaned[0][:, :0]], strict=True):
        np.testing.assert_array_equal(actual, expected)
    for raw, expected in zip(raw_arrays, cleaned, strict=True):
        assert torch.equal(cleaner.clean(pad_clips([raw])), pad_clips([expected]))
        masked = Cleaner(CleaningConfig(placeholders=True), 2).clean(raw)
        assert Clip("", raw[..., :2], raw[..., 2]).is_empty == (not masked.any())


@given(st.integers(0, 2**32), st.floats(0, 0.5), st.floats(0, 0.5), st.booleans())
def test_pose_mask_equals_the_reduced_valid_mask(seed, pose_fraction, joint_fraction, has_score):
    rng, points = np.random.default_rng(seed), np.concatenate([make_2d_clip(seed=0), make_2d_clip(seed=1)])
    points[rng.random(points.shape[:2]) < pose_fraction] = rng.choice([0, 5000])
    points[rng.random(points.shape[:3]) < joint_fraction] = rng.choice([np.nan, 5000])
    score = rng.uniform(-0.2, 1, points.shape[:3]).astype(np.float32) if has_score else None
    np.testing.assert_array_equal(compute_pose_mask(points, score), compute_valid_mask(points, score).any(-1))
