"""The interface between a dataset and ``prepare``, and the functions that the benchmarks share."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.files import build_no_clips_error, validate_packages
from mmskel.io.options import ReadOptions
from mmskel.layouts import Layout
from mmskel.prepare.splits.settings import SplitSettings
from mmskel.utils.filesystem import walk_files
from mmskel.utils.text import escape_control_characters

Splits = dict[str, list[str]]  # the clip names of each split


@dataclass(frozen=True)
class Item:
    """An input file that has not been read yet.

    Args:
        name: The name of its clip.
        label: Its class index, or -1 if only its contents determine that.
        path: The file, or a directory with one file per frame.
        member: Its name inside ``path``, if that is a zip file.
    """

    name: str
    label: int
    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.path}:{self.member}"


@dataclass
class Source:
    """A raw dataset: its files, and how to read, label and split them.

    Args:
        layout: The joints of every clip.
        classes: The class names or, if the files determine them, a function that labels the clips and returns the
            names. It receives the clips that were read, and the error message of each item that was not.
        items: The input files.
        read_item: Reads one item. It runs in worker processes, so it must be picklable.
        build_splits: Receives the clips that were read and the class names.
        standard_count: The number of clips in the complete benchmark.
        other_labels: For each additional label key, its class names and each clip's label by clip name.
        messages: Warnings and other messages for the user. The functions above may append to it.
        split_settings: The settings of drawn splits.
        tests_empty_clips: Whether the functions above receive the clips without a person too. Those that a split lists
            are stored, to count as errors. A benchmark's protocol leaves them all out.
        read_options: The options for extracting poses, if the items may be videos.
    """

    layout: Layout
    classes: list[str] | Callable[[list[Clip], Mapping[Item, str]], list[str]]
    items: list[Item]
    read_item: Callable[[Item, Layout], Clip | list[Clip]]
    build_splits: Callable[[list[Clip], Sequence[str]], Splits]
    standard_count: int | None = None
    other_labels: Mapping[str, tuple[Sequence[str], Mapping[str, int]]] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    split_settings: SplitSettings | None = None
    tests_empty_clips: bool = False
    read_options: ReadOptions | None = None


def find_raw_files(roots: Sequence[Path], pattern: str) -> Iterator[tuple[Path, re.Match[str]]]:
    """Yield each non-hidden file at any depth under ``roots`` whose path ends in ``pattern``, with the match."""
    regex = re.compile(f"(?:^|/){pattern}$")
    for root in roots:
        for path in walk_files(root):
            if match := regex.search(path.absolute().as_posix()):
                yield path, match


def sort_and_validate_items(items: Sequence[Item], roots: Sequence[Path], expected_files: str) -> list[Item]:
    """Sort ``items`` by name, and reject an empty list and duplicate names.

    Args:
        items: The files that were found.
        roots: Where they were searched for, for the error message.
        expected_files: A description of the files, for the error message.
    """
    if not items:
        raise build_no_clips_error(roots, expected_files)
    validate_packages(item.path for item in items)
    item_by_name: dict[str, Item] = {}
    for item in items:
        if (first := item_by_name.setdefault(item.name, item)) is not item:
            raise InputError(
                f"{escape_control_characters(first)} and {escape_control_characters(item)} are the same clip. "
                "Pass only one of them."
            )
    return [item_by_name[name] for name in sorted(item_by_name)]


def build_protocol_splits(
    prefix: str, clips: Sequence[Clip], is_train: Callable[[str], bool], is_dev_val: Callable[[str], bool]
) -> Splits:
    """Return an evaluation protocol's splits train and val, and the division of train into dev_train and dev_val.

    Args:
        prefix: Precedes each split's name.
        clips: The clips to divide.
        is_train: Selects train by clip name. The other clips are val.
        is_dev_val: Selects dev_val among the training clips, by clip name.
    """
    train_names = [clip.name for clip in clips if is_train(clip.name)]
    return {
        f"{prefix}train": train_names,
        f"{prefix}val": [clip.name for clip in clips if not is_train(clip.name)],
        f"{prefix}dev_train": [name for name in train_names if not is_dev_val(name)],
        f"{prefix}dev_val": [name for name in train_names if is_dev_val(name)],
    }


def is_dev_subject(subject: int) -> bool:
    """Return whether ``subject`` is held out of training for hyperparameter tuning, as every fifth one is."""
    return subject % 5 == 0
