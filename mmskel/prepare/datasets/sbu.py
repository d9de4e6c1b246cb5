"""SBU Kinect Interaction (Yun et al., 2012): two persons per clip, five folds of subject pairs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmskel.data.array_conversion import convert_to_clip
from mmskel.data.clip import Clip
from mmskel.data.valid_mask import compute_valid_mask
from mmskel.io.tables.numeric_rows import read_numeric_rows
from mmskel.layouts import Layout, get_layout
from mmskel.limits import MAX_CLIP_FRAMES
from mmskel.prepare.datasets.base import (
    Item,
    Source,
    Splits,
    build_protocol_splits,
    find_raw_files,
    sort_and_validate_items,
)

_CLASSES = ["approaching", "departing", "kicking", "pushing", "shaking hands", "hugging", "exchanging", "punching"]
_FOLDS = (
    ("s01s02", "s03s04", "s05s02", "s06s04"),
    ("s02s03", "s02s07", "s03s05", "s05s03"),
    ("s01s03", "s01s07", "s07s01", "s07s03"),
    ("s02s01", "s02s06", "s03s02", "s03s06"),
    ("s04s02", "s04s03", "s04s06", "s06s02", "s06s03"),
)
# The files hold normalized values; millimeters are _OFFSET + _SCALE * value.
_OFFSET = np.array([1280, 960, 0])
_SCALE = np.array([-2560, -1920, 10000 / 7.8125])


def build_sbu_source(roots: Sequence[Path]) -> Source:
    """Return the source under ``roots``. A fold's val holds its own pairs, and its dev_val the next fold's."""
    files = find_raw_files(roots, r"(s\d\ds\d\d)/0([1-8])/(\d+)/skeleton_pos\.txt")
    items = [Item(f"{match[1]}_0{match[2]}_{match[3]}", int(match[2]) - 1, path) for path, match in files]
    items = sort_and_validate_items(items, roots, "files such as s01s02/01/001/skeleton_pos.txt")
    return Source(get_layout("sbu"), _CLASSES, items, _read_item, _build_splits, standard_count=282)


def _read_item(item: Item, layout: Layout) -> Clip:
    joint_count = len(layout.joints)
    rows = read_numeric_rows(item.path, 1 + 2 * joint_count * 3, ",")
    values = rows[:, 1:].reshape(len(rows), 2, joint_count, 3).swapaxes(0, 1)
    meters = np.where(compute_valid_mask(values, None)[..., None], (_OFFSET + _SCALE * values) / 1000, 0)
    clip = convert_to_clip(item.name, meters, "xyz", layout, MAX_CLIP_FRAMES)
    clip.subject = item.name.split("_")[0]  # the pair, by which the benchmark defines its folds
    return clip


def _build_splits(clips: list[Clip], classes: Sequence[str]) -> Splits:
    def build_fold(index: int) -> Splits:
        val_pairs, dev_pairs = _FOLDS[index], _FOLDS[(index + 1) % len(_FOLDS)]
        return build_protocol_splits(
            f"fold{index + 1}_", clips, lambda name: name[:6] not in val_pairs, lambda name: name[:6] in dev_pairs
        )

    return {name: members for index in range(len(_FOLDS)) for name, members in build_fold(index).items()}
