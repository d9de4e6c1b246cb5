"""Voxel keys: a clip index and a cell packed into one int64, so that a neighbor's key is one addition away.

The bit fields are clip, t, z, y and x, from the most significant down. Cells stay far enough from the limits of their
fields that no kernel offset carries into the next field.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmskel.errors import InputError
from mmskel.limits import validate_integer_range

Shape = tuple[int, int, int, int]

MAX_CELL = 2_000
MAX_CLIPS = 32_767
AXIS_BITS = 12
BIAS = 1 << (AXIS_BITS - 1)  # added to a cell coordinate, so that its field is never negative
SENTINEL_KEY = torch.iinfo(torch.int64).max  # sorts after every key
_CLIP_SHIFT = 4 * AXIS_BITS
_AXIS_STRIDES = tuple(1 << (AXIS_BITS * axis) for axis in (3, 2, 1, 0))
_ALL_AXES = sum(_AXIS_STRIDES)  # a 1 in each axis field


def parse_axis_sizes(name: str, size: int | Sequence[int], max_size: int) -> Shape:
    """Expand an option to one size for each of t, z, y and x.

    Args:
        name: The option's name, for error messages.
        size: One size for all axes, or four.
        max_size: The inclusive upper bound of a size. The lower bound is 1.
    """
    sizes = list(size) if isinstance(size, Sequence) and not isinstance(size, str) else [size] * 4
    if len(sizes) != 4:
        raise InputError(f"{name} must be one integer or four (t, z, y, x), got {size!r}.")
    for value in sizes:
        validate_integer_range(name, value, 1, max_size)  # type: ignore[arg-type]
    t, z, y, x = map(int, sizes)  # type: ignore[arg-type]
    return t, z, y, x


def _linearize_cells(cells: Tensor) -> Tensor:
    t, z, y, x = cells.unbind(-1)
    return x.add(y, alpha=_AXIS_STRIDES[2]).add_(z, alpha=_AXIS_STRIDES[1]).add_(t, alpha=_AXIS_STRIDES[0])


def pack_keys(clip_indices: Tensor, cells: Tensor) -> Tensor:
    """Pack int64 ``clip_indices`` (R,) and ``cells`` (R, 4), within ``MAX_CELL`` of zero, into keys (R,)."""
    return _linearize_cells(cells).add_(clip_indices, alpha=1 << _CLIP_SHIFT).add_(BIAS * _ALL_AXES)


def unpack_clip_indices(keys: Tensor) -> Tensor:
    """Return the clip indices (R,) of ``keys`` (R,)."""
    return keys >> _CLIP_SHIFT


def unpack_cells(keys: Tensor) -> Tensor:
    """Return the cells (R, 4) of ``keys`` (R,)."""
    return keys[:, None] // keys.new_tensor(_AXIS_STRIDES) % (1 << AXIS_BITS) - BIAS


def downsample_keys(keys: Tensor) -> Tensor:
    """Return the keys (R,) with the same clip indices as ``keys`` (R,) and with the cells ``floor(cell / 2)``."""
    halved_cells = (keys >> 1) & (BIAS - 1) * _ALL_AXES
    return halved_cells.add_(keys & (MAX_CLIPS << _CLIP_SHIFT)).add_(BIAS // 2 * _ALL_AXES)


def get_axis_offsets(size: int) -> range:
    """Return a kernel's offsets on one axis: centered if ``size`` is odd, else from 0 up, as in MinkowskiEngine."""
    start = -(size // 2) if size % 2 else 0
    return range(start, start + size)


def compute_key_offsets(kernel_size: Shape, device: torch.device) -> Tensor:
    """Return what each kernel offset adds to a key: (K,) on ``device``, ascending, with t slowest and x fastest."""
    axes = [
        torch.arange(offsets.start, offsets.stop, offsets.step, device=device)
        for offsets in map(get_axis_offsets, kernel_size)
    ]
    return _linearize_cells(torch.cartesian_prod(*axes))
