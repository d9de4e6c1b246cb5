"""Font fallback: selection of an installed font that covers a given text."""

import os
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

_FONT_DIRECTORIES = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "$WINDIR/Fonts",
    "$LOCALAPPDATA/Microsoft/Windows/Fonts",
)
_PREFERRED_FONTS = ("dejavusans", "arial")
_STYLE_KEYWORDS = ("bold", "italic", "oblique", "light", "thin", "black", "mono", "serif")
_NONCHARACTER = "\U0010ffff"  # every font renders its missing-glyph box for this code point


def find_font_file(text: str) -> Path | None:
    """Return the most preferred installed font that has a glyph for each character of ``text``, or None."""
    characters = set(text) - {" "}
    return next(
        (file for file in list_installed_fonts() if all(_has_glyph(file, character) for character in characters)), None
    )


@cache
def list_installed_fonts() -> list[Path]:
    """Return the system's font files and Matplotlib's default font, regular sans-serif fonts first."""
    directories = [Path(os.path.expanduser(os.path.expandvars(directory))) for directory in _FONT_DIRECTORIES]
    files = [
        file
        for directory in directories
        for file in directory.rglob("*")
        if file.suffix.lower() in (".ttf", ".ttc", ".otf")
    ]
    if (matplotlib := find_spec("matplotlib")) and matplotlib.origin:
        files += Path(matplotlib.origin).parent.glob("mpl-data/fonts/ttf/DejaVuSans.ttf")

    def get_sort_key(file: Path) -> tuple[bool, bool, str]:
        name = file.stem.lower()
        return name not in _PREFERRED_FONTS, any(style in name for style in _STYLE_KEYWORDS), name

    # The LastResort font has only placeholder glyphs.
    return sorted((file for file in files if "lastresort" not in file.name.lower()), key=get_sort_key)


@cache
def _has_glyph(file: Path, character: str) -> bool:
    if (font_and_glyph := _open_font(file)) is None:
        return False
    font, missing_glyph = font_and_glyph
    return bytes(font.getmask(character)) != missing_glyph


@cache
def _open_font(file: Path) -> tuple[ImageFont.FreeTypeFont, bytes] | None:
    """Return a font and the bitmap of its missing-glyph box, or None if it cannot be opened at this size."""
    with suppress(OSError):
        font = ImageFont.truetype(file, 12, layout_engine=ImageFont.Layout.BASIC)
        return font, bytes(font.getmask(_NONCHARACTER))
    return None
