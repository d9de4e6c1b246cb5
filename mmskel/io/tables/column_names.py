"""Parsing of column names into key roles, such as 'frame', or into a joint and a channel."""

import re
from collections import defaultdict
from itertools import groupby
from operator import itemgetter

from mmskel.data.shape_validation import validate_joint_count
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.layouts.joint_names import find_joints, split_words
from mmskel.layouts.subsets import find_subset_indices
from mmskel.utils.text import format_name_list

HEADER_HINT = "Name the columns like nose_x, nose_y (one row per frame) or frame, joint, x, y (one row per joint)"
_CHANNEL_BY_WORD = {"x": "x", "y": "y", "z": "z"} | dict.fromkeys(
    ("c", "conf", "confidence", "score", "v", "vis", "visibility", "likelihood", "p", "prob", "probability"), "c"
)
_FILLER_WORDS = ("pos", "position", "coord")
_ID = "(?:s|id|idx|index|no|nr|num|number|name)?"  # An optional suffix, as in frame_idx.
_PATTERN_BY_ROLE = {
    "frame": rf"frame{_ID}",
    "time": r"(?:(?:frame|elapsed)?time(?:stamp)?s?|t|ts|elapsed)(?:s|secs?|seconds|[mun]s|[mun]sec)?|seconds|ms",
    "person": rf"(?:person|track(?:er|ing)?|body|individual|instance|skeleton|animal){_ID}",
    "hand": rf"hand(?:edness|side|label|type|{_ID})",
    "joint": rf"(?:joint|keypoint|landmark|bodypart|part|node|marker|point){_ID}",
    "label": rf"(?:label|class|action|activity|gesture|sign|behaviou?r|exercise|pose|category|target)(?:label|{_ID})",
    "clip": rf"(?:clip|video|sequence|seq|sample|trial|take|recording|file)(?:path|file|{_ID})",
    "subject": rf"(?:subj(?:ect)?|participant|performer|actor|signer|user){_ID}",
    "image": rf"(?:image|img|picture|photo)(?:file)?(?:path|{_ID})",
    "type": r"type",
    "id": r"id",
    "name": r"name",
}
_ROLE_PATTERN = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERN_BY_ROLE.items()))
_BOX_OR_ROTATION = re.compile(r"(?:b?box|bb|rect|roi)\b.*|min|max|.*\b(?:rot|rotation|orientation|quat|quaternion)\b.*")
_SIDE_OR_NUMBER = re.compile(r"(?:^| )(?:left|right|[lr]h?|\d+)(?: |$)")
_PART_PATTERNS = (r"\bface\b", r"\b(?:left|lh?|lhand)\b", r"\b(?:right|rh?|rhand)\b")  # Their order after the body.


def get_column_role(cell: str, column: int) -> str | None:
    """Return the role of header ``cell`` at index ``column``. 'index' is the row number of pandas and DeepLabCut."""
    name = "".join(split_words(cell))
    if column == 0 and name in ("", "unnamed0", "index", "idx", "coords"):
        return "index"
    match = _ROLE_PATTERN.fullmatch(name)
    return match.lastgroup if match else None


def split_joint_and_channel(cell: str) -> tuple[str, str]:
    """Split ``cell``: 'LeftHand_X' gives ('left hand', 'x'), 'pose_y3' gives ('pose 3', 'y'), any other ('', '')."""
    parts = [word for word in split_words(cell) if word not in _FILLER_WORDS]
    last = len(parts) - 1
    indices = (last, last - 1, 0) if last > 0 and parts[last].isdigit() else (last, 0)
    for position in indices if parts else ():
        if parts[position] in _CHANNEL_BY_WORD:
            return " ".join(parts[:position] + parts[position + 1 :]), _CHANNEL_BY_WORD[parts[position]]
    return "", ""


def is_box_or_rotation(name: str) -> bool:
    """Return whether a ``name`` from ``split_joint_and_channel`` denotes a bounding box or a joint's rotation."""
    return bool(_BOX_OR_ROTATION.fullmatch(name))


def match_joints(names: list[str], layout: Layout) -> dict[str, list[int]]:
    """Match the joint names in a wide-format header to a layout. Extra names are ignored.

    Args:
        names: The joint names, without their channels.
        layout: The joints to find.

    Returns:
        For each person's prefix or suffix, the index in ``names`` of each of the layout's joints. For one numbered
        series of a larger skeleton, all of its indices, from which ``select_layout_joints`` selects.
    """
    joint_count, matches = len(layout.joints), find_joints(names, layout.joints)
    if len(matches) == joint_count:
        return {"": _sort_values_by_key(matches)}
    series = _find_numbered_series(names, set(matches.values()))
    skeletons = _find_affixed_skeletons(names, layout) or {
        prefix: indices for prefix, indices in series.items() if len(indices) == joint_count
    }
    if len(skeletons) == 1 or (skeletons and all(map(_SIDE_OR_NUMBER.search, skeletons))):
        return skeletons
    sorted_prefixes = sorted(
        series, key=lambda prefix: [bool(re.search(part, prefix)) for part in _PART_PATTERNS[::-1]]
    )
    numbered = [index for prefix in sorted_prefixes for index in series[prefix]]
    if len(matches) + len(numbered) == joint_count:
        unmatched_joints = sorted({*range(joint_count)} - {*matches})
        return {"": _sort_values_by_key(matches | dict(zip(unmatched_joints, numbered, strict=True)))}
    if not matches and (subset := find_subset_indices(len(numbered), layout)):
        return {"": numbered if len(series) == 1 else [numbered[index] for index in subset]}
    if len(matches) == len(names) or len(numbered) == len(names):
        validate_joint_count(len(names), layout)
    raise build_unknown_names_error(names, matches, layout)


def map_joint_labels(labels: list[str], layout: Layout) -> list[int]:
    """Return the index in ``layout`` of each of a joint column's distinct ``labels``, or -1 if it is not in it.

    The numbered joints of a larger skeleton keep their own indices, from which ``select_layout_joints`` selects.
    """
    matches = find_joints(labels, layout.joints)
    if not matches:
        skeletons = _find_affixed_skeletons([" ".join(split_words(label)) for label in labels], layout)
        if len(skeletons) == 1:
            matches = dict(enumerate(next(iter(skeletons.values()))))
    if len(matches) in (len(labels), len(layout.joints)):
        joint_by_label = {label: joint for joint, label in matches.items()}
        return [joint_by_label.get(label, -1) for label in range(len(labels))]
    numbered = [match for label in labels if (match := re.fullmatch(r"([^\d-]*)(\d{1,6})(?:\.0*)?", label))]
    if len(numbered) < len(labels) or len({match[1].casefold() for match in numbered}) > 1:
        raise build_unknown_names_error(labels, matches, layout)
    numbers = [int(match[2]) for match in numbered]
    first, last = min(numbers), max(numbers)
    joint_count = last - first + 1
    selected = range(joint_count) if joint_count == len(layout.joints) else find_subset_indices(joint_count, layout)
    if first > 1 or not selected:
        raise InputError(
            f"expected the {len(layout.joints)} joints of layout {layout.name!r}, numbered from 0 or from 1, "
            f"got joints {first} to {last}."
        )
    return [number - first for number in numbers]


def strip_individual_numbers(names: list[str]) -> list[str]:
    """Return one individual's joints if ``names`` repeats them in blocks, as nose_1, tail_1, nose_2, tail_2 does."""
    for pattern in (r"(?P<joint>.+)_(?P<individual>\d+)", r"(?P<individual>(?:[^\W\d_]+_)?\d+)_(?P<joint>.+)"):
        matches = list(filter(None, map(re.compile(pattern).fullmatch, names)))
        blocks = [[match["joint"] for match in block] for _, block in groupby(matches, itemgetter("individual"))]
        if len(matches) == len(names) > len(blocks) > 1 and all(block == blocks[0] for block in blocks):
            return blocks[0]
    return names


def _sort_values_by_key(mapping: dict[int, int]) -> list[int]:
    return [mapping[key] for key in sorted(mapping)]


def _find_numbered_series(names: list[str], excluded: set[int]) -> dict[str, list[int]]:
    """Group the indices of names numbered from 0 or 1 by their prefix. A series of two is a box's corners."""
    series: dict[str, dict[int, int]] = defaultdict(dict)
    for index, name in enumerate(names):
        prefix, _, number = name.rpartition(" ")
        if number.isdecimal() and index not in excluded:
            series[prefix][int(number)] = index
    return {
        prefix: _sort_values_by_key(indices)
        for prefix, indices in series.items()
        if min(indices) <= 1
        and max(indices) - min(indices) + 1 == len(indices)
        and (len(indices) > 2 or len(series) == 1)
    }


def _find_affixed_skeletons(names: list[str], layout: Layout) -> dict[str, list[int]]:
    """Find the skeletons whose names share a prefix or a final number, as in p1_nose, left_wrist or nose_1."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for index, name in enumerate(names):
        parts = name.split()
        for length in range(1, min(len(parts), 4)):
            groups[" ".join(parts[:length])][index] = " ".join(parts[length:])
        if len(parts) > 1 and parts[-1].isdecimal():
            groups[parts[-1]][index] = " ".join(parts[:-1])
    skeletons = {}
    for prefix, group in groups.items():
        if len(group) >= len(layout.joints) == len(matches := find_joints(list(group.values()), layout.joints)):
            indices = list(group)
            skeletons[tuple(indices[position] for position in _sort_values_by_key(matches))] = prefix
    return {prefix: list(indices) for indices, prefix in skeletons.items()}


def build_unknown_names_error(names: list[str], matches: dict[int, int], layout: Layout) -> InputError:
    """Return the error for ``names`` that do not cover ``layout``. ``matches`` is the result of ``find_joints``."""
    matched = set(matches.values())
    unknown = [name for index, name in enumerate(names) if index not in matched]
    missing = [joint for index, joint in enumerate(layout.joints) if index not in matches]
    return InputError(
        f"layout {layout.name!r} has no joints named {format_name_list(map(repr, unknown), 4)}, and the file lacks "
        f"{format_name_list(missing, 4)}. Run `mmskel prepare files` without --layout to get a layout for these names."
    )
