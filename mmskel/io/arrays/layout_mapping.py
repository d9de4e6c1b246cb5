"""Mapping of a file's joints and channels to those of the layout: the step that the readers share."""

from dataclasses import replace

import numpy as np

from mmskel.data.array_conversion import convert_to_clip, convert_to_floats
from mmskel.data.channels import resolve_channels, validate_stated_confidence
from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape, validate_joint_count
from mmskel.errors import InputError
from mmskel.io.arrays.conventions import HOLISTIC_JOINT_COUNT, validate_holistic_order
from mmskel.io.options import ReadOptions, sort_channels
from mmskel.layouts.joint_order import find_joint_indices
from mmskel.layouts.subsets import find_subset_indices


def build_clip(
    values: np.ndarray, file_channels: str | None, options: ReadOptions, source_layout: str | None = None
) -> Clip:
    """Validate (M, T, V, C) ``values`` and build a clip. The arguments are those of ``select_layout_joints``."""
    validate_clip_shape(values.shape, options.max_frames)
    values, channels = select_layout_joints(values, file_channels, options, source_layout)
    return convert_to_clip("", values, channels, options.layout, options.max_frames)


def apply_joint_order(clip: Clip, options: ReadOptions) -> Clip:
    """Select the joints of ``options.layout`` from a ``clip`` that was read with ``options.with_file_layout()``."""
    if options.joint_order is None:
        return clip
    indices = find_joint_indices(options.joint_order, options.layout)
    score = None if clip.score is None else clip.score[:, :, indices]
    return replace(clip, keypoint=clip.keypoint[:, :, indices], score=score)


def select_layout_joints(
    values: np.ndarray, file_channels: str | None, options: ReadOptions, source_layout: str | None = None
) -> tuple[np.ndarray, str]:
    """Select the layout's joints, and sort the channels into x, y, z, confidence order.

    Args:
        values: (M, T, V, C), with the file's joints.
        file_channels: The meaning of the C values, if the file specifies it. It overrides ``options.channels``.
        options: The layout, and the channels if the user states them.
        source_layout: The name of the file's built-in layout, if its format determines one.

    Returns:
        The selected values as floats, and their channels, such as 'xyc'.
    """
    indices = find_subset_indices(values.shape[2], options.layout, source_layout)
    is_order_assumed = (indices or options.layout.name == "mediapipe_holistic") and not (
        options.joint_order or source_layout
    )
    if is_order_assumed and values.shape[2] == HOLISTIC_JOINT_COUNT and values.size:
        validate_holistic_order(values, requires_evidence=bool(indices))
    if indices:
        values = values[:, :, indices]
    validate_joint_count(values.shape[2], options.layout)
    values, stated_channels = convert_to_floats(values), options.channels
    if stated_channels and not file_channels:
        sorted_channels = sort_channels(stated_channels)
        if stated_channels != sorted_channels:
            if len(stated_channels) != values.shape[3]:
                raise InputError(
                    f"--channels {stated_channels} names {len(stated_channels)} values, "
                    f"but a joint has {values.shape[3]}. Pass one letter for each value."
                )
            values = values[..., [stated_channels.index(channel) for channel in sorted_channels]]
        if states_confidence := sorted_channels == "xyc" and values.shape[3] == 3:
            validate_stated_confidence(values, stated_channels)
        file_channels = "xyc" if states_confidence else resolve_channels(values, None, sorted_channels)
    return values, resolve_channels(values, file_channels, options.layout.channels)
