"""The lines and colors of a skeleton in any layout, shared by all renderers.

Left is blue and right is orange; the trunk color identifies the person, and each finger has its own color. A layout's
bones form a tree, so the lines between the shoulders and between the hips are added.
"""

import re
from collections import Counter, defaultdict
from functools import cache
from itertools import cycle
from typing import NamedTuple

from mmskel.layouts import Layout
from mmskel.layouts.joint_names import split_words

LEFT, RIGHT = "#0072b2", "#e69f00"
FINGER_COLORS = ("#d62728", "#2ca02c", "#9467bd", "#17becf", "#e377c2", "#8c564b")
TRUNK_COLORS = ("#707070", "#009e73", "#cc79a7", "#8c564b")
_SIDE_COLORS = {"left": LEFT, "l": LEFT, "right": RIGHT, "r": RIGHT}


class StickFigure(NamedTuple):
    """``lines`` are pairs of joint indices, with one of ``line_colors`` each; ``joint_colors`` has length V."""

    lines: list[tuple[int, int]]
    line_colors: list[str]
    joint_colors: list[str]


@cache
def build_stick_figure(layout: Layout, person: int = 0) -> StickFigure:
    """Return the lines and colors for the index ``person``. In a layout without sides, each limb has its own color."""
    trunk_color, side_colors = TRUNK_COLORS[person % len(TRUNK_COLORS)], _get_side_colors(layout)
    colors = [side_colors.get(joint, trunk_color) for joint in range(len(layout.joints))]
    for limbs in _find_fingers(layout, side_colors) if side_colors else [_find_limbs(layout)]:
        for limb, color in zip(limbs, cycle(FINGER_COLORS), strict=False):
            for joint in limb:
                colors[joint] = color

    def get_line_color(start: int, end: int) -> str:
        return trunk_color if {side_colors.get(start), side_colors.get(end)} == {LEFT, RIGHT} else colors[end]

    lines = [*_find_girdle_lines(layout, side_colors), *layout.bones]
    return StickFigure(lines, [get_line_color(*line) for line in lines], colors)


def _split_joint_name(name: str) -> list[str]:
    """Split 'LShoulder' into 'l' and 'shoulder'."""
    return split_words(re.sub(r"^([LR])(?=[A-Z][a-z])", r"\1 ", name))


def _get_side_colors(layout: Layout) -> dict[int, str]:
    """Map each lateral joint to its side's color, from its name or else its position in a flip pair."""
    pair_colors = {joint: side for pair in layout.flip for joint, side in zip(pair, (LEFT, RIGHT), strict=True)}
    return pair_colors | {
        joint: _SIDE_COLORS[word]
        for joint, name in enumerate(layout.joints)
        for word in _split_joint_name(name)
        if word in _SIDE_COLORS
    }


def _find_limbs(layout: Layout) -> list[list[int]]:
    """Return the joint chains that end in a leaf, each starting after the last branching joint."""
    parents = layout.parents
    child_counts = Counter(parent for parent, _ in layout.bones)
    limbs = [[leaf] for leaf in range(len(parents)) if not child_counts[leaf] and parents[leaf] != leaf]
    for limb in limbs:
        while child_counts[parent := parents[limb[0]]] == 1 and parents[parent] != parent:
            limb.insert(0, parent)
    return limbs


def _find_fingers(layout: Layout, side_colors: dict[int, str]) -> list[list[list[int]]]:
    """Return each hand's fingers: four or more chains from one wrist, excluding the palm's bones."""
    fingers, parents = defaultdict(list), layout.parents
    for knuckle, *finger_joints in _find_limbs(layout):
        if finger_joints and parents[knuckle] in side_colors:
            fingers[parents[knuckle]].append(finger_joints)
    return [hand for hand in fingers.values() if len(hand) >= 4]


def _find_girdle_lines(layout: Layout, side_colors: dict[int, str]) -> list[tuple[int, int]]:
    """Return the shoulder and hip lines, from the joint names or else from the flip pairs at which limbs start."""
    joints_by_part = defaultdict(list)
    for joint in side_colors:
        part = tuple(word for word in _split_joint_name(layout.joints[joint]) if word not in _SIDE_COLORS)
        if {"shoulder", "hip"} & set(part):
            joints_by_part[part].append(joint)
    if pairs := [(joints[0], joints[1]) for joints in joints_by_part.values() if len(joints) == 2]:
        return pairs
    parents, legs = layout.parents, layout.lower_body
    return [
        (left, right)
        for left, right in layout.flip
        if parents[left] not in side_colors or (left in legs) != (parents[left] in legs)
    ]
