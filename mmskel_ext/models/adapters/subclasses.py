"""What a subclass of an adapted network adds to its base class, so that it needs no adapter of its own."""

import inspect
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from mmskel.errors import InputError
from mmskel.utils.validation import between

_Integer = Annotated[int, between(-4096, 4096)]
# An untrusted checkpoint can set these, so a number is bounded, and a word can be neither a path nor a dotted name.
ADDED_OPTION_TYPE = (
    bool
    | _Integer
    | Annotated[float, between(-1e6, 1e6)]
    | Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{0,64}\Z")]
    | Annotated[tuple[_Integer, ...], msgspec.Meta(max_length=64)]
    | None
)
_VARIADIC_KINDS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def list_added_options(subclass: type, base: type) -> list[str]:
    """Return the constructor arguments that ``subclass`` adds to ``base``, unless a default is no ADDED_OPTION_TYPE."""
    inherited_names = {name for parent in base.__mro__ for name in _get_own_parameters(parent)}
    names = []
    for parent in (parent for parent in subclass.__mro__ if parent not in base.__mro__):
        for name, parameter in _get_own_parameters(parent).items():
            with suppress(msgspec.ValidationError):
                if parameter.default is not inspect.Parameter.empty:
                    msgspec.convert(parameter.default, ADDED_OPTION_TYPE)
                names.append(name)
    return [name for name in names if name not in inherited_names]


def _get_own_parameters(network: type) -> dict[str, inspect.Parameter]:
    """Return the named arguments of the constructor that the class ``network`` itself defines."""
    if "__init__" not in vars(network):
        return {}
    _, *parameters = inspect.signature(vars(network)["__init__"]).parameters.values()
    return {parameter.name: parameter for parameter in parameters if parameter.kind not in _VARIADIC_KINDS}


def validate_forward_signature(subclass: Any, base: Any) -> None:
    """Raise ``InputError`` unless ``subclass.forward`` accepts the positional arguments of ``base.forward``."""
    parameters = inspect.signature(base.forward).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
    try:
        inspect.signature(subclass.forward).bind(*names)
    except TypeError:
        raise InputError(
            f"{subclass.__module__}.{subclass.__name__} must define forward({', '.join(names)}), as {base.__name__} "
            "does, and pass those arguments on. For other arguments, write an adapter (docs/tasks/extending.md)."
        ) from None
