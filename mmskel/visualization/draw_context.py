"""Drawing of stick figures and text with Pillow."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

from numpy.typing import NDArray
from PIL import ImageDraw, ImageFont

from mmskel.layouts import Layout
from mmskel.utils.text import escape_control_characters
from mmskel.visualization.fonts import find_font_file
from mmskel.visualization.stick_figure import build_stick_figure

SUPERSAMPLING = 2  # Pillow does not antialias lines, so images are drawn at this scale and then downsampled.

CaptionProvider = Callable[[int], str]  # maps a frame number of the source file to its caption


def draw_pose(draw_context: ImageDraw.ImageDraw, pose: NDArray, layout: Layout, person: int, line_width: int) -> None:
    """Draw one person's stick figure. Short bones, as in fingers and faces, get thinner lines.

    Args:
        draw_context: The image to draw on.
        pose: (V, 2) pixel coordinates, NaN for a missing joint.
        layout: The joints and bones.
        person: The person index, which selects the trunk color.
        line_width: In pixels.
    """
    figure, points = build_stick_figure(layout, person), [tuple(point) for point in pose.tolist()]
    for (start, end), color in zip(figure.lines, figure.line_colors, strict=True):
        if (length := math.dist(points[start], points[end])) >= 0:
            draw_context.line(
                (points[start], points[end]), color, line_width if length > 3 * line_width else (line_width + 1) // 2
            )
    radius = line_width * (0.75 if len(points) < 40 else 0.4)
    for (x, y), color in zip(points, figure.joint_colors, strict=True):
        if not math.isnan(x):
            draw_context.ellipse((x - radius, y - radius, x + radius, y + radius), color)


@lru_cache(maxsize=256)
def load_font(size: int, text: str) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return a font, ``size`` pixels high, that has glyphs for ``text``."""
    font_path = find_font_file(text)
    return ImageFont.truetype(font_path, size) if font_path else ImageFont.load_default(size)


def format_display_name(name: object, max_length: int = 40, fallback: str | None = None) -> str:
    """Return ``name`` as renderable text of at most ``max_length`` characters.

    If no installed font has its glyphs, return ``fallback``, or by default the name with escape sequences.
    """
    text = escape_control_characters(name)
    if not (text.isascii() or find_font_file(text)):
        text = text.encode("ascii", "backslashreplace").decode() if fallback is None else fallback
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_class_name(classes: Sequence[str], label: int, max_length: int = 40) -> str:
    """Return the display name of ``classes[label]``, or 'class <label>' if no installed font can render it."""
    return format_display_name(classes[label], max_length, f"class {label}")
