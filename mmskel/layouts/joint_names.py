"""Joint name matching across naming conventions: ``right_shoulder``, ``RShoulder``, ``SHOULDER_RIGHT``."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

_SIDES = ("left", "right")
_SYNONYMS = (
    {"pelvis", "midhip", "hipcenter", "hipcentre", "spinebase", "root"},
    {"spinenavel", "spinenaval"},
    {"shouldercenter", "shouldercentre"},
)
_OPTIONAL_WORDS = ("finger", "hand")  # index_tip matches index_finger_tip.


def split_words(text: str) -> list[str]:
    """Split an identifier into case-folded words, without a trailing unit: 'LeftHand_X (mm)' gives left, hand, x."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\s?[(\[]\D*[)\]]\s*$", "", text[:200]))
    return re.findall(r"[^\W\d_]+|\d+", text.casefold())


def find_joints(names: tuple[str, ...] | list[str], joints: tuple[str, ...]) -> dict[int, int]:
    """Match a file's names to a layout's joints. An exact name takes precedence over an alias.

    Args:
        names: The names in the file, in any convention.
        joints: The layout's joint names.

    Returns:
        A map from an index in ``joints`` to an index in ``names``, for the joints that match.
    """
    joint_by_alias = _build_alias_index(joints)
    exact_names = set(map(_normalize_name, joints))
    matches = [(index, name) for index, name in enumerate(map(_normalize_name, names)) if name in joint_by_alias]
    exact_matches = {joint_by_alias[name]: index for index, name in matches if name in exact_names}
    return {joint_by_alias[name]: index for index, name in matches} | exact_matches


def _normalize_name(name: str) -> str:
    return "".join(split_words(name))


@lru_cache(maxsize=64)
def _build_alias_index(joints: tuple[str, ...]) -> dict[str, int]:
    """Map each joint's normalized name, and each of its unambiguous aliases, to its index."""
    joint_by_alias: dict[str, int] = {}
    # In ascending order of precedence.
    for generate in (_generate_short_aliases, _generate_aliases, lambda joint: [_normalize_name(joint)]):
        pairs = {(alias, index) for index, joint in enumerate(joints) for alias in generate(joint)}
        counts = Counter(alias for alias, _ in pairs)
        joint_by_alias |= {alias: index for alias, index in pairs if counts[alias] == 1}
    return joint_by_alias


def _generate_short_aliases(joint: str) -> Iterator[str]:
    for optional_word in _OPTIONAL_WORDS:
        yield from _generate_aliases(" ".join(word for word in split_words(joint) if word != optional_word))


def _generate_aliases(joint: str) -> Iterator[str]:
    """Vary the word order, the synonym, and the position and abbreviation of the side."""
    parts = split_words(joint)
    side = next((part for part in parts if part in _SIDES), "")
    parts = [part for part in parts if part != side]
    names = {"".join(parts), "".join(parts[::-1]) if len(parts) == 2 and parts[1].isalpha() else ""}
    names |= {synonym for synonyms in _SYNONYMS if names & synonyms for synonym in synonyms}
    for name in filter(None, names):
        yield from (side + name, name + side, side[:1] + name, name + side[:1])
