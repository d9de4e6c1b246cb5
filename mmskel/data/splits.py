"""The names of splits, the identity of subjects, and the classes that a split lacks."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from mmskel.data.clip import Clip
from mmskel.utils.text import casefold_name

# The split that a directory name, or a word in a file name, stands for.
SPLIT_BY_NAME = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}
_SEPARATORS = re.compile(r"[\s_.,/\u2010-\u2015-]+")


def normalize_subject(subject: str) -> str:
    """Return a key that ignores letter case, leading zeros and Unicode forms: 'S04' and 's4' are one subject."""

    def normalize_number(match: re.Match[str]) -> str:
        return "".join(str(unicodedata.decimal(digit)) for digit in match[0]).lstrip("0") or "0"

    return re.sub(r"\d+", normalize_number, casefold_name(subject))


def find_canonical_subjects(subjects: Iterable[str]) -> dict[str, str]:
    """Map each of ``subjects`` to the first, in sorted order, of its spellings among them."""
    spellings: dict[str, str] = {}
    return {subject: spellings.setdefault(normalize_subject(subject), subject) for subject in sorted(set(subjects))}


def group_subjects_by_separators(subjects: Iterable[str]) -> list[list[str]]:
    """Return the groups of distinct ``subjects`` that differ only in separators, such as 'Bob-2' and 'bob 2'.

    A separator between digits keeps its position, so '1-12' matches '1_12' but not '11-2'.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    for subject in sorted(set(find_canonical_subjects(subjects).values())):
        key = _SEPARATORS.sub("-", normalize_subject(subject))
        groups[re.sub(r"(?<!\d)-|-(?!\d)", "", key)].append(subject)
    return [group for group in groups.values() if len(group) > 1]


def find_missing_classes(clips: Iterable[Clip], classes: Sequence[str]) -> list[str]:
    """Return the names among ``classes`` that label none of ``clips``, in class order."""
    labels = {label for clip in clips for label in clip.labels}
    return [name for label, name in enumerate(classes) if label not in labels]
