"""The entry that ``prepare`` adds to MMAction2's annotation format: version, layout, classes and split settings."""

import reprlib
from typing import Annotated, Any, NamedTuple

import msgspec

from mmskel.data.task_name import TaskName
from mmskel.errors import InputError
from mmskel.io.annotations.records import RECORD_FORMATS, RecordFormat
from mmskel.io.annotations.schema import convert_stored_value
from mmskel.layouts import Layout
from mmskel.limits import MAX_CLASSES

HEADER_KEY = "mmskel"
_MAX_VERSION = 3
_CORRUPT = f"its '{HEADER_KEY}' entry is corrupt"


class _Versioned(msgspec.Struct):
    version: int


class _StoredHeader(_Versioned):
    classes: dict[str, Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_CLASSES)]]
    layout: Any = None
    recordings: bool | None = None
    split_settings: str | None = msgspec.field(default=None, name="drawn")


class Header(NamedTuple):
    """A parsed header, with the class names of one label key. The defaults stand for a file without a header."""

    record_format: RecordFormat = RECORD_FORMATS[TaskName.CLASSIFICATION]
    layout: Layout | None = None
    classes: list[str] | None = None
    split_settings: str | None = None


def parse_header(value: Any, label_key: str) -> Header:
    """Validate the ``value`` under ``HEADER_KEY``, which may be None, and select the classes of ``label_key``."""
    if value is None:
        return Header()
    if (version := convert_stored_value(value, _Versioned, _CORRUPT).version) > _MAX_VERSION:
        raise InputError(
            f"it has format version {version}, and this mmskel_ext reads up to {_MAX_VERSION}. Upgrade mmskel_ext."
        )
    stored = convert_stored_value(value, _StoredHeader, _CORRUPT)
    if label_key not in stored.classes:
        raise InputError(f"it has no labels '{label_key}', only {reprlib.repr(list(stored.classes))}.")
    record_format = RECORD_FORMATS[TaskName.DETECTION if stored.recordings else TaskName.CLASSIFICATION]
    layout = Layout.from_dict(stored.layout, "stored")
    return Header(record_format, layout, stored.classes[label_key], stored.split_settings)


def build_header(
    record_format: RecordFormat, layout: Layout, classes: dict[str, list[str]], split_settings: str | None
) -> dict[str, Any]:
    """Return the value to store under ``HEADER_KEY``. ``classes`` holds the class names by label key."""
    return {**record_format.header_fields, "layout": layout.to_dict(), "classes": classes, "drawn": split_settings}
