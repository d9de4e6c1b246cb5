import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from mmskel_ext.ops.clip_statistics import compute_clip_statistics, count_statistics, fit_ridge, standardize_statistics
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.geometry import limit_travel


def test_statistics_match_numpy_with_missing_joints_filled_by_their_mean():
    data = np.random.default_rng(0).normal(size=(16, 3, 2)).astype(np.float32)
    data[5:9, 1] = np.nan
    filled = np.where(np.isnan(data), np.nanmean(data, 0), data)
    expected = [filled.mean(0), filled.std(0), filled.max(0), filled.min(0), abs(np.diff(filled, axis=0)).mean(0)]
    expected += list(filled.reshape(4, 4, 3, 2).mean(1))
    actual = compute_clip_statistics(torch.tensor(np.nan_to_num(data))[None, None], torch.ones(1, 1).bool(), False)
    np.testing.assert_allclose(actual[0], expected, atol=1e-6)


@given(st.integers(0, 1000), st.integers(2, 21))
def test_statistics_ignore_the_order_of_persons_and_empty_slots(seed, frame_count):
    data = torch.randn(1, 2, frame_count, 3, 2, generator=torch.Generator().manual_seed(seed))
    expected = compute_clip_statistics(data, torch.ones(1, 2).bool(), True)
    shuffled = torch.cat([data[:, 1:], 0 * data[:, :1], data[:, :1]], 1)
    torch.testing.assert_close(compute_clip_statistics(shuffled, torch.tensor([[True, False, True]]), True), expected)
    assert expected.numel() == count_statistics(3, 2, 3)


def test_ridge_and_its_held_out_scores_match_scikit_learn():
    statistics = torch.randn(12, 9, 2, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    labels = np.array([0] * 6 + [1] * 4 + [2] * 2)
    targets, weights = np.eye(3)[labels], 4 / np.bincount(labels)[labels]
    solution, held_out_scores = fit_ridge(statistics, torch.tensor(targets))
    features = standardize_statistics(statistics, solution.mean, solution.scale).numpy()
    ridge = Ridge(0.3 * np.square(features - np.average(features, 0, weights)).sum(1).mean())
    np.testing.assert_allclose(solution.weight.T, ridge.fit(features, targets, weights).coef_, atol=1e-4)
    np.testing.assert_allclose(solution.bias, ridge.intercept_, atol=1e-4)
    for index, rest in enumerate(~np.eye(12, dtype=bool)):
        expected = ridge.fit(features[rest], targets[rest], weights[rest]).predict(features[[index]])[0]
        np.testing.assert_allclose(held_out_scores[index], expected, atol=1e-4)


def test_channel_that_separates_the_classes_outweighs_many_noisy_ones():
    statistics = torch.randn(120, 9, 4, 20, generator=torch.Generator().manual_seed(0))
    labels = torch.arange(120) % 2
    statistics[:, 0, :, 0] += 2 * labels[:, None]
    solution, _ = fit_ridge(statistics[:20], torch.eye(2)[labels[:20]])
    scores = standardize_statistics(statistics[20:], solution.mean, solution.scale) @ solution.weight + solution.bias
    assert (scores.argmax(1) == labels[20:]).float().mean() > 0.9


def test_one_clip_of_each_class_weights_all_channels_equally():
    statistics = torch.randn(5, 9, 4, 3, generator=torch.Generator().manual_seed(0))
    scale = fit_ridge(statistics, torch.eye(5))[0].scale.view(9, 4, 3)[:5, 0]
    weights = scale * (statistics[:, :5].var(0, correction=0).mean(1).sqrt() + 0.01)
    torch.testing.assert_close(weights, torch.full_like(weights, 10), atol=1e-3, rtol=0)


@pytest.mark.parametrize("distance", [0.01, 1.0, 100.0])
def test_travel_is_limited_without_changing_the_pose(distance):
    pose, path = torch.randn(1, 1, 1, 5, 2), torch.linspace(0, distance, 16).view(1, 1, 16, 1, 1) * torch.tensor([1, 0])
    points = limit_travel(Clips(pose + path, torch.ones(1, 1, 16, 5).bool()), 2.0).points
    radius = float(path[..., 0].std(correction=0))
    torch.testing.assert_close(points, pose + path / (1 + (radius / 2) ** 2) ** 0.5, atol=1e-4, rtol=0)
