"""Strict validation of the values in an annotation file against msgspec types."""

from typing import Any

import msgspec

from mmskel.errors import InputError
from mmskel.utils.text import escape_control_characters


def convert_stored_value(value: Any, schema: Any, problem: str, hint: str = "Prepare the file again.") -> Any:
    """Convert ``value`` to the type ``schema``, or raise an ``InputError``.

    Args:
        value: An unpickled value.
        schema: A type that msgspec supports.
        problem: The start of the error message, which msgspec's reason follows.
        hint: The end of the error message.
    """
    try:
        return msgspec.convert(value, schema)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{problem} ({escape_control_characters(error)}). {hint}") from None
