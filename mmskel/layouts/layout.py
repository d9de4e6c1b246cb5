"""The skeleton topology (joints, bones, lower body, flip pairs) and its lookup by name or path."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmskel.errors import InputError
from mmskel.layouts.schema import PROVENANCE_KEYS, parse_layout, validate_unique

_BUILTIN_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class Layout:
    """A skeleton topology. ``joints`` holds names; the other fields refer to joints by index.

    Args:
        name: The name that messages show.
        joints: The V joint names, in the order of the data.
        bones: (parent, child) pairs that form one or more trees.
        lower_body: The pelvis, hip and leg joints.
        flip: (left, right) pairs that a horizontal flip exchanges.
        center: The joint that clips are centered on.
        channels: The values of a joint, one of ``CHANNELS``, or None if unspecified.
        estimator: The ``Estimator.name`` that extracted the keypoints from videos. Equality ignores it.
        subset_of: The built-in layout of the files that ``joints`` are selected from. Equality ignores it.
    """

    name: str
    joints: tuple[str, ...]
    bones: tuple[tuple[int, int], ...]
    lower_body: tuple[int, ...] = ()
    flip: tuple[tuple[int, int], ...] = ()
    center: int = 0
    channels: str | None = None
    estimator: str | None = field(default=None, compare=False)
    subset_of: str | None = field(default=None, compare=False)

    @property
    def dims(self) -> int:
        """The number of spatial coordinates, which excludes the confidence. 0 if ``channels`` is None."""
        return len((self.channels or "").rstrip("c"))

    @property
    def parents(self) -> tuple[int, ...]:
        """The parent index of each joint. A root is its own parent."""
        parent_by_child = {child: parent for parent, child in self.bones}
        return tuple(parent_by_child.get(joint, joint) for joint in range(len(self.joints)))

    @property
    def flip_indices(self) -> tuple[int, ...]:
        """The index of each joint's left-right counterpart, or its own index if it has none."""
        counterparts = dict(self.flip) | {right: left for left, right in self.flip}
        return tuple(counterparts.get(joint, joint) for joint in range(len(self.joints)))

    @classmethod
    def from_dict(cls, data: Any, name: str) -> "Layout":
        """Validate the contents of a layout file and build the layout.

        Args:
            data: The decoded JSON, which may be untrusted.
            name: The layout's name in error messages, and its default name.
        """
        try:
            return cls(**parse_layout(data, name))
        except InputError as error:
            raise InputError(f"Layout '{name}': {error}") from None

    def to_dict(self) -> dict[str, Any]:
        """Serialize to the layout file format, with joints by name."""
        names = self.joints
        return {
            "name": self.name,
            "joints": list(names),
            "bones": [[names[parent], names[child]] for parent, child in self.bones],
            "lower_body": [names[joint] for joint in self.lower_body],
            "flip": [[names[left], names[right]] for left, right in self.flip],
            "center": names[self.center],
            "channels": self.channels,
        } | {key: value for key in PROVENANCE_KEYS if (value := getattr(self, key))}


def list_layout_names() -> list[str]:
    """List the names of the built-in layouts, sorted."""
    return sorted(path.stem for path in _BUILTIN_DIRECTORY.glob("*.json"))


def get_layout(layout: "str | Path | dict[str, Any] | Layout") -> Layout:
    """Resolve a layout specification.

    Args:
        layout: A built-in layout's name, the path of a JSON file, the decoded contents of one, or a ``Layout``.
    """
    if isinstance(layout, Layout):
        return layout
    if not isinstance(layout, str | Path):
        return Layout.from_dict(layout, "custom")
    path = _BUILTIN_DIRECTORY / f"{layout}.json" if layout in list_layout_names() else Path(layout)
    if not path.is_file():
        raise InputError(f"Unknown layout '{layout}'. Pass a JSON file or one of: {', '.join(list_layout_names())}.")
    try:
        data = json.loads(path.read_bytes(), object_pairs_hook=_build_unique_key_dict)
        return Layout(**parse_layout(data, path.stem))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON in UTF-8: {error}.") from None


def _build_unique_key_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    validate_unique([key for key, _ in pairs], "the file")
    return dict(pairs)
