"""JSON files and pickles, whose keypoint format is detected from their contents."""

import reprlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.options import ReadOptions
from mmskel.io.pickle.safe_loader import unpickle_file
from mmskel.io.registry import CONTENTS_FORMATS, JointNames, file_format, tag_clips
from mmskel.utils.text import format_name_list, read_json

_MAX_FRAME_FILE_BYTES = 1_000_000


def _read_joint_names(path: Path) -> JointNames:
    data = load_contents(path)
    match = next((candidate for candidate in CONTENTS_FORMATS if candidate.accepts(data)), None)
    return match.read_joint_names(data) if match and match.read_joint_names else ([], "")


@file_format("JSON", ".json", read_joint_names=_read_joint_names)
@file_format("pickle", ".pkl", ".pickle")
def read_container(path: Path, options: ReadOptions) -> list[Clip]:
    """Read the file with the first registered format that accepts its contents."""
    data = load_contents(path)
    for candidate in CONTENTS_FORMATS:
        if candidate.accepts(data):
            return tag_clips(candidate.read(data, options), candidate.name)
    format_names = format_name_list(dict.fromkeys(candidate.name for candidate in CONTENTS_FORMATS))
    raise InputError(
        f"the contents {reprlib.repr(data)} match no supported format ({format_names}). "
        "Save the keypoints as an array or a CSV file."
    )


def load_contents(path: Path) -> Any:
    """Decode the JSON file or pickle at ``path``."""
    return read_json(path) if path.suffix.lower() == ".json" else unpickle_file(path)


def peek_contents(paths: list[Path]) -> Iterator[Any]:
    """Yield the contents of those ``paths`` that are valid, small enough to be a frame, and not an empty list."""
    for path in paths:
        with suppress(InputError, OSError):
            data = load_contents(path) if path.stat().st_size < _MAX_FRAME_FILE_BYTES else []
            if not isinstance(data, list) or data:
                yield data
