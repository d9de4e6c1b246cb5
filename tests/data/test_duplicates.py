import numpy as np
import pytest

from mmskel.data import sketches
from mmskel.data.clip import Clip
from mmskel.data.duplicates import group_duplicates
from mmskel.data.fingerprints import compute_fingerprint

# Each takes coordinates and the number of decimals that is coarse in their unit.
COPIES = {
    "float16": lambda keypoint, decimals: keypoint.astype(np.float16),
    "rounded": lambda keypoint, decimals: keypoint.round(decimals),
    "truncated": lambda keypoint, decimals: np.trunc(keypoint * 10**decimals) / 10**decimals,
    "trimmed at the start": lambda keypoint, decimals: keypoint[:, 5:],
    "trimmed at both ends": lambda keypoint, decimals: keypoint[:, 4:-5],
    "float16, rounded, trimmed": lambda keypoint, decimals: np.float64(np.float16(keypoint)).round(decimals)[:, 1:-2],
    "rounded, float16, padded": lambda keypoint, decimals: np.pad(
        keypoint.round(decimals).astype(np.float16), ((1, 0), (0, 40), (0, 0), (0, 0)), constant_values=np.nan
    ),
}


def make_walk(seed, frame_count=24, scale=100):
    rng = np.random.default_rng(seed)
    return scale * (rng.uniform(2, 4, (17, 2)) + rng.normal(0, 0.03, (1, frame_count, 17, 2)).cumsum(1))


def make_clips(arrays):
    return [Clip(str(index), array.astype(np.float32)) for index, array in enumerate(arrays)]


def count_groups(arrays):
    return len(set(group_duplicates(make_clips(arrays))))


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize(("scale", "decimals"), [(100, 0), (1, 2)])
def test_a_copy_takes_the_key_of_its_original(copy, scale, decimals):
    originals = [make_walk(seed, 20 + 7 * seed, scale) for seed in range(20)]
    clips = make_clips([*(COPIES[copy](original, decimals) for original in originals), *originals])
    assert group_duplicates(clips) == [compute_fingerprint(clip) for clip in clips[20:]] * 2


def test_copies_that_are_trimmed_at_opposite_ends_are_duplicates():
    assert count_groups([make_walk(0)[:, 2:], make_walk(0)[:, :-3]]) == 1


def test_a_rounded_single_frame_is_a_duplicate():
    assert count_groups([make_walk(0, 1), make_walk(0, 1).round(1), make_walk(1, 1)]) == 2


@pytest.mark.parametrize("stride", [24, 23, 12])
def test_consecutive_clips_of_a_recording_are_distinct(stride):
    recording = make_walk(0, 600)
    assert count_groups([recording[:, start * stride :][:, :24] for start in range(20)]) == 20


@pytest.mark.parametrize("action", [slice(0, 4), slice(30, 33), slice(96, 100), slice(0, 30)])
def test_clips_that_share_most_frames_of_a_still_pose_are_distinct(action):
    arrays = [make_walk(0, 1).repeat(100, 1) for _ in range(20)]
    for seed, array in enumerate(arrays[1:]):
        array[:, action] += np.random.default_rng(seed).normal(0, 20, array[:, action].shape)
    assert count_groups(arrays) == 20


@pytest.mark.parametrize("decimals", [0, 6])
def test_clips_of_a_resting_person_with_tracking_jitter_are_distinct(decimals):
    jitter = np.random.default_rng(0).normal(0, 0.3, (50, 1, 60, 17, 2))
    assert count_groups((make_walk(0, 1) + jitter).round(decimals)) == 50


def test_only_clips_with_a_similar_center_frame_are_compared(monkeypatch):
    compared = []
    verify = sketches._verify_candidates
    monkeypatch.setattr(sketches, "_verify_candidates", lambda *args: compared.append(args[1]) or verify(*args))
    assert count_groups([*map(make_walk, range(500)), make_walk(7)[:, 1:]]) == 500
    assert sum(map(len, compared)) == 2


def test_sketch_equals_the_value_that_checkpoints_store():
    keypoint = np.arange(1, 97, dtype=np.float32).reshape(1, 12, 4, 2) ** 2 / 10
    (sketch,) = sketches.compute_sketches([Clip("a", keypoint)])
    assert (sketch.nbytes, *sketch.item()[:3]) == (70, 12, 1, False)
    assert [*sketch["center"][:2], *sketch["blocks"][-2:]] == pytest.approx(
        [171.313, 119.5841, 271.8966, 393.8505], abs=1e-3
    )
