"""A figure of the stages of a config's preprocessing."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from matplotlib.axes import Axes
from numpy.typing import NDArray

from mmskel.data.clip import Clip, build_raw_array
from mmskel.visualization.draw_context import format_display_name
from mmskel.visualization.projection import compute_view_matrix, project_points
from mmskel_ext.ops import mix
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.batching import pad_clips
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.preprocess import Preprocessor
from mmskel_ext.visualization.canvas import Panel, create_figure
from mmskel_ext.visualization.skeleton import draw_pose, fit_axes_limits, highlight_bones, sample_clips_evenly
from mmskel_ext.visualization.voxels import build_voxel_panels

_FIRST_CLIP_COLOR, _SECOND_CLIP_COLOR = "#c9ecc9", "#f3d3ee"  # mark each bone's source clip


def draw_pipeline(
    preprocessor: Preprocessor,
    pair: tuple[Clip, Clip],
    class_names: tuple[str, str],
    clips: Sequence[Clip],
    path: Path,
    seed: int = 0,
) -> None:
    """Draw a clip after each stage that applies: normalization, SkeletonMix, augmentation and voxelization.

    Args:
        preprocessor: The preprocessing to show.
        pair: The clip and its SkeletonMix partner.
        class_names: Their class names.
        clips: The dataset's clips, which determine the vertical axis.
        path: The output file.
        seed: The seed of the augmentation.
    """
    raw_pair = pad_clips([build_raw_array(clip.keypoint, clip.score) for clip in pair])
    sampled_pair = preprocessor.sample_frames(raw_pair)
    first, second = (Clips(*(tensor[index, None] for tensor in sampled_pair)) for index in (0, -1))
    dataset_sample = preprocessor.sample_frames_per_clip(
        [build_raw_array(clip.keypoint, clip.score) for clip in sample_clips_evenly(clips)]
    )
    view, joint_count = (
        compute_view_matrix(dataset_sample.points.numpy(), dataset_sample.mask.numpy(), preprocessor.layout),
        len(preprocessor.parents),
    )
    draw_clip = partial(_draw_clip, preprocessor=preprocessor, view=view)
    panels: list[Panel] = [
        (format_display_name(class_names[0]), partial(draw_clip, first, [_FIRST_CLIP_COLOR] * joint_count))
    ]
    if preprocessor.augment.has_skeleton_mix:
        mixed, _ = mix.apply_skeleton_mix(
            first, second, mix.BodyHalves(preprocessor.lower, preprocessor.hips), torch.tensor([True])
        )
        panels.append(
            (format_display_name(class_names[1]), partial(draw_clip, second, [_SECOND_CLIP_COLOR] * joint_count))
        )
        panels.append(
            (
                "SkeletonMix",
                partial(
                    draw_clip,
                    mixed,
                    [
                        _SECOND_CLIP_COLOR if is_lower_body else _FIRST_CLIP_COLOR
                        for is_lower_body in preprocessor.lower
                    ],
                ),
            )
        )
    if preprocessor.settings.grid is None:
        samples = AugmentationSamples.from_table(draw_uniform_table(seed, 0, [0]))
        augmented = preprocessor.augment_clips(preprocessor.sample_frames(raw_pair[:1], samples), samples)
        panels.append(("augmented", partial(draw_clip, augmented, [_FIRST_CLIP_COLOR] * joint_count)))
    else:
        panels += build_voxel_panels(preprocessor, first, view)
    with create_figure(path, 2.5 * len(panels), 2.8) as figure:
        for axes, (title, draw_panel) in zip(figure.subplots(1, len(panels)), panels, strict=True):
            draw_panel(axes)
            axes.set_title(title)


def _draw_clip(clips: Clips, bone_colors: list[str], axes: Axes, preprocessor: Preprocessor, view: NDArray) -> None:
    """Draw the middle frame over translucent earlier and later frames."""
    projected = project_points(clips.points[0].numpy(), clips.mask[0].numpy(), view)
    projected = projected[:, clips.mask[0].any(2).any(0).numpy()]
    for fraction, alpha in ((0.1, 0.15), (0.3, 0.15), (0.7, 0.15), (0.5, 1.0)):
        for person, pose in enumerate(projected[:, int(fraction * projected.shape[1])]):
            draw_pose(axes, pose, preprocessor.layout, person, alpha)
    if preprocessor.augment.has_skeleton_mix:
        for pose in projected[:, projected.shape[1] // 2]:
            highlight_bones(axes, pose, preprocessor.layout, bone_colors)
    fit_axes_limits(axes, projected)
