"""Panels that show SC4D's voxels over the skeleton.

Voxelization scales each axis of a clip to the grid size. The figure undoes that scaling, so a cell is a rectangle.
"""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from msgspec.structs import replace
from numpy.typing import NDArray

from mmskel.data.metadata.preprocessing import get_grid_shape
from mmskel.layouts import Layout
from mmskel.visualization.projection import project_points
from mmskel_ext.ops import geometry, voxels
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.preprocess import Preprocessor
from mmskel_ext.visualization.canvas import Panel
from mmskel_ext.visualization.skeleton import draw_pose, fit_axes_limits

_JOINT_COLOR, _BONE_POINT_COLOR, _DILATION_COLOR, _BACKGROUND_COLOR = "#202020", "#009e73", "#b8b8b8", "#e9eef5"
_CORNERS = 0.46 * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])

Layer = tuple[NDArray, str]  # cell corners (cells, 4, 2) and their color


def build_voxel_panels(preprocessor: Preprocessor, clip: Clips, view: NDArray) -> list[Panel]:
    """Return one panel per stage (joints, bone points, dilation): the middle time bin's cells over all the others.

    Args:
        preprocessor: A preprocessor with a voxel grid.
        clip: A batch of one sampled clip.
        view: The (C, 2) view matrix.
    """
    settings, stream = preprocessor.settings, preprocessor.derive_stream(clip)
    stages = [("voxels", _JOINT_COLOR, replace(settings, bone_points=0, dilation=0))]
    if preprocessor.num_points > len(preprocessor.parents):
        stages.append(("with bone points", _BONE_POINT_COLOR, replace(settings, dilation=0)))
    if settings.dilation:
        stages.append(("dilated", _DILATION_COLOR, settings))

    time_bin_count, *sizes = get_grid_shape(settings.grid or 1)
    low, extent = (tensor[0].numpy() for tensor in geometry.compute_bounding_box(stream))
    cell_size = extent / (np.array(sizes[::-1][: preprocessor.dims]) - 1).clip(1)
    cell_size[np.isinf(cell_size)] = cell_size.min() if np.isfinite(cell_size).any() else 1  # zero extent

    def compute_corners(cells: NDArray) -> NDArray:
        centers = (low + cells[:, ::-1][:, : preprocessor.dims] * cell_size) @ view
        return np.unique(centers, axis=0)[:, None] + _CORNERS * np.abs(cell_size @ view)

    frames = np.flatnonzero(stream.mask[0].any(2).any(0).numpy())
    if not len(frames):
        return []
    middle_frame = frames[len(frames) // 2]
    time_bin = int((middle_frame - frames[0]) / max(1, frames[-1] - frames[0]) * (time_bin_count - 1) + 0.5)
    poses = project_points(stream.points[0, :, middle_frame].numpy(), stream.mask[0, :, middle_frame].numpy(), view)
    draw_layers = partial(
        _draw_layers, poses=poses if settings.stream == "joint" else poses[:0], layout=preprocessor.layout
    )
    panels: list[Panel] = []
    layers: list[Layer] = []
    for title, color, stage in stages:
        cells = voxels.unpack_voxel_rows(
            Preprocessor(preprocessor.layout, stage, preprocessor.augment).build_network_input(clip)
        ).cells.numpy()
        if not layers:
            title += f", overlap {len(cells) / int(stream.mask.sum()):.0%}"
        layers = [(compute_corners(cells[cells[:, 0] == time_bin]), color), *layers]
        panels.append((title, partial(draw_layers, [(compute_corners(cells), _BACKGROUND_COLOR), *layers])))
    return panels


def _draw_layers(layers: list[Layer], axes: Axes, poses: NDArray, layout: Layout) -> None:
    for corners, color in layers:
        axes.add_collection(PolyCollection(list(corners), facecolors=color, zorder=4 if color == _JOINT_COLOR else 1))
    for person, pose in enumerate(poses):
        draw_pose(axes, pose, layout, person, line_width=1.2)
    fit_axes_limits(axes, layers[0][0])
