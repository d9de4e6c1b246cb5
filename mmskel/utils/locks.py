"""Exclusive write locks. They are operating system locks, so a killed process releases them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmskel.errors import InputError
from mmskel.utils.text import escape_control_characters


@contextmanager
def _hold_lock(lock_file: Path, protected_path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # slow to import, and most predictions write no file

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file, timeout=0, is_singleton=True)  # reentrant for its holder
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another command is writing to {escape_control_characters(protected_path)}. Wait until it exits, "
            "or choose another path."
        ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows cannot delete an open file; filelock deletes it on release
                lock_file.unlink()
        lock.release()


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold the write lock of ``directory``. Raises ``InputError`` if another process holds it."""
    with _hold_lock(directory.resolve() / ".mmskel.lock", directory):
        yield


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Hold the write lock of the file ``path``. Raises ``InputError`` if another process holds it."""
    target = path.resolve()
    with _hold_lock(target.with_name(f".{target.name}.lock"), path):
        yield
