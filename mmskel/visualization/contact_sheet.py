"""A contact sheet of sample skeletons by class, for checking that a dataset was parsed correctly."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.layouts import Layout
from mmskel.utils.checksums import contains_bytes
from mmskel.utils.outputs import OutputKind, is_own_output, write_output
from mmskel.visualization.draw_context import (
    SUPERSAMPLING,
    draw_pose,
    format_class_name,
    format_display_name,
    load_font,
)
from mmskel.visualization.projection import compute_view_matrix, fit_to_box, project_points
from mmskel.visualization.stick_figure import LEFT, RIGHT, build_stick_figure

_SAMPLES_PER_CLASS, _MAX_CLASSES = 4, 200
_HEADER_HEIGHT, _TITLE_HEIGHT, _GAP = 36, 20, 16  # pixels
# Releases without checksums marked the file with a PNG text chunk.
_CONTACT_SHEET = OutputKind("contact sheet", ".png", lambda path: contains_bytes(path, b"tEXtSoftware\0mmskel prepare"))

Sample = tuple[NDArray, NDArray]  # one frame's keypoints (M, V, C) and valid mask (M, V)


def write_dataset_sheet(annotations: Annotations) -> Path | None:
    """Write the contact sheet of ``prepare``'s output and return its path, or None if there is nothing to draw."""
    samples = [action for clip in annotations.clips for action in clip.get_action_clips() if not action.is_empty]
    if not (annotations.layout and annotations.classes and samples):
        return None
    return write_contact_sheet(samples, annotations.classes, annotations.layout, annotations.path)


def write_contact_sheet(clips: Sequence[Clip], classes: Sequence[str], layout: Layout, ann_file: Path) -> Path:
    """Draw one frame from each of up to four clips per class.

    Args:
        clips: Labeled, non-empty clips.
        classes: The class names.
        layout: The joints and bones.
        ann_file: The annotation file NAME.pkl. The sheet is NAME_samples.png in the same directory.

    Returns:
        The path of the sheet.
    """
    clips_by_class = defaultdict(list)
    for clip in clips:
        clips_by_class[clip.label].append(clip)
    samples = {label: _select_samples(clips_by_class[label]) for label in sorted(clips_by_class)[:_MAX_CLASSES]}
    points, valid_mask = zip(*(sample for row in samples.values() for sample in row), strict=True)
    view = compute_view_matrix(np.concatenate(points), np.concatenate(valid_mask), layout)

    tile_size = 160 if len(samples) <= 12 else 104
    width, height = _SAMPLES_PER_CLASS * tile_size + _GAP, _TITLE_HEIGHT + tile_size + _GAP // 2
    column_count = 2 if len(samples) <= 12 else 4 if len(samples) > 30 else 3
    sheet = Image.new(
        "RGB", (_GAP + column_count * width, _HEADER_HEIGHT + math.ceil(len(samples) / column_count) * height), "white"
    )
    draw_context = ImageDraw.Draw(sheet)
    _draw_header(draw_context, layout, view, omitted_count=len(clips_by_class) - len(samples))
    for index, (label, row) in enumerate(samples.items()):
        left, top = _GAP + index % column_count * width, _HEADER_HEIGHT + index // column_count * height
        title = f"{label}  {format_class_name(classes, label, 36)}  ({len(clips_by_class[label]):,})"
        draw_context.text((left, top + 2), title, "black", load_font(13, title))
        sheet.paste(
            _draw_tiles([project_points(*sample, view) for sample in row], layout, tile_size),
            (left, top + _TITLE_HEIGHT),
        )

    path = _find_available_path(ann_file)
    with write_output(path, _CONTACT_SHEET) as file:
        sheet.save(file, "PNG", compress_level=1)
    return path


def _select_samples(clips: Sequence[Clip]) -> list[Sample]:
    """Take one frame from each of several evenly spaced clips, at increasing relative times."""
    samples = []
    for index in range(_SAMPLES_PER_CLASS):
        clip = clips[index * len(clips) // _SAMPLES_PER_CLASS]
        valid_mask = clip.get_valid_mask()
        occupied_frames = np.flatnonzero(valid_mask.any((0, 2)))
        frame = occupied_frames[(index + 1) * len(occupied_frames) // (_SAMPLES_PER_CLASS + 1)]
        samples.append((clip.keypoint[:, frame], valid_mask[:, frame]))
    return samples


def _draw_tiles(frames: list[NDArray], layout: Layout, tile_size: int) -> Image.Image:
    """Draw ``frames``, each (M, V, 2), as a row of square tiles."""
    tile_size, margin = tile_size * SUPERSAMPLING, 7 * SUPERSAMPLING
    image = Image.new("RGB", (len(frames) * tile_size, tile_size), "#f5f5f5")
    draw_context = ImageDraw.Draw(image)
    for index, poses in enumerate(frames):
        draw_context.line((index * tile_size, 0, index * tile_size, tile_size), "white", 2 * SUPERSAMPLING)
        box = (index * tile_size + margin, margin, (index + 1) * tile_size - margin, tile_size - margin)
        for person, pose in enumerate(fit_to_box(_pack_distant_persons(poses), box)):
            draw_pose(draw_context, pose, layout, person, tile_size // 64)
    return image.reduce(SUPERSAMPLING)


def _pack_distant_persons(poses: NDArray) -> NDArray:
    """Move the persons or hands of ``poses`` (M, V, 2) side by side if their distance would make them too small."""
    low, high = np.fmin.reduce(poses, 1), np.fmax.reduce(poses, 1)
    if np.nanmax(high - low) >= np.max(np.nanmax(high, 0) - np.nanmin(low, 0)) / 3:
        return poses
    widths = np.nan_to_num(1.2 * (high - low)[:, 0])
    lefts = np.cumsum(widths) - widths
    return poses - low[:, None] + lefts[:, None, None] * (1, 0)


def _draw_header(draw_context: ImageDraw.ImageDraw, layout: Layout, view: NDArray, omitted_count: int) -> None:
    horizontal_axis, vertical_axis = (("-" if axis.sum() < 0 else "") + "xyz"[np.abs(axis).argmax()] for axis in view.T)
    title = f"Layout {format_display_name(layout.name)}: {horizontal_axis} across, {vertical_axis} up."
    parts = [(format_display_name(f"{title} Label, class and (clips).", 300), "black")]
    if LEFT in build_stick_figure(layout).joint_colors:
        parts += [("left", LEFT), ("right", RIGHT)]
    if omitted_count:
        parts.append((f"{omitted_count:,} more classes are not shown.", "black"))
    left = float(_GAP)
    for text, color in parts:
        draw_context.text((left, 10), text, color, load_font(15, text))
        left += draw_context.textlength(text, load_font(15, text)) + _GAP


def _find_available_path(ann_file: Path) -> Path:
    """Return NAME_samples.png, with a number appended if a user's file has that name."""
    paths = (
        ann_file.with_name(f"{ann_file.stem}_samples{f'_{number}' if number > 1 else ''}.png") for number in count(1)
    )
    return next(path for path in paths if not os.path.lexists(path) or is_own_output(path, _CONTACT_SHEET))
