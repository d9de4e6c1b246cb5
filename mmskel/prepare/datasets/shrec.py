"""The SHREC'17 track on 3D hand gestures (De Smedt et al., 2017), with its 14 and its 28 classes."""

import re
from collections.abc import Sequence
from pathlib import Path

from mmskel.data.array_conversion import convert_to_clip
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.tables.numeric_rows import read_numeric_rows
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
from mmskel.utils.text import error_context, format_name_list

_CLASSES = [
    *("grab", "tap", "expand", "pinch", "rotation clockwise", "rotation counter-clockwise"),
    *("swipe right", "swipe left", "swipe up", "swipe down", "swipe x", "swipe +", "swipe v", "shake"),
]
_CLASSES_28 = [f"{name} ({fingers})" for name in _CLASSES for fingers in ("one finger", "whole hand")]


def build_shrec_source(roots: Sequence[Path]) -> Source:
    """Return the source under ``roots``. The dataset's two index files give the clips, labels and splits."""
    index_files = list(find_raw_files(roots, r"(train|test)_gestures\.txt"))
    if sorted(match[1] for _, match in index_files) != ["test", "train"]:
        raise InputError(
            f"Expected one train_gestures.txt and one test_gestures.txt in {format_name_list(roots)}, "
            "beside the directories "
            f"gesture_1 to gesture_14, but found {format_name_list(path for path, _ in index_files)}."
        )
    items, train_names, labels28 = [], set(), {}
    for path, match in index_files:
        with error_context(path):
            for row in read_numeric_rows(path, 7).tolist():
                if not all(value.is_integer() for value in row) or not (1 <= row[4] <= 14 and 1 <= row[5] <= 28):
                    raise InputError(f"expected integers, with labels of 1 to 14 and 1 to 28, but found {row}.")
                gesture, finger, subject, trial, label, label28, _ = map(int, row)
                name = f"gesture_{gesture}/finger_{finger}/subject_{subject}/essai_{trial}"
                items.append(Item(name, label - 1, path.parent / name / "skeletons_world.txt"))
                labels28[name] = label28 - 1
                if match[1] == "train":
                    train_names.add(name)

    def build_splits(clips: list[Clip], classes: Sequence[str]) -> Splits:
        return build_protocol_splits(
            "", clips, train_names.__contains__, lambda name: is_dev_subject(int(re.split("[_/]", name)[5]))
        )

    items = sort_and_validate_items(items, roots, "rows in train_gestures.txt and test_gestures.txt")
    return Source(
        get_layout("shrec"), _CLASSES, items, _read_item, build_splits, 2800, {"label28": (_CLASSES_28, labels28)}
    )


def _read_item(item: Item, layout: Layout) -> Clip:
    joint_count = len(layout.joints)
    clip = convert_to_clip(
        item.name,
        read_numeric_rows(item.path, joint_count * 3).reshape(-1, joint_count, 3),
        "xyz",
        layout,
        MAX_CLIP_FRAMES,
    )
    clip.subject = item.name.split("/")[2]
    return clip
