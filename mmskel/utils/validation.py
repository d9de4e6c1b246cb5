"""Validation of options from a config or an untrusted checkpoint against their type annotations."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from mmskel.errors import InputError


def between(low: float, high: float) -> msgspec.Meta:
    """Constrain a number to the inclusive range from ``low`` to ``high``: ``Annotated[int, between(1, 8)]``."""
    return msgspec.Meta(ge=low, le=high)


Probability = Annotated[float, between(0, 1)]


def convert_option(name: str, value: Any, annotation: Any) -> Any:
    """Convert ``value`` to the type ``annotation``, or raise ``InputError`` that names the option ``name``."""
    try:
        return msgspec.convert(value.tolist() if hasattr(value, "tolist") else value, annotation, strict=False)
    except msgspec.ValidationError as error:
        choices = ", ".join(dict.fromkeys(_get_literal_choices(annotation)))
        hint = f"Choose from {choices}" if choices else error
        raise InputError(f"{name} cannot be {reprlib.repr(value)}. {hint}.") from None


def _get_literal_choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(map(str, get_args(annotation)))
    return [choice for argument in get_args(annotation) for choice in _get_literal_choices(argument)]


def get_type_name(options: Mapping[str, Any]) -> str:
    """Return the class name in ``options['type']``, without the ``mmaction.`` scope. The value may be a class."""
    type_value = options.get("type")
    return str(getattr(type_value, "__name__", type_value)).removeprefix("mmaction.")


def validate_option_names(owner: str, names: Iterable[str], valid_names: Iterable[str]) -> None:
    """Raise ``InputError`` if ``names`` has an option of ``owner``, a class name, that is not in ``valid_names``."""
    valid_names = list(valid_names)
    if unknown := sorted(set(names) - set(valid_names)):
        raise InputError(
            f"{owner} has no option {reprlib.repr(', '.join(unknown))}. Valid options: {', '.join(valid_names)}."
        )
