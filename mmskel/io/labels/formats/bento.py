"""Bento's ``.annot`` files, which list the bouts of each behavior under a line such as '>groom'."""

import re

from mmskel.errors import InputError
from mmskel.io.labels.rows import NO_FILE, LabelRow, TableLine
from mmskel.io.labels.time_columns import UNIT_HINT
from mmskel.utils.text import normalize_label

BENTO_TITLE = "Bento annotation file"

_BOUT = re.compile(r"(\d{1,15}(?:\.\d*)?)\s+(\d{1,15}(?:\.\d*)?)(?:\s+[-\d.e]+)?")


def parse_bento_lines(lines: list[TableLine]) -> list[LabelRow]:
    """Parse the bouts of all channels, which must be in seconds."""
    settings: dict[str, str] = {}
    rows, label, channel, has_decimals = [], "", "", False
    for location, cells in lines:
        text = " ".join(cells).strip()
        row = LabelRow(location, settings.get("Movie file(s)") or NO_FILE, label, in_seconds=True, tier=channel)
        if text.startswith(">"):
            label = normalize_label(text[1:])
        elif text.endswith("---"):
            channel = text.rstrip("- ")
        elif not label:
            key, _, value = text.partition(":")
            settings[key] = value.strip()
        elif match := _BOUT.fullmatch(text):
            has_decimals |= "." in text
            rows.append(row._replace(start=float(match[1]), end=float(match[2])))
        elif not text.startswith("Start"):
            rows.append(row._replace(problem="expected a start, a stop and a duration"))
    if (rows and not has_decimals) or settings.get("Annotation start frame", "1") != "1":
        raise InputError(
            "Bento's annotations are read only in seconds and from start frame 1. "
            f"Convert them to a CSV of file,label,start,end. {UNIT_HINT}"
        )
    return rows
