"""GIF animation of a clip's skeletons."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.utils.outputs import FIGURE, write_output
from mmskel.utils.text import escape_control_characters
from mmskel.visualization.draw_context import SUPERSAMPLING, CaptionProvider, draw_pose, format_display_name, load_font
from mmskel.visualization.projection import compute_view_matrix, fit_to_box, project_points

_MAX_FRAMES, _DEFAULT_FPS = 150, 30
_GAP_MARGIN_FRAMES = 15
_MIN_FRAME_MS = 20  # browsers slow down GIFs with shorter frames
_IMAGE_SIZE, _TITLE_HEIGHT, _MARGIN = 320 * SUPERSAMPLING, 30 * SUPERSAMPLING, 12 * SUPERSAMPLING


def write_animation(clip: Clip, layout: Layout, get_title: CaptionProvider, path: Path) -> None:
    """Write a GIF of at most 150 evenly spaced frames. Long ranges without a person are shortened.

    Args:
        clip: The keypoints.
        layout: Its joints and bones.
        get_title: Returns the title for a frame number.
        path: The output file, which the caller has validated.
    """
    if clip.is_empty:
        raise InputError(
            f"{escape_control_characters(clip.name)}: no frame contains a person, so there is nothing to draw."
        )
    images, step = draw_frames(clip, layout, get_title)
    images = [image.quantize(64, Image.Quantize.MAXCOVERAGE) for image in images]
    # GIF frame delays are multiples of 10 ms.
    frame_ms = min(max(round(1000 * step / (clip.timebase.frame_rate or _DEFAULT_FPS), -1), _MIN_FRAME_MS), 1000)
    with write_output(path, FIGURE) as file:
        images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=frame_ms, loop=0)


def draw_frames(clip: Clip, layout: Layout, get_title: CaptionProvider) -> tuple[list[Image.Image], int]:
    """Return the RGB images of ``write_animation``, with the same arguments, and the frame step between them."""
    if clip.is_empty:
        return [Image.new("RGB", (_IMAGE_SIZE, _TITLE_HEIGHT + _IMAGE_SIZE), "white").reduce(SUPERSAMPLING)], 1
    valid_mask = clip.get_valid_mask()
    frame_indices, step = _select_frames(valid_mask.any((0, 2)))
    points, valid_mask = clip.keypoint[:, frame_indices], valid_mask[:, frame_indices]
    projected = project_points(
        points, valid_mask, compute_view_matrix(points, valid_mask, replace(layout, estimator=clip.estimator))
    )
    pixels, images = (
        fit_to_box(
            projected, (_MARGIN, _TITLE_HEIGHT + _MARGIN, _IMAGE_SIZE - _MARGIN, _TITLE_HEIGHT + _IMAGE_SIZE - _MARGIN)
        ),
        [],
    )
    for image_index, frame_index in enumerate(frame_indices.tolist()):
        image = Image.new("RGB", (_IMAGE_SIZE, _TITLE_HEIGHT + _IMAGE_SIZE), "white")
        draw_context = ImageDraw.Draw(image)
        text = format_display_name(get_title(clip.timebase.get_frame_number(frame_index)), 36)
        draw_context.text(
            (_IMAGE_SIZE / 2, _TITLE_HEIGHT / 2), text, "black", load_font(_TITLE_HEIGHT // 2, text), "mm"
        )
        for person, pose in enumerate(pixels[:, image_index]):
            draw_pose(draw_context, pose, layout, person, 3 * SUPERSAMPLING)
        images.append(image.reduce(SUPERSAMPLING))
    return images, step


def _select_frames(has_person: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the indices of the frames to draw, which include the first of ``has_person`` (T,), and their step."""
    neighbor_counts = np.convolve(has_person, np.ones(2 * _GAP_MARGIN_FRAMES + 1))
    indices = np.flatnonzero(neighbor_counts[_GAP_MARGIN_FRAMES:-_GAP_MARGIN_FRAMES])
    step = math.ceil(len(indices) / _MAX_FRAMES)
    return indices[int(has_person[indices].argmax()) % step :: step], step
