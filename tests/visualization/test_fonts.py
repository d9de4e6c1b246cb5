import warnings

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image

from mmskel.visualization import draw_context, fonts
from mmskel_ext.visualization.canvas import create_figure


@pytest.fixture
def font_directory(tmp_path, monkeypatch):
    """An empty directory that replaces the system's font directories."""
    monkeypatch.setattr(fonts, "_FONT_DIRECTORIES", [tmp_path])
    fonts.list_installed_fonts.cache_clear()
    yield tmp_path
    fonts.list_installed_fonts.cache_clear()
    draw_context.load_font.cache_clear()


def write_font(path, characters):
    """Write a font that renders each of ``characters`` as a filled square."""
    square = TTGlyphPen(None)
    square.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        square.lineTo(corner)
    square.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "square"])
    font.setupCharacterMap(dict.fromkeys(map(ord, characters), "square"))
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": square.glyph()})
    font.setupHorizontalMetrics(dict.fromkeys([".notdef", "square"], (1000, 0)))
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": "Squares", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(path)


def test_class_name_falls_back_to_its_index_without_a_font(font_directory):
    (font_directory / "broken.ttf").write_text("no font")
    classes = ["café", "挥手", "नमस्ते"]
    assert [draw_context.format_class_name(classes, label) for label in range(3)] == ["café", "class 1", "class 2"]
    assert draw_context.format_display_name("挥.npy") == "\\u6325.npy"


def test_installed_font_renders_the_name(font_directory):
    write_font(font_directory / "squares.ttf", "挥手")
    name = draw_context.format_class_name(["挥手"], 0)
    assert np.mean(draw_context.load_font(20, name).getmask(name)) > 200
    with warnings.catch_warnings(action="error"), create_figure(font_directory / "tick.png", 3, 1) as figure:
        figure.subplots().set_yticks([0.5], [name], fontsize=40)  # Matplotlib warns of each glyph that it lacks
    assert (np.asarray(Image.open(font_directory / "tick.png").convert("L")) < 50).sum() > 2 * 50 * 50
