"""The base class of the metadata structs."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Self

import msgspec

from mmskel.utils.validation import convert_option, validate_option_names

_get_fields = cache(msgspec.structs.fields)


class ValidatedStruct(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A struct that converts each field to its annotated type, and raises ``InputError`` if that fails.

    This also applies to the constructor and to ``msgspec.structs.replace``, which msgspec itself does not validate.
    """

    def __post_init__(self) -> None:
        for field in _get_fields(type(self)):
            value = convert_option(field.encode_name, getattr(self, field.name), field.type)
            msgspec.structs.force_setattr(self, field.name, value)

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> Self:
        """Build the struct from ``options``, whose keys are those of configs and stored files."""
        attributes = {field.encode_name: field.name for field in _get_fields(cls)}
        validate_option_names(cls.__name__, options, attributes)
        return cls(**{attributes[key]: value for key, value in options.items()})


def serialize_struct(struct: msgspec.Struct, first_optional_field: str) -> dict[str, Any]:
    """Return the stored JSON object of ``struct``, so that only a model that uses a later field needs a later release.

    Args:
        struct: The section of the metadata.
        first_optional_field: This field and those after it are left out if they have their default.
    """
    required_count = struct.__struct_fields__.index(first_optional_field)
    return {
        field.encode_name: msgspec.to_builtins(getattr(struct, field.name))
        for index, field in enumerate(_get_fields(type(struct)))
        if index < required_count or getattr(struct, field.name) != field.default
    }
