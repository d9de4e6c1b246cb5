"""Directory listings that skip hidden files."""

import os
from collections.abc import Iterator
from pathlib import Path

from mmskel.errors import InputError
from mmskel.utils.text import escape_control_characters


def _is_hidden(name: str) -> bool:
    """Match dotfiles and the metadata that operating systems, editors and Python create."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__")


def list_visible_entries(directory: Path) -> list[Path]:
    """Return the entries of ``directory`` that are not hidden, sorted by name."""
    return [directory / name for name in sorted(os.listdir(directory)) if not _is_hidden(name)]


def walk_files(root: Path) -> Iterator[Path]:
    """Yield the visible files under ``root``, depth first. Symlinks are followed, each directory only once."""
    if not root.exists():
        raise InputError(f"No such file or directory: {escape_control_characters(root)}.")
    visited = set()
    stack = [root]
    while stack:
        path = stack.pop()
        if not path.is_dir():
            yield path
        elif (real_path := os.path.realpath(path)) not in visited:
            visited.add(real_path)
            stack += reversed(list_visible_entries(path))
