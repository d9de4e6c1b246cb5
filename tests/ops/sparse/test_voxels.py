"""Voxel keys, and input validation in ``read_voxels``."""

import pytest
import torch
from ops.sparse.sparse_cases import ENTRY_COUNT, make_voxels

from mmskel.errors import InputError
from mmskel_ext.ops.sparse import MAX_CELL, read_voxels
from mmskel_ext.ops.sparse.keys import MAX_CLIPS, downsample_keys, pack_keys, unpack_cells, unpack_clip_indices


def test_keys_round_trip_extreme_cells():
    cells = torch.tensor([[-MAX_CELL, MAX_CELL, -1, 0], [MAX_CELL, -MAX_CELL, 1, -3]])
    clips = torch.tensor([0, MAX_CLIPS - 1])
    keys = pack_keys(clips, cells)
    for _ in range(5):
        assert (
            keys[0] < keys[1]
            and torch.equal(unpack_clip_indices(keys), clips)
            and torch.equal(unpack_cells(keys), cells)
        )
        keys, cells = downsample_keys(keys), cells // 2


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (0, 0.5, "cells must be integers"),
        (1, MAX_CELL + 1, "cells must be integers"),
        (2, -1e30, "cells must be integers"),
        (3, torch.nan, "cells must be integers"),
        (4, ENTRY_COUNT, "from 0 to 4"),
        (5, -1, "from 0 to 4"),
        (6, 1.5, "from 0 to 4"),
        (7, torch.inf, "finite"),
        (9, torch.nan, "finite"),
    ],
)
def test_invalid_value_error_names_the_clip(column, value, message):
    voxels = make_voxels([5, 5])
    voxels[1, voxels[1, :, 7].argmax(), column] = value
    with pytest.raises(InputError, match=f"Clip 1 .*{message}"):
        read_voxels(voxels, ENTRY_COUNT)


def test_padding_values_are_ignored():
    voxels = make_voxels([5, 0])
    expected = read_voxels(voxels, ENTRY_COUNT)
    voxels[..., :7][voxels[..., 7] == 0] = torch.nan
    torch.testing.assert_close(read_voxels(voxels, ENTRY_COUNT), expected)


def test_weights_that_cancel_are_not_padding():
    assert len(read_voxels(torch.tensor([[[0.0] * 7 + [0, 1, -1]]]), 1).keys) == 1


def test_duplicate_cells_are_rejected_within_a_clip():
    voxels = torch.ones(2, 2, 10)
    voxels[0, 0, 0] = -7
    assert len(read_voxels(voxels[:, :1], 2).keys) == len(read_voxels(voxels[:, 1:], 2).keys) == 2
    with pytest.raises(InputError, match=r"Clip 1 .* two voxels in cell \[1, 1, 1, 1\]"):
        read_voxels(voxels, 2)


@pytest.mark.parametrize("voxels", [torch.zeros(1, 2, 8, 25, 3), torch.zeros(1, 5, 9), torch.zeros(1, 5, 10).half()])
def test_other_shapes_and_dtypes_are_rejected(voxels):
    with pytest.raises(InputError, match="Voxelize"):
        read_voxels(voxels, ENTRY_COUNT)


def test_too_many_clips_are_rejected():
    with pytest.raises(InputError, match="number of clips"):
        read_voxels(torch.zeros(MAX_CLIPS + 1, 1, 10), ENTRY_COUNT)
