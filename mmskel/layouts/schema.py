"""The schema of a layout file. Layouts are untrusted input: they come from users and from checkpoints."""

import difflib
import reprlib
from collections import Counter
from collections.abc import Iterable, Set
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from mmskel.errors import InputError
from mmskel.limits import MAX_JOINTS

_Channels = Literal["xy", "xyc", "xyz", "xyzc"]
CHANNELS: tuple[str, ...] = get_args(_Channels)
PROVENANCE_KEYS = ("estimator", "subset_of")

_EXAMPLE = '{"joints": [NAME, ...], "bones": [[PARENT, CHILD], ...]}'
_LIST = f"a list of at most {MAX_JOINTS:,}"

# Each description completes the error message "KEY must be ...".
_String = Annotated[str, Meta(description="a string")]
_Joints = Annotated[
    tuple[Annotated[str, Meta(pattern=r"\S")], ...],
    Meta(min_length=1, max_length=MAX_JOINTS, description=f"a list of 1 to {MAX_JOINTS:,} non-blank names"),
]
_JointList = Annotated[tuple[str, ...], Meta(max_length=MAX_JOINTS, description=f"{_LIST} joint names")]
_JointPairs = Annotated[
    tuple[tuple[str, str], ...], Meta(max_length=MAX_JOINTS, description=f"{_LIST} pairs of joint names")
]


class _LayoutFile(msgspec.Struct, frozen=True):
    """The keys of a layout file, with joints by name. A null value is equivalent to an absent key."""

    joints: _Joints
    bones: _JointPairs
    name: _String | None = None
    lower_body: _JointList = ()
    flip: _JointPairs = ()
    center: Annotated[str, Meta(description="a joint name")] | None = None
    channels: Annotated[_Channels, Meta(description=f"one of {', '.join(CHANNELS)}")] | None = None
    estimator: _String | None = None
    subset_of: _String | None = None


_FIELDS = msgspec.structs.fields(_LayoutFile)


def parse_layout(data: Any, default_name: str) -> dict[str, Any]:
    """Validate the contents of a layout file and resolve its joint names to indices.

    Args:
        data: The decoded JSON.
        default_name: The name to use if ``data`` has none.

    Returns:
        The keyword arguments of ``Layout``.
    """
    file = _decode_layout_file(data)
    validate_unique(file.joints, "'joints'")
    index_by_name = {joint: index for index, joint in enumerate(file.joints)}

    def get_indices(key: str, names: Iterable[str]) -> tuple[int, ...]:
        try:
            return tuple(index_by_name[name] for name in names)
        except KeyError as error:
            raise InputError(f"'{key}' contains {reprlib.repr(error.args[0])}, which is not in 'joints'.") from None

    bones = tuple(get_indices("bones", bone) for bone in file.bones)
    flip = tuple(get_indices("flip", pair) for pair in file.flip)
    root = _find_root(file.bones) or file.joints[0]
    validate_unique((joint for pair in file.flip for joint in pair), "'flip'")
    lower_body = get_indices("lower_body", file.lower_body)
    validate_unique(file.lower_body, "'lower_body'")
    if len(lower_body) == len(file.joints):
        raise InputError("'lower_body' lists every joint. List only the pelvis, hips and legs.")
    (center,) = get_indices("center", [root if file.center is None else file.center])
    name = default_name if file.name is None else file.name
    return msgspec.structs.asdict(file) | dict(name=name, bones=bones, lower_body=lower_body, flip=flip, center=center)


def validate_unique(names: Iterable[str], container: str) -> None:
    """Raise ``InputError`` if ``names`` has a duplicate. ``container`` names the list in the message."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{container} contains {reprlib.repr(name)} {count} times. Remove the duplicates.")


def _decode_layout_file(data: Any) -> _LayoutFile:
    if not isinstance(data, dict):
        raise InputError(f"expected {_EXAMPLE}, got {reprlib.repr(data)}.")
    _validate_key_spelling(data)
    values = {}
    for field in _FIELDS:
        if (value := data.get(field.name)) is not None:
            values[field.name] = _convert_field(field, value)
        elif field.required:
            raise InputError(f"'{field.name}' is missing. Expected {_EXAMPLE}.")
    return _LayoutFile(**values)


def _convert_field(field: msgspec.structs.FieldInfo, value: Any) -> Any:
    """Convert one field at a time, so that an error can name the key, the value and what is expected."""
    try:
        if isinstance(value, Set):  # msgspec would convert it to a tuple in arbitrary order.
            raise msgspec.ValidationError("A set has no order")
        return msgspec.convert(value, field.type)
    except msgspec.ValidationError as error:
        annotated_type = get_args(field.type)[0] if field.default is None else field.type
        expected = get_args(annotated_type)[1].description
        raise InputError(f"'{field.name}' must be {expected}, got {reprlib.repr(value)}. {str(error)[:100]}.") from None


def _validate_key_spelling(data: dict[Any, Any]) -> None:
    """Unknown keys are ignored, unless one closely resembles a schema key that is absent."""
    absent_keys = [field.name for field in _FIELDS if field.name not in data]
    for key in data:
        if isinstance(key, str) and key not in _LayoutFile.__struct_fields__:
            for suggestion in difflib.get_close_matches(key[:40].lower(), absent_keys, n=1, cutoff=0.8):
                raise InputError(f"unknown key {reprlib.repr(key)}. Did you mean '{suggestion}'?")


def _find_root(bones: tuple[tuple[str, str], ...]) -> str | None:
    """Validate that ``bones`` form a forest (two hands are two trees), and return the root of the first tree."""
    parent_by_child: dict[str, str] = {}

    def get_root(joint: str) -> str:
        while joint in parent_by_child:
            joint = parent_by_child[joint]
        return joint

    for parent, child in bones:
        if child in parent_by_child:
            raise InputError(
                f"the bone {[parent, child]} gives {child!r} a second parent after {parent_by_child[child]!r}. "
                "List each bone once, as [PARENT, CHILD], pointing away from the trunk."
            )
        if get_root(parent) == child:
            raise InputError(f"the bone {[parent, child]} creates a cycle. Remove it: bones must form a tree.")
        parent_by_child[child] = parent
    return get_root(bones[0][0]) if bones else None
