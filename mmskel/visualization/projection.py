"""Orthographic projection of keypoints to image coordinates, upright whichever axis is vertical in the data."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmskel.layouts import Layout

_LEG_JOINT_PATTERN = re.compile("hip|knee|ankle|foot", re.IGNORECASE)


def compute_view_matrix(points: NDArray, valid_mask: NDArray, layout: Layout) -> NDArray:
    """Select the horizontal and vertical axes for drawing.

    Up points from the legs to the rest of the body. A 3D hand is viewed face on, with the fingers up. 2D data is never
    rotated by 90 degrees, so that swapped coordinates are visible, and keypoints from a video keep its orientation.

    Args:
        points: (..., V, C) poses.
        valid_mask: (..., V), true for the joints that are present.
        layout: The joints.

    Returns:
        The (C, 2) view matrix for ``project_points``.
    """
    axes = np.eye(points.shape[-1])
    if layout.estimator or not valid_mask.any():
        return axes[:, :2] * (1, -1)
    poses, valid_mask = (
        points.reshape(-1, *points.shape[-2:]).astype(np.float64),
        valid_mask.reshape(-1, valid_mask.shape[-1]),
    )
    poses = np.ma.masked_array(poses, ~valid_mask[..., None].repeat(len(axes), -1))
    leg_joints = layout.lower_body or [
        index for index, name in enumerate(layout.joints) if _LEG_JOINT_PATTERN.search(name)
    ]
    up_vector = np.ma.median(poses.mean(1) - poses[:, list(leg_joints) or [layout.center]].mean(1), 0).filled(0)
    if len(axes) == 2:
        return axes * (1, 1 if leg_joints and up_vector[1] > 0 else -1)  # the y axis of an image points down
    up_axis = int(np.abs(up_vector).argmax()) if up_vector.any() else 1
    other_axes = [axis for axis in range(3) if axis != up_axis]
    horizontal_axis = other_axes[0] if leg_joints else max(other_axes, key=lambda axis: poses[..., axis].std(1).mean())
    return axes[:, [horizontal_axis, up_axis]] * (1, -1 if up_vector[up_axis] < 0 else 1)


def project_points(points: NDArray, valid_mask: NDArray, view: NDArray) -> NDArray:
    """Project ``points`` (..., C) to (..., 2) with the matrix ``view`` (C, 2); NaN where ``valid_mask`` is false."""
    return np.where(valid_mask[..., None], points, np.nan) @ view


def fit_to_box(projected: NDArray, box: Sequence[float]) -> NDArray:
    """Scale ``projected`` (..., 2) uniformly and center it in the pixel ``box`` (left, top, right, bottom)."""
    points, corners = projected.reshape(-1, 2), np.reshape(box, (2, 2))
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    units_per_pixel = ((high - low) / (corners[1] - corners[0])).max() or 1
    return corners.mean(0) + (projected - (low + high) / 2) * (1, -1) / units_per_pixel
