"""AlphaPose's ``alphapose-results.json``: a list in COCO's result format, with one entry per person and image."""

import re
import reprlib
from collections import defaultdict
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import Any

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.poses import (
    Pose,
    gather,
    is_dict_list_with,
    parse_joint_list,
    parse_non_negative_int,
    parse_track_id,
)
from mmskel.io.options import ReadOptions
from mmskel.io.registry import contents_format
from mmskel.utils.text import error_context, format_name_list, parse_frame_file_name

_DATE_AND_TIME = r"(?:19|20)\d\d[-_.]?\d\d[-_.]?\d\d[T _-]?\d\d[-_.:]?\d\d[-_.:]?\d\d"
_TIMESTAMP_NAME = re.compile(rf"(?P<prefix>\D*)(?:{_DATE_AND_TIME}|1\d{{9}})(?:[._,-]?(?P<fraction>\d{{1,9}}))?Z?")


@contents_format("AlphaPose", lambda data: is_dict_list_with(data, "image_id", "keypoints"))
def read_alphapose(data: list[dict[str, Any]], options: ReadOptions) -> Clip:
    """Order frames by ``image_id``. ``idx`` is a track id, or always 0 if no tracker ran."""
    frames: dict[str, list[Pose]] = defaultdict(list)
    for index, entry in enumerate(data, 1):
        with error_context(f"entry {index}"):
            track_id = parse_track_id(entry.get("idx", entry.get("track_id")))
            poses = frames[_parse_image_id(entry.get("image_id"))]
            poses.append(Pose(parse_joint_list(entry, "keypoints", 3), "xyc", track_id))
    if _are_timestamps(stems := sorted(frames)):
        return gather([frames[stem] for stem in stems], range(len(stems)), options)
    videos, numbers = zip(*(parse_frame_file_name(stem) or ("", 0) for stem in frames), strict=True)
    if len(set(videos)) > 1:
        raise InputError(
            f"the names in 'image_id' belong to several videos ({format_name_list(dict.fromkeys(videos), 3)}). "
            "Keep one video in each file, and name its images like 12.jpg."
        )
    return gather(list(frames.values()), numbers, options)


def _parse_image_id(image_id: Any) -> str:
    """Return the image's name without its directory and file type."""
    if (number := parse_non_negative_int(image_id)) is not None:
        return str(number)
    stem = re.sub(r"\.[a-zA-Z]\w*$", "", PureWindowsPath(image_id).name) if isinstance(image_id, str) else ""
    if not (parse_frame_file_name(stem) or _TIMESTAMP_NAME.fullmatch(stem)):
        raise InputError(f"'image_id' is {reprlib.repr(image_id)}, which has no frame number. Name images like 12.jpg.")
    return stem


def _are_timestamps(stems: list[str]) -> bool:
    """Return whether the sorted ``stems`` are capture times, rather than a video's start time and a frame counter."""
    matches = list(filter(None, map(_TIMESTAMP_NAME.fullmatch, stems)))
    if len(matches) < len(stems) or len({match["prefix"] for match in matches}) > 1:
        return False
    fractions = [int(match["fraction"] or 0) for match in matches]
    return 2 * sum(after == before + 1 for before, after in pairwise(fractions)) < len(stems)
