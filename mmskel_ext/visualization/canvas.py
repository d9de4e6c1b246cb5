"""Headless Matplotlib figures in which user-supplied names are rendered literally."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text

from mmskel.errors import InputError
from mmskel.utils.outputs import FIGURE, validate_output, write_output
from mmskel.visualization.fonts import find_font_file

BLUE, GREEN, GRAY = "#0072b2", "#009e73", "#b8b8b8"
MAX_CLASS_ROWS = 150  # the maximum number of classes in one figure

Panel = tuple[str, Callable[[Axes], None]]  # a title, and the function that draws the subplot


def validate_figure_path(path: Path, inputs: Iterable[str | Path | None], overwrite: bool) -> None:
    """Raise ``InputError`` unless ``path`` has a supported suffix and passes ``validate_output``."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--output must end in .png, .svg or .pdf, got {path}.")
    validate_output(path, FIGURE, inputs, overwrite)


@contextmanager
def create_figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of ``width`` by ``height`` inches, and save it to ``path`` when the block exits.

    Math text is disabled, and installed fonts serve as fallbacks for glyphs that Matplotlib's font lacks.
    """
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure((width, height), 110, layout="constrained")
        yield figure
        for text in figure.findobj(Text):
            files = (find_font_file(word) for word in text.get_text().split() if not word.isascii())
            if families := [_register_font(file) for file in files if file]:
                text.set_fontfamily([*text.get_fontfamily(), *dict.fromkeys(families)])
        with write_output(path, FIGURE) as file:
            figure.savefig(file, format=path.suffix[1:].lower())


@cache
def _register_font(file: Path) -> str:
    """Add a font and return its family name. Matplotlib's font cache lacks fonts installed after it was built."""
    fontManager.addfont(file)
    return get_font(file).family_name
