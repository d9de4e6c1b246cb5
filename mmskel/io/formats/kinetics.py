"""ST-GCN's kinetics-skeleton JSON: a ``label``, and ``data`` with each frame's ``frame_index`` and ``skeleton``."""

from typing import Any

import numpy as np

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.poses import Pose, gather_entries, is_dict_list_with, parse_joint_list
from mmskel.io.options import ReadOptions
from mmskel.io.registry import contents_format
from mmskel.utils.text import normalize_label


def _is_kinetics(data: Any) -> bool:
    return isinstance(data, dict) and (
        is_dict_list_with(data.get("data"), "skeleton")
        or ("label_index" in data and isinstance(data.get("data"), list))
    )


@contents_format("kinetics-skeleton", _is_kinetics)
def read_kinetics(data: dict[str, Any], options: ReadOptions) -> Clip:
    """Read one clip. Persons are listed in arbitrary order, so they are tracked by position."""
    clip = gather_entries(data["data"], "frame_index", "skeleton", _parse_person, options)
    clip.class_name = (normalize_label(data["label"]) or None) if isinstance(data.get("label"), str) else None
    return clip


def _parse_person(person: dict[str, Any]) -> list[Pose]:
    points, scores = parse_joint_list(person, "pose", 2), parse_joint_list(person, "score", 1)
    if len(points) != len(scores):
        raise InputError(f"expected {len(points)} values under 'score', got {len(scores)}.")
    return [Pose(np.hstack([points, scores]), "xyc", None, "openpose18" if len(points) == 18 else None)]
