"""The simulated tracking errors, each compared with the same clips without it."""

import numpy as np
import pytest
import torch
from helpers import make_clip

from mmskel.data.metadata import NO_CLEANING, AugmentConfig, PreprocessConfig
from mmskel.layouts import get_layout
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.batching import pad_clips
from mmskel_ext.ops.clips import mask_cleaned_clips
from mmskel_ext.ops.preprocess import Preprocessor
from mmskel_ext.ops.tracking_errors import TrackingErrors

LAYOUT, CLIP_COUNT = get_layout("nturgb+d"), 200
ERRORS = ("dropped_joints", "misplaced_joints", "side_swaps", "id_swaps", "onlookers")
SAMPLES = AugmentationSamples.from_table(draw_uniform_table(0, 0, range(CLIP_COUNT)))


def add_errors(action, **probabilities):
    """Return a batch of one repeated clip in two person slots, before and after the errors."""
    raw = make_clip(action, frames=16)
    clips = mask_cleaned_clips(pad_clips([np.concatenate([raw, 0 * raw])[:2]] * CLIP_COUNT))
    return clips, TrackingErrors(LAYOUT, AugmentConfig(**probabilities), 2)(clips, torch.ones(CLIP_COUNT), SAMPLES)


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_changes_the_given_fraction_of_clips(error):
    clean, actual = add_errors("shake hands" if error == "id_swaps" else "wave", **{error: 0.3})
    assert 0.17 < (actual.points != clean.points).flatten(1).any(1).float().mean() < 0.4
    assert torch.equal(actual.points.any(-1), actual.mask)


def test_swaps_only_permute_the_joints_of_a_frame():
    clean, actual = add_errors("shake hands", side_swaps=1, id_swaps=1)
    assert torch.equal(*(clips.points.transpose(1, 2).flatten(2, 3).sort(2).values for clips in (clean, actual)))
    clean, actual = add_errors("wave", side_swaps=1, id_swaps=1)
    assert (actual.points != clean.points).any((1, 3, 4)).float().mean(1).max() <= 0.5


def test_an_onlooker_only_fills_an_empty_slot():
    clean, actual = add_errors("wave", onlookers=1)
    assert torch.equal(actual.points[:, 0], clean.points[:, 0]) and actual.mask.all()
    assert torch.equal(*(clips.points for clips in add_errors("shake hands", onlookers=1)))


def test_errors_and_confidence_do_not_depend_on_the_batch():
    settings = PreprocessConfig(clip_len=16, cleaning=NO_CLEANING, confidence_scale=0.8)
    preprocessor = Preprocessor(LAYOUT, settings, AugmentConfig(**dict.fromkeys(ERRORS, 0.8), dropped_confidence=0.5))
    arrays = [make_clip(action, seed) for seed, action in enumerate(["wave", "shake hands", "kick", "wave"])]
    arrays = [np.concatenate([raw, np.full_like(raw[..., :1], 0.2)], -1) for raw in arrays]
    samples = AugmentationSamples(*(field[:4] for field in SAMPLES))
    batched = preprocessor.sample_frames(pad_clips(arrays), samples)
    torch.testing.assert_close(
        batched.zero_missing(), preprocessor.sample_frames_per_clip(arrays, samples).zero_missing()
    )
    inputs, _ = preprocessor(pad_clips(arrays[:1]))
    torch.testing.assert_close(inputs[..., -1], torch.full(inputs.shape[:-1], 0.75))
