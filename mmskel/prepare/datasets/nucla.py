"""Northwestern-UCLA Multiview Action 3D (Wang et al., CVPR 2014), with one JSON file per clip."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmskel.data.array_conversion import convert_to_clip
from mmskel.data.clip import Clip
from mmskel.data.duplicates import find_data_leakage
from mmskel.errors import InputError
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
from mmskel.utils.text import read_json

_CLASSES = [
    "pick up with one hand",
    "pick up with two hands",
    "drop trash",
    "walk around",
    "sit down",
    "stand up",
    "donning",
    "doffing",
    "throw",
    "carry",
]
_LABELS = {str(index + 1): index for index in range(len(_CLASSES))}


def build_nucla_source(roots: Sequence[Path]) -> Source:
    """Return the source under ``roots``. Views 1 and 2 are train, and view 3 is val. Each file holds its ``label``."""
    items = [Item(path.stem, -1, path) for path, _ in find_raw_files(roots, r"a\d\d_s\d\d_e\d\d_v0[123]\.json")]
    items = sort_and_validate_items(items, roots, "files such as all_sqe/a01_s01_e00_v01.json")
    return Source(get_layout("kinect_v1"), _CLASSES, items, _read_item, _build_splits, standard_count=1484)


def _read_item(item: Item, layout: Layout) -> Clip:
    contents = read_json(item.path)
    if not isinstance(contents, dict) or "skeletons" not in contents or str(contents.get("label")) not in _LABELS:
        raise InputError(f"expected the keys 'skeletons' and 'label', with a label from 1 to {len(_CLASSES)}.")
    frames = np.zeros((0, len(layout.joints), 3)) if contents["skeletons"] == [] else contents["skeletons"]
    clip = convert_to_clip(item.name, frames, None, layout, MAX_CLIP_FRAMES)
    clip.label, clip.subject = _LABELS[str(contents["label"])], item.name.split("_")[1]
    return clip


def _build_splits(clips: list[Clip], classes: Sequence[str]) -> Splits:
    splits = build_protocol_splits(
        "", clips, lambda name: not name.endswith("v03"), lambda name: is_dev_subject(int(name[5:7]))
    )
    duplicates = dict(find_data_leakage(clips, splits).get("val", ()))
    return splits | {
        "val_unique": [name for name in splits["val"] if name not in duplicates],
        "devview_train": [name for name in splits["train"] if name.endswith("v01")],
        "devview_val": [name for name in splits["train"] if name.endswith("v02")],
    }
