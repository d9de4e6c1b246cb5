"""NTU RGB+D 60 (Shahroudy et al., CVPR 2016) and 120 (Liu et al., TPAMI 2019), from directories or zip files."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.skeleton import parse_skeleton
from mmskel.io.zip_archives import list_members, read_member
from mmskel.layouts import Layout, get_layout
from mmskel.limits import MAX_CLIP_FRAMES
from mmskel.prepare.datasets.base import (
    Item,
    Source,
    Splits,
    build_protocol_splits,
    find_raw_files,
    is_dev_subject,
    sort_and_validate_items,
)
from mmskel.prepare.datasets.ntu_classes import NTU_CLASSES
from mmskel.prepare.datasets.ntu_missing import NTU_MISSING_CLIPS
from mmskel.utils.text import error_context

_NAME_PATTERN = r"S\d{3}C\d{3}P\d{3}R\d{3}A\d{3}"
_FILE_PATTERN = rf"({_NAME_PATTERN})\.skeleton"
_STANDARD_COUNTS = {60: 56_578, 120: 113_945}
_TRAINING_SUBJECTS = {
    *(1, 2, 4, 5, 8, 9, *range(13, 20), 25, 27, 28, 31, 34, 35, 38),
    *(45, 46, 47, 49, 50, *range(52, 60), 70, 74, 78, *range(80, 87), 89, *range(91, 96), 97, 98, 100, 103),
}
_IS_TRAIN = {
    "xsub": lambda name: _parse_name_field(name, "P") in _TRAINING_SUBJECTS,
    "xview": lambda name: _parse_name_field(name, "C") != 1,
    "xset": lambda name: _parse_name_field(name, "S") % 2 == 0,
}
_PROTOCOLS = {60: ("xsub", "xview"), 120: ("xsub", "xset")}


def build_ntu_source(class_count: int, roots: Sequence[Path], missing_list: Path | None, keep_missing: bool) -> Source:
    """Return the source of NTU60 or NTU120.

    Args:
        class_count: 60 or 120. Clips of later actions are skipped.
        roots: Directories or zip files.
        missing_list: A file that lists the clips to skip; with None, the authors' list of missing skeletons.
        keep_missing: Skip no listed clip.
    """
    if missing_list and keep_missing:
        raise InputError("--missing lists clips to skip, and --keep-missing skips none. Pass only one of them.")
    all_items = [item for root in roots for item in _find_items(root)]
    items = [item for item in all_items if 0 <= item.label < class_count]
    messages = []
    if len(items) < len(all_items):
        messages.append(
            f"Clips skipped because their action is not one of 1 to {class_count}: {len(all_items) - len(items):,}."
        )
    items = sort_and_validate_items(
        items, roots, f"files such as S001C001P001R001A001.skeleton, or zips, of NTU{class_count}"
    )
    missing_names = _read_missing_list(missing_list) if missing_list else NTU_MISSING_CLIPS
    missing_count = sum(item.name in missing_names for item in items)
    if missing_count and keep_missing:
        messages.append(f"Clips on the list of missing skeletons, which the standard set omits: {missing_count:,}.")
    elif missing_count:
        items = [item for item in items if item.name not in missing_names]
        messages.append(f"Clips skipped because they are on the list of missing skeletons: {missing_count:,}.")
    if not items:
        raise InputError(f"All {missing_count:,} clips are on the list of missing skeletons. Pass --keep-missing.")
    parse_skeleton(b"0", 0)  # Compile the scanner once, before the workers start.
    build_splits = partial(_build_splits, _PROTOCOLS[class_count])
    layout = get_layout("nturgb+d")
    return Source(
        layout,
        NTU_CLASSES[:class_count],
        items,
        _read_item,
        build_splits,
        _STANDARD_COUNTS[class_count],
        messages=messages,
    )


def _find_items(root: Path) -> Iterator[Item]:
    """Yield the clips under ``root``, and those in its zip files that have not been extracted there."""
    files = list(find_raw_files([root], rf"(?:{_FILE_PATTERN}|[^/]*\.(?i:zip))"))
    extracted_names = {match[1] for _, match in files}
    for path, file_match in files:
        if file_match[1]:
            yield Item(file_match[1], _parse_name_field(file_match[1], "A") - 1, path)
            continue
        for member in list_members(path):
            if (match := re.fullmatch(_FILE_PATTERN, member.rpartition("/")[2])) and match[1] not in extracted_names:
                yield Item(match[1], _parse_name_field(match[1], "A") - 1, path, member)


def _read_missing_list(path: Path) -> set[str]:
    with error_context(path):
        names = set(re.findall(_NAME_PATTERN, path.read_text("utf-8"))) if path.is_file() else None
        if not names:
            raise InputError("expected the authors' list of missing skeletons, with names like S001C002P005R002A008.")
    return names


def _read_item(item: Item, layout: Layout) -> Clip:
    contents = item.path.read_bytes() if item.member is None else read_member(item.path, item.member)
    keypoint = parse_skeleton(contents, MAX_CLIP_FRAMES).astype(np.float16)
    return Clip(item.name, keypoint, subject=f"P{_parse_name_field(item.name, 'P'):03}")


def _build_splits(protocols: Sequence[str], clips: list[Clip], classes: Sequence[str]) -> Splits:
    splits: Splits = {}
    for name in protocols:
        splits |= build_protocol_splits(
            f"{name}_", clips, _IS_TRAIN[name], lambda clip: is_dev_subject(_parse_name_field(clip, "P"))
        )
    return splits


def _parse_name_field(name: str, letter: str) -> int:
    """Return the number after ``letter``: S (setup), C (camera), P (performer), R (replication) or A (action)."""
    start = name.index(letter) + 1
    return int(name[start : start + 3])
