"""The classes and splits that a user's directory tree assigns to its clips."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mmskel.data.splits import SPLIT_BY_NAME
from mmskel.errors import InputError
from mmskel.io.annotations.storage import is_prepared
from mmskel.io.files import SUPPORTED_FORMATS, describe_ignored_files, search_directory
from mmskel.io.options import ReadOptions
from mmskel.io.registry import find_file_format
from mmskel.io.unsupported import explain_unsupported_files
from mmskel.limits import MAX_CLASSES, validate_integer_range
from mmskel.prepare.datasets.base import Item, sort_and_validate_items
from mmskel.utils.filesystem import list_visible_entries, walk_files
from mmskel.utils.text import format_name_list, normalize_nfc

_LABELED_FILE_PATTERN = re.compile(
    r"(?!.*(?:_bone|_motion).*\.npy|.*(?:layout|label).*\.json).*\.(?:[ct]sv|txt|np[yz]|pkl|json|parquet|pq)"
)
_EXPECTED_FILES = f"DIR/<class>/<clip> or DIR/{{train,val}}/<class>/<clip>, with {SUPPORTED_FORMATS}"


@dataclass
class DirectoryTree:
    """The clip files under the root directories.

    Args:
        classes: The sorted names of the class directories.
        items: The files. One outside the class directories has the label -1, and must contain its own labels.
        split_by_name: Each item's split, by item name. It is empty if there are no split directories.
        messages: Messages about ignored files.
    """

    classes: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    split_by_name: dict[str, str] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)


class _Entry(NamedTuple):
    """A file of one or more clips, with the split and class that its directories give it, if any."""

    name: str
    path: Path
    split: str | None
    class_name: str | None


def scan_directory_tree(roots: Sequence[Path], options: ReadOptions | None) -> DirectoryTree:
    """Find the clip files. Each is named by its path below its root.

    Files outside class directories are used only if there are no class directories.

    Args:
        roots: Directories or single files.
        options: The read options, which help to recognize clips, or None if the layout is not known yet.
    """
    entries, class_directories, ignored_files, other_files = [], [], [], []
    for root in roots:
        clip_paths, other_paths = search_directory(root, options)
        base = root if root.is_dir() else root.parent
        parts_by_path = {path: path.relative_to(base).parts for path in clip_paths}
        has_splits = _has_split_directories(parts_by_path.values())
        class_depth = 2 if has_splits else 1
        other_files += [path for path in other_paths if len(path.relative_to(base).parts) > class_depth]
        class_directories += _list_class_directories(root, has_splits)
        for path, parts in parts_by_path.items():
            split = SPLIT_BY_NAME.get(parts[0].lower()) if has_splits and len(parts) > 1 else None
            if not parts or (has_splits and split is None):
                ignored_files.append(path)
                continue
            class_name = normalize_nfc(parts[class_depth - 1]) if len(parts) > class_depth or path.is_dir() else None
            entries.append(_Entry("/".join(parts) if len(roots) == 1 else path.as_posix(), path, split, class_name))
    tree = DirectoryTree(classes=sorted({entry.class_name for entry in entries if entry.class_name}))
    class_indices = {name: index for index, name in enumerate(tree.classes)}
    split_by_name = {}
    for entry in entries:
        if entry.class_name or (not tree.classes and _may_contain_labels(entry.path)):
            tree.items.append(Item(entry.name, class_indices[entry.class_name] if entry.class_name else -1, entry.path))
            split_by_name[entry.name] = entry.split or "train"
        else:
            ignored_files.append(entry.path)
    tree.items = sort_and_validate_items(tree.items, roots, _EXPECTED_FILES)
    tree.split_by_name = split_by_name if any(entry.split for entry in entries) else {}
    if tree.classes:
        _validate_class_directories(class_directories, tree.classes)
    if ignored_files:
        names = format_name_list(ignored_files)
        tree.messages.append(f"Files ignored outside the class directories ({len(ignored_files):,}): {names}.")
    tree.messages += describe_ignored_files(other_files)
    return tree


def use_test_as_default_val(split_by_name: dict[str, str]) -> dict[str, str]:
    """Return ``split_by_name`` with 'val' in place of 'test', unless it has a 'val' split already."""
    if "val" in split_by_name.values():
        return split_by_name
    return {name: "train" if split == "train" else "val" for name, split in split_by_name.items()}


def _has_split_directories(path_parts: Iterable[tuple[str, ...]]) -> bool:
    """Return whether the top directories are splits. Without another split beside it, 'training' is a class."""
    top_directories = {parts[0].lower() for parts in path_parts if len(parts) > 1}
    split_count = len(top_directories & SPLIT_BY_NAME.keys())
    return "train" in top_directories or ("training" in top_directories and split_count > 1)


def _list_class_directories(root: Path, has_splits: bool) -> list[Path]:
    directories = [path for path in list_visible_entries(root) if path.is_dir()] if root.is_dir() else []
    if not has_splits:
        return directories
    split_directories = (directory for directory in directories if directory.name.lower() in SPLIT_BY_NAME)
    return [path for directory in split_directories for path in list_visible_entries(directory) if path.is_dir()]


def _may_contain_labels(path: Path) -> bool:
    return bool(_LABELED_FILE_PATTERN.fullmatch(path.name.lower())) and not is_prepared(path)


def _validate_class_directories(directories: list[Path], classes: list[str]) -> None:
    validate_integer_range("The number of class directories", len(classes), 1, MAX_CLASSES)
    class_names = set(classes)
    if unused := [directory for directory in directories if normalize_nfc(directory.name) not in class_names]:
        paths = [path for directory in unused for path in walk_files(directory) if not find_file_format(path)]
        raise InputError(
            f"These class directories contain no clip: {format_name_list(unused)}. "
            f"{explain_unsupported_files(paths) + ' ' if paths else ''}Move them out, or add {SUPPORTED_FORMATS}."
        )
