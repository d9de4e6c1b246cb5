"""Axis order inference, from ``--axes`` or else from the layout's sizes and the smoothness of the values."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np

from mmskel.data.channels import has_confidence_channel
from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_joint_count
from mmskel.errors import InputError
from mmskel.io.arrays.axis_order import AxisOrder
from mmskel.io.arrays.conventions import is_movenet_output
from mmskel.io.arrays.flat_rows import (
    MAX_TYPICAL_PERSONS,
    format_extra_columns_hint,
    remove_skipped_columns,
    unflatten_rows,
    validate_flat_order,
)
from mmskel.io.arrays.layout_mapping import build_clip, select_layout_joints
from mmskel.io.arrays.smoothness import (
    MAX_FRAME_ROUGHNESS,
    compute_bone_ratio,
    compute_median_second_difference,
    compute_roughness,
    subsample,
)
from mmskel.io.options import ReadOptions
from mmskel.layouts.subsets import find_subset_indices
from mmskel.limits import MAX_PERSONS

# The orders that occur in practice. Any other requires --axes.
_COMMON_ORDERS = ("TVC", "MTVC", "TMVC", "CTV", "CTVM", "MCTV", "VCT", "VCTM", "MVCT", "MCVT", "TCV", "CVT", "TVCM")
_MTVC, _TMVC = AxisOrder("MTVC"), AxisOrder("TMVC")
_MAX_SHORT_AXIS_LENGTH = 8  # A longer axis is more likely T than M.
_SMOOTHNESS_RATIO, _CONCLUSIVE_SMOOTHNESS_RATIO = 1.5, 4
_BONE_RATIO_MARGIN = 0.7
_MAX_SKELETON_BONE_RATIO = 1.0  # Bodies have 0.5 to 0.9, and unrelated points about 1.4.


class NormalizedArray(NamedTuple):
    """``values`` as (M, T, V, C), the order of the stored array, and its built-in layout if its shape implies one."""

    values: np.ndarray
    axis_order: AxisOrder
    source_layout: str | None = None


def array_clip(array: np.ndarray, options: ReadOptions, file_channels: str | None = None) -> Clip:
    """Convert a numeric array with any supported axis order to a clip.

    Args:
        array: The keypoints of one clip.
        options: The layout, and the axis order and channels if the user states them.
        file_channels: The meaning of the C values, such as 'xyc', if the file specifies it.
    """
    clip, order = convert_array(array, options, file_channels)
    clip.format_description = f"axes {order}{clip.format_description}"
    clip.stack_axes = order.letters.replace("M", "N") if "M" in order.separate else None
    return clip


def convert_array(array: np.ndarray, options: ReadOptions, file_channels: str | None = None) -> tuple[Clip, AxisOrder]:
    """Like ``array_clip``, but return the axis order instead of describing it in the clip."""
    if is_movenet := not (file_channels or options.channels) and is_movenet_output(array):
        options = replace(options, channels="yxc")
    inference_options = options
    if file_channels:
        inference_options = replace(options, layout=replace(options.layout, channels=file_channels), channels=None)
    values, order, source_layout = normalize_axes(array, inference_options)
    clip = build_clip(values, "xyzc" if source_layout else file_channels, options, source_layout)
    clip.format_description = ", MoveNet's channels yxc" if is_movenet else ""
    return clip, order


def normalize_axes(array: np.ndarray, options: ReadOptions) -> NormalizedArray:
    """Transpose or unflatten ``array`` to (M, T, V, C), inferring its order unless ``options.axes`` states it."""
    file_shape, array = array.shape, remove_skipped_columns(array, options)
    skipped_count = file_shape[-1] - array.shape[-1] if file_shape else 0
    stored_shape, axes = array.shape, options.axes
    if axes and "N" in axes:
        raise InputError(f"--axes {axes} describes a stack of clips, but a single clip is expected. Remove the N.")
    while axes and array.ndim > len(axes) and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    if not axes and not (array.ndim <= 4 and _matches_shape(array.shape[-2:], "VC", options)):
        array = array.squeeze()
    orders = dict.fromkeys([axes, axes.replace("M", "")]) if axes else _COMMON_ORDERS
    candidates = [order for order in orders if _matches_shape(array.shape, order, options)]
    flat = None if candidates and (axes or array.ndim != 3) else _normalize_flat_array(array, options)
    if candidates and (flat is None or any(_fits_layout(_transpose(array, order), options) for order in candidates)):
        order = _choose_order(array, candidates, options)
        values = _transpose(array, order)
        _validate_frame_axis(values, order, options)
        return NormalizedArray(values, AxisOrder(order))
    if flat is None:
        _raise_shape_error(array, stored_shape, skipped_count, options)
    if flat.source_layout is None:
        validate_flat_order(flat.values, options, flat.axis_order.letters.removesuffix("VC"), skipped_count)
    return flat


def _validate_frame_axis(values: np.ndarray, order: str, options: ReadOptions) -> None:
    """Reject swapped T and V: (17, 26, C) is 17 frames of a larger skeleton, or 17 joints in 26 frames."""
    joint_count = len(options.layout.joints)
    if options.axes or values.shape[1] != joint_count:
        return
    square, bones = values[:, :, :joint_count], options.layout.bones
    if _has_frames_first(square, bones):
        return
    # The order of the other files applies only if the values show neither order.
    if AxisOrder(order) != options.default_axis_order or _has_frames_first(square.swapaxes(1, 2), bones):
        swapped_order = order.translate(str.maketrans("TV", "VT"))
        raise InputError(
            f"the frame and joint axes may be swapped. If so, pass --axes {swapped_order}. "
            f"If the array is {values.shape[1]} frames of {values.shape[2]} joints, pass --axes {order}."
        )


def _has_frames_first(square: np.ndarray, bones: tuple[tuple[int, int], ...]) -> bool:
    """Return whether smoothness or ``bones`` show that ``square`` (M, V, V, C) is (M, T, V, C), and neither objects."""
    along_frames, along_joints = (np.nan_to_num(compute_median_second_difference(square, axis)) for axis in (1, 2))
    if not (along_frames or along_joints):  # no person, or fewer than three joints
        return True
    if _SMOOTHNESS_RATIO * along_joints < along_frames:
        return False
    bone_ratio, swapped_bone_ratio = (compute_bone_ratio(values, bones) for values in (square, square.swapaxes(1, 2)))
    # The ratios are NaN without bones, and smoothness then decides alone.
    if along_joints >= _CONCLUSIVE_SMOOTHNESS_RATIO * along_frames:
        return not (bone_ratio > _MAX_SKELETON_BONE_RATIO and swapped_bone_ratio < bone_ratio)
    if along_joints > _SMOOTHNESS_RATIO * along_frames:
        return not (bone_ratio > _MAX_SKELETON_BONE_RATIO or swapped_bone_ratio < _BONE_RATIO_MARGIN * bone_ratio)
    return bone_ratio < _BONE_RATIO_MARGIN * swapped_bone_ratio


def _raise_shape_error(
    array: np.ndarray, stored_shape: tuple[int, ...], skipped_count: int, options: ReadOptions
) -> NoReturn:
    axes, joint_count = options.axes, len(options.layout.joints)
    order = axes or "MTVC"[-array.ndim :]
    if array.ndim == len(order) > 2 and 2 <= array.shape[order.index("C")] <= 4:
        try:
            validate_joint_count(array.shape[order.index("V")], options.layout)
        except InputError as error:
            if axes or array.shape[-3] != joint_count:
                raise
            raise InputError(
                f"{error} If the joint axis precedes the frame axis, pass --axes {order[:-3]}VTC."
            ) from None
    if array.ndim == 5 and not axes:
        raise InputError(
            f"the array has shape {stored_shape}. If it is a stack of clips, pass --axes, such as NCTVM or NMTVC."
        )
    raise InputError(
        f"expected {f'the axes {axes}' if axes else 'an array'} with the {joint_count} joints of layout "
        f"{options.layout.name!r} and 2 to 4 channels, such as (frames, {joint_count}, 3) or "
        f"(frames, {3 * joint_count}), got shape {stored_shape}. "
        f"Check the layout{' and --axes' if axes else ', or pass --axes'}."
        f"{format_extra_columns_hint(array.shape[-1] + skipped_count, options) if array.ndim == 2 else ''}"
    )


def _is_time_major(values: np.ndarray) -> bool | None:
    """Return whether (A, B, V, C) is (T, M, V, C), or None if ambiguous. Frames differ less than persons do."""
    first_length, second_length = values.shape[:2]
    if first_length <= second_length or not values.size:
        return False
    first_roughness, second_roughness = compute_roughness(values), compute_roughness(values.swapaxes(0, 1))
    if 2 * first_roughness < second_roughness or (first_length > _MAX_SHORT_AXIS_LENGTH and second_length == 1):
        return True
    if 2 * second_roughness < first_roughness and second_length != 2:
        return False
    if first_length > _MAX_SHORT_AXIS_LENGTH and second_length <= MAX_TYPICAL_PERSONS:
        return True
    return False if first_length <= MAX_TYPICAL_PERSONS else None


def _matches_shape(shape: tuple[int, ...], order: str, options: ReadOptions) -> bool:
    if len(shape) != len(order) or not 2 <= shape[order.index("C")] <= 4:
        return False
    joint_count = shape[order.index("V")]
    if joint_count == len(options.layout.joints):
        return True
    allows_superset = order.endswith("VC") or order.startswith("CTV") or order == options.axes
    return allows_superset and bool(find_subset_indices(joint_count, options.layout))


def _transpose(array: np.ndarray, order: str) -> np.ndarray:
    """Return an (M, T, V, C) view of ``array``, whose axes are ``order``."""
    missing_axes = [axis for axis in "MT" if axis not in order]
    return array[(None,) * len(missing_axes)].transpose([[*missing_axes, *order].index(axis) for axis in "MTVC"])


def _normalize_flat_array(array: np.ndarray, options: ReadOptions) -> NormalizedArray | None:
    """Normalize an array whose last axis holds all values of a frame or of a person. None if it does not fit."""
    if not 1 <= array.ndim <= 3:
        return None
    axes = options.axes or ("MVC", "TMVC", "MTVC")[array.ndim - 1]
    separate, flattened = axes[: array.ndim - 1], axes[array.ndim - 1 :]
    if not {*"VC"} <= {*flattened} <= {*"MVC"} or (result := unflatten_rows(array, options, flattened)) is None:
        return None
    values, source_layout = result
    if "M" in separate:
        values, order = values[..., 0, :, :], f"{separate}VC"
        if not options.axes:
            order = _choose_order(values, ["MTVC", "TMVC"], options)
            separate = order[:2]
    else:
        order = f"{separate}MVC"
        flattened = flattened.replace("M", "") if values.shape[-3] == 1 else flattened
    return NormalizedArray(_transpose(values, order), AxisOrder(separate, flattened), source_layout)


def _choose_order(array: np.ndarray, orders: list[str], options: ReadOptions) -> str:
    """Select one of ``orders`` with a sequence of filters. A filter that would remove every order is skipped."""
    default_order = options.default_axis_order
    has_one_or_two_persons = orders[0] == "MTVC" and len(array) <= 2 <= array.shape[1]
    is_documented_order = has_one_or_two_persons and default_order in (None, _MTVC)
    if is_documented_order or (len(orders) == 1 and (options.axes or orders[0].endswith("VC"))):
        return orders[0]
    views = {order: _transpose(array, order) for order in orders}

    def filter_orders(predicate: Callable[[str], object]) -> None:
        nonlocal orders
        if len(orders) > 1:
            orders = list(filter(predicate, orders)) or orders

    def is_channels_last_or_ambiguous(order: str) -> bool:
        """Three 2D persons in MTVC have the same shape as ST-GCN's CTVM with x, y and confidence."""
        is_stgcn = order == "CTVM" and array.shape[0] == 3 and array.shape[3] == 2 and array[2].any()
        return order.endswith("VC") or (is_stgcn and any(other.endswith("VC") for other in orders))

    if not any(_fits_layout(view, options) for view in views.values()):
        return orders[0]  # ``build_clip`` then raises the specific error.
    filter_orders(lambda order: _fits_layout(views[order], options))
    filter_orders(lambda order: views[order].shape[3] == 3 and has_confidence_channel(views[order]))
    if {"MTVC", "TMVC"} <= {*orders}:
        defers_to_default = max(array.shape[:2]) <= _MAX_SHORT_AXIS_LENGTH and default_order in (_MTVC, _TMVC)
        if defers_to_default and _has_frames_on_person_axis(views["MTVC" if default_order == _MTVC else "TMVC"]):
            _raise_ambiguity_error(array.shape, ["MTVC", "TMVC"])
        if not defers_to_default and (is_time_major := _is_time_major(array)) is not None:
            orders.remove("MTVC" if is_time_major else "TMVC")
    filter_orders(lambda order: AxisOrder(order) == default_order)
    filter_orders(is_channels_last_or_ambiguous)
    if not any(order.endswith("VC") for order in orders):
        filter_orders(lambda order: len(views[order]) <= min(views[order].shape[1], MAX_PERSONS))
    if len(orders) > 1:
        _raise_ambiguity_error(array.shape, orders)
    person_count, frame_count = views[orders[0]].shape[:2]
    if not orders[0].endswith("VC") and person_count > max(frame_count, MAX_TYPICAL_PERSONS):
        raise InputError(
            f"as {orders[0]}, the shape {array.shape} is {person_count} persons in {frame_count} frames. Pass --axes."
        )
    return orders[0]


def _has_frames_on_person_axis(values: np.ndarray) -> bool:
    """Return whether ``values`` (M, T, V, C) change far less between persons than between frames."""
    person_roughness, frame_roughness = compute_roughness(values), compute_roughness(values.swapaxes(0, 1))
    threshold = max(MAX_FRAME_ROUGHNESS, _CONCLUSIVE_SMOOTHNESS_RATIO * person_roughness)
    return min(values.shape[:2]) > 1 and threshold < frame_roughness < np.inf


def _raise_ambiguity_error(shape: tuple[int, ...], orders: list[str]) -> NoReturn:
    raise InputError(
        f"the shape {shape} is ambiguous: {' or '.join(orders)} (M persons, T frames, V joints, C channels). "
        f"State the order: {' or '.join(f'--axes {order}' for order in orders)}."
    )


def _fits_layout(values: np.ndarray, options: ReadOptions) -> bool:
    try:
        select_layout_joints(subsample(values), None, options)
    except InputError:
        return False
    return True
