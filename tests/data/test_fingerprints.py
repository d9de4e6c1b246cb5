"""Checkpoints store fingerprints, and splits are drawn from them. The expected values come from commit 13e8803."""

import math

import numpy as np
import pytest

from mmskel.data.clip import Clip
from mmskel.data.fingerprints import compute_fingerprint


def make_keypoint(shape):
    return np.arange(1, math.prod(shape) + 1, dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((1, 2, 6, 2), "ba5648266107ca27"), ((2, 3, 4, 3), "da1c09e212e03f31"), ((2, 10_001, 1, 2), "5e9300c64ccfd32e")],
)
def test_fingerprint_equals_the_released_value(shape, expected):
    assert compute_fingerprint(Clip("a", (make_keypoint(shape) - 5) / 8)).hex() == expected


def test_fingerprint_ignores_name_padding_and_dtype():
    keypoint = make_keypoint((1, 2, 6, 2))
    padded = np.pad(keypoint, ((0, 1), (2, 1), (0, 0), (0, 0)), constant_values=np.nan).astype(np.float16)
    assert (
        compute_fingerprint(Clip("a", keypoint)).hex()
        == compute_fingerprint(Clip("b", padded)).hex()
        == "8e816b30ff17fba5"
    )
