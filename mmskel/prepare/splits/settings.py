"""The settings of a drawn split, and their stored form."""

import re
from contextlib import suppress
from typing import NamedTuple


class SplitSettings(NamedTuple):
    """What determines a drawn split. A file's splits are kept when it is prepared again with equal settings.

    Args:
        val_fraction: The expected fraction of clips or subjects in val.
        by_subject: Whether whole subjects are drawn, not single clips.
        seed: The salt of the hash.
    """

    val_fraction: float
    by_subject: bool
    seed: int

    def serialize(self) -> str:
        """Return the string that an annotation file stores. This is a file format: never reword it."""
        return f"{self.val_fraction} of the {'subjects' if self.by_subject else 'clips'}, seed {self.seed}"


def parse_split_settings(stored: str) -> SplitSettings | None:
    """Invert ``SplitSettings.serialize``. Return None if ``stored`` has another format."""
    if match := re.fullmatch(r"(\S+) of the (clips|subjects), seed (-?\d+)", stored):
        with suppress(ValueError):
            return SplitSettings(float(match[1]), match[2] == "subjects", int(match[3]))
    return None
