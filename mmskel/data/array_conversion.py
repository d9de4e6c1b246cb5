"""Conversion of arrays, nested lists and tensors to validated keypoint arrays."""

import math
from typing import Any

import numpy as np

from mmskel.data.channels import resolve_channels
from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape, validate_joint_count, validate_value_count
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.utils.text import escape_control_characters

_STORED_DTYPES = (np.dtype(np.float32), np.dtype(np.float16))


def convert_to_clip(name: str, array: Any, channels: str | None, layout: Layout, max_frames: int) -> Clip:
    """Validate ``array`` against ``layout``, and convert it to a clip.

    Args:
        name: The clip's name.
        array: A (T, V, C) or (M, T, V, C) array, nested list or tensor. C may include a confidence.
        channels: The channels that the file declares, such as 'xyc', if it does.
        layout: The expected joints and channels.
        max_frames: The limit on T.
    """
    values = convert_to_keypoint_array(array, max_frames)
    validate_joint_count(values.shape[2], layout)
    if resolve_channels(values, channels, layout.channels).endswith("c"):
        return Clip(name, values[..., :-1], values[..., -1])
    return Clip(name, values)


def convert_to_keypoint_array(array: Any, max_frames: int) -> np.ndarray:
    """Convert ``array`` to (M, T, V, C) floats with T up to ``max_frames``. Float16 and float32 are not copied."""
    values = convert_to_numeric_array(array)
    if values.ndim not in (3, 4) or not 2 <= values.shape[-1] <= 4:
        raise InputError(
            "expected the shape (frames, joints, C) or (persons, frames, joints, C) with C from 2 to 4, "
            f"but found {values.shape}."
        )
    if values.ndim == 3:
        values = values[None]
    validate_clip_shape(values.shape, max_frames)
    return convert_to_floats(values)


def convert_to_numeric_array(array: Any) -> np.ndarray:
    """Convert ``array`` to a numpy array of real numbers. None in a list becomes NaN."""
    is_list = isinstance(array, list | tuple)
    if is_list:
        validate_value_count(_count_nested_values(array))
    try:
        values = np.asarray(_detach_tensors(array), float if is_list else None)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"expected a regular array of numbers ({escape_control_characters(error)[:160]}).") from None
    if values.dtype.kind not in "fiu":
        raise InputError(f"expected an array of numbers, but found {type(array).__name__} of type {values.dtype}.")
    return values


def convert_to_floats(values: np.ndarray) -> np.ndarray:
    """Return ``values`` itself if it is float16 or float32, and otherwise a float32 copy."""
    if values.dtype in _STORED_DTYPES:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32)


def _detach_tensors(array: Any) -> Any:
    """Detach a PyTorch tensor, or a list of them, and move it to the CPU, as numpy requires."""
    if isinstance(array, list | tuple) and array and hasattr(array[0], "detach"):
        return [_detach_tensors(item) for item in array]
    return array.detach().float().cpu() if hasattr(array, "detach") else array


def _count_nested_values(array: Any) -> int:
    """Count without allocating: a pickle can reference one list many times, and so encode a huge array in few bytes."""
    count = 1
    for _ in range(5):
        if not isinstance(array, list | tuple) or not array:
            return count * math.prod(getattr(array, "shape", ()))
        count, array = count * len(array), array[0]
    raise InputError("expected an array of numbers, but its lists are nested more than four deep.")
