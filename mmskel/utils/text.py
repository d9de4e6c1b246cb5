"""Normalization of names read from files, and formatting of names in messages."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmskel.errors import InputError

_FRAME_NAME = re.compile(r"(|.*\D)(\d{1,18})(?:[_.-]?(?:keypoints?|landmarks|pose|jpe?g|png))*", re.IGNORECASE)


def escape_control_characters(text: object) -> str:
    """Return ``str(text)`` with non-printable characters escaped, which prevents terminal escape injection."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def format_name_list(names: Iterable[object], max_count: int = 8) -> str:
    """Join the first ``max_count`` of ``names`` with commas, followed by the number omitted."""
    names = list(names)
    joined = ", ".join(escape_control_characters(name) for name in names[:max_count]) or "none"
    return joined if len(names) <= max_count else f"{joined} and {len(names) - max_count:,} more"


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Prefix ``source``, a file or clip name, to the message of an ``InputError`` raised in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{escape_control_characters(source)}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{escape_control_characters(source)}: the file is not UTF-8 text. Save it as UTF-8."
        ) from None


def parse_frame_file_name(stem: str) -> tuple[str, int] | None:
    """Return the video name and frame number of a ``stem`` such as walk_000012_keypoints, or None."""
    match = _FRAME_NAME.fullmatch(stem[-300:])
    return (match[1].rstrip("_- "), int(match[2])) if match else None


def normalize_label(label: object) -> str:
    """Return ``label`` as stripped NFC text, with integral floats as integers: 3.0 gives '3'."""
    return re.sub(r"^(-?\d+)\.0*$", r"\1", normalize_nfc(str(label).strip()))


def normalize_nfc(name: str) -> str:
    """Return ``name`` in Unicode NFC. macOS stores file names decomposed, which look equal but compare unequal."""
    return unicodedata.normalize("NFC", name)


def get_natural_sort_key(name: str) -> list[str | tuple[int, str]]:
    """Return a natural sort key, which orders 'track 2' before 'track 10'."""
    parts = re.split(r"([0-9]+)", casefold_name(name))
    return [(len(part.lstrip("0")), part.lstrip("0")) if index % 2 else part for index, part in enumerate(parts)]


def casefold_name(name: str) -> str:
    """Return a key for comparing names regardless of case, Unicode form and a final period: 'Left.' gives 'left'."""
    return unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(".")


def read_json(path: Path) -> Any:
    """Parse the JSON file ``path``. Raises ``InputError`` if it is invalid."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"the file is not valid JSON ({error}). It may be truncated or corrupt.") from None
