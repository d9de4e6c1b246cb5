"""The overwrite rule: a file that is an input, or that mmskel did not write, is replaced only on request.

A command calls ``validate_output`` or ``reserve_output`` for each output before it starts its work, and writes with
``write_output``. A file counts as written by mmskel while it is an unmodified output of the same ``OutputKind``.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from mmskel.errors import InputError
from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.checksums import CHECKSUM_TAG, append_checksum, contains_bytes, has_valid_checksum
from mmskel.utils.locks import lock_output
from mmskel.utils.text import escape_control_characters

_HINT = "Choose another output path, move the file, or replace it with --overwrite (overwrite=True in Python)."


@dataclass(frozen=True)
class OutputKind:
    """A kind of output file. An output replaces only an earlier one of its own kind.

    Args:
        name: A noun for error messages. It is part of the stored checksum, so it must not change.
        suffix: The file format, if the path's suffix does not determine it.
        matches_without_checksum: Recognizes an output that has no checksum trailer, because its format has no room
            for one or an earlier release wrote it. It may raise a parsing error instead of returning False.
    """

    name: str
    suffix: str | None = None
    matches_without_checksum: Callable[[Path], bool] = lambda path: False


FIGURE = OutputKind("figure")


def is_own_output(path: Path, kind: OutputKind) -> bool:
    """Return whether ``path`` is an unmodified output of this ``kind``."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        return path.is_file() and (
            has_valid_checksum(path, kind.name, kind.suffix or path.suffix)
            or (not contains_bytes(path, CHECKSUM_TAG.encode()) and kind.matches_without_checksum(path))
        )
    return False


def validate_output(
    path: Path, kind: OutputKind, inputs: Iterable[str | Path | None] = (), overwrite: bool = False
) -> None:
    """Raise ``InputError`` unless an output may be written to ``path``. Nothing is written.

    Args:
        path: The output file. An empty file, such as ``mktemp`` creates, may be replaced.
        kind: The kind of the output.
        inputs: The files that the command reads. None and names that are not paths are ignored.
        overwrite: Allow replacing any file.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(
            f"The output {escape_control_characters(path)} is not a file but a directory or device. Pass a file path."
        )
    directory = next(parent for parent in target.parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(
            f"Cannot write {escape_control_characters(path)}: "
            f"{escape_control_characters(directory)} is not a writable directory. Choose another path."
        )
    validate_not_input(path, inputs, overwrite)
    if not overwrite and target.exists() and target.stat().st_size and not is_own_output(path, kind):
        raise InputError(
            f"{escape_control_characters(path)} exists and is not an unmodified {kind.name} written by mmskel. {_HINT}"
        )


def validate_not_input(path: Path, inputs: Iterable[str | Path | None], overwrite: bool = False) -> None:
    """The part of ``validate_output`` that concerns ``inputs``, for those that a command discovers later."""
    if (
        not overwrite
        and path.exists()
        and any(file and os.path.exists(file) and path.samefile(file) for file in inputs)
    ):
        raise InputError(f"{escape_control_characters(path)} is an input of this command. {_HINT}")


def validate_distinct_outputs(paths: Iterable[Path]) -> None:
    """Raise ``InputError`` if two of a command's output ``paths`` are the same file."""
    targets = set()
    for path in paths:
        if (target := os.path.realpath(path)) in targets:
            raise InputError(
                f"Two outputs of this command have the path {escape_control_characters(path)}. Give each its own path."
            )
        targets.add(target)


@contextmanager
def reserve_output(
    path: Path, kind: OutputKind, inputs: Iterable[str | Path | None] = (), overwrite: bool = False
) -> Iterator[None]:
    """Call ``validate_output``, then lock ``path`` against other writers until the block ends."""
    validate_output(path, kind, inputs, overwrite)
    with lock_output(path):
        yield


@contextmanager
def write_output(path: str | Path, kind: OutputKind) -> Iterator[BinaryIO]:
    """``atomic_write`` with the checksum trailer of ``kind``. The caller has validated ``path``."""
    with atomic_write(path) as file:
        yield file
        append_checksum(file, kind.name, kind.suffix or Path(path).suffix)


def define_json_kind(name: str, matches_schema: Callable[[Any], bool]) -> OutputKind:
    """Return a kind for ``write_json``. Without a checksum, a file must have its schema and its exact formatting."""

    def matches_without_checksum(path: Path) -> bool:
        contents = path.read_bytes()
        data = json.loads(contents)
        return matches_schema(data) and contents == _encode_json(data)

    return OutputKind(name, ".json", matches_without_checksum)


def write_json(path: Path, kind: OutputKind, data: Any) -> None:
    """Write ``data`` as indented JSON. The caller has validated ``path``."""
    with write_output(path, kind) as file:
        file.write(_encode_json(data))


def _encode_json(data: Any) -> bytes:
    return json.dumps(data, indent=2).encode() + b"\n"
