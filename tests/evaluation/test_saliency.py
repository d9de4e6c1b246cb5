"""Hand-written models, whose input dependence is known."""

from functools import partial

import numpy as np
import pytest
from helpers import make_clip

from mmskel.data.metadata import NO_CLEANING
from mmskel.inference.model import load_model
from mmskel_ext.apis.saliency import compute_class_saliency
from mmskel_ext.datasets.synthetic import CLASSES, LAYOUT
from mmskel_ext.evaluation.saliency import clean_and_trim_clip, compute_saliency

ELBOW, WRIST, KNEE = 5, 6, 13
ARMS, LEGS = [5, 6, 9, 10], [13, 14, 17, 18]  # two bones of each, of 25
FRAMES = 25  # the center frames of the five time bins are 2, 7, 12, 17 and 22


def make_model(log_odds):
    def score_clips(clips):
        odds = np.exp([log_odds(points.astype(float)) for points in clips])
        return np.stack([odds, np.ones_like(odds)], 1) / (1 + odds[:, None])

    return score_clips


@pytest.fixture
def static_clip():
    """A constant pose, in which freezing a joint would have no effect."""
    return make_clip("bow", frames=FRAMES)[:, :1].repeat(FRAMES, 1) + np.linspace(0, 1e-3, FRAMES)[:, None, None]


def test_saliency_finds_the_bone_and_time_bin_that_the_model_reads(static_clip):
    raised = static_clip.copy()
    raised[:, :, [WRIST, 7, 21, 22], 1] += 0.3
    raised[:, :, KNEE, 0] += 0.1  # differs between the classes too, but the model does not read it
    forearm = make_model(lambda joints: 10 * (joints[0, 17, WRIST, 1] - joints[0, 17, ELBOW, 1]))
    effect = compute_saliency(forearm, raised, [static_clip], 0, LAYOUT)
    assert effect[3, WRIST] == pytest.approx(3, rel=0.05)
    effect[3, WRIST] = 0
    assert np.abs(effect).max() < 1e-3


def test_translation_is_attributed_to_the_root(static_clip):
    walking = static_clip + np.linspace(0, 1, FRAMES)[:, None, None] * (1, 0, 0)
    distance = make_model(lambda joints: joints[0, 22, :, 0].mean() - joints[0, 2, :, 0].mean())
    effect = compute_saliency(distance, walking, [static_clip], 0, LAYOUT)
    assert np.argwhere(np.abs(effect) > 1e-3).tolist() == [[0, 0], [4, 0]]


def test_saliency_ignores_scale_position_heading_and_missing_joints(static_clip):
    incomplete = np.concatenate([2 * static_clip[..., ::-1] * (1, 1, -1) + 5, 0 * static_clip])
    incomplete[0, :3], incomplete[0, :, 3] = np.nan, 0
    extent = make_model(lambda joints: np.ptp(joints[0], axis=1).mean())
    effect = compute_saliency(extent, static_clip, [clean_and_trim_clip(incomplete, LAYOUT, NO_CLEANING)], 0, LAYOUT)
    assert np.abs(effect).max() < 1e-3


@pytest.mark.parametrize(("name", "limbs"), [("wave", ARMS), ("kick", LEGS)])
def test_trained_model_saliency_concentrates_on_the_moving_limbs(tacnn_dir, name, limbs):
    by_class = {
        label: [partial(make_clip, action, seed, 20) for seed in range(4)] for label, action in enumerate(CLASSES)
    }
    fractions = compute_class_saliency(load_model(tacnn_dir / "joint"), by_class, CLASSES.index(name), 4).fractions
    assert fractions[:, limbs].sum() > 0.5
