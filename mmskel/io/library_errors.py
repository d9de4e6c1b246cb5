"""Conversion of the exceptions of third-party file readers to ``InputError``."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmskel.errors import InputError
from mmskel.utils.optional_dependencies import explain_missing_package
from mmskel.utils.text import escape_control_characters


@contextmanager
def convert_library_errors(format_name: str) -> Iterator[None]:
    """Report a missing package, or a failure to decode a file of the format ``format_name``, in the block."""
    try:
        with explain_missing_package(f"reading {format_name}"):
            yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Corrupt data can raise any exception type.
        raise InputError(
            f"not a valid {format_name} file, or truncated or corrupt ({type(error).__name__}: "
            f"{escape_control_characters(error)[:150]}). Copy or export it again."
        ) from None
