"""Atomic file replacement: a file is either complete or unchanged."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mmskel.errors import InputError
from mmskel.utils.locks import lock_output


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a temporary binary file that replaces ``path`` when the block exits without an exception.

    A concurrent writer of the same path gets an ``InputError``. A killed writer's temporary file is replaced.
    This function does not apply the overwrite rule; ``mmskel.utils.outputs`` does.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a directory or a device. Pass a file path.")
    temporary_path = target.with_name(f".{target.name}.partial")
    try:
        with lock_output(Path(path)):
            temporary_path.unlink(missing_ok=True)
            try:
                with temporary_path.open("x+b") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                temporary_path.replace(target)
            finally:
                temporary_path.unlink(missing_ok=True)
    except Exception as error:
        if _is_out_of_space(error):
            raise InputError(f"Cannot write {path}: the disk is full. Free some space and run again.") from None
        raise


def _is_out_of_space(error: BaseException | None) -> bool:
    """``torch.save`` wraps the ``OSError`` in another exception, so search the exception chain."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return True
        error = error.__context__
    return False
