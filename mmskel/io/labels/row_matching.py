"""Matching of label table rows to recordings by file name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from mmskel.data.splits import SPLIT_BY_NAME
from mmskel.io.labels.rows import LabelRow
from mmskel.utils.text import escape_control_characters, format_name_list, normalize_nfc

# The lowercase names that trackers give their output. The group is the video's name.
_TRACKER_FILE_NAMES = (
    re.compile(r"(.+?)(?:dlc|deepcut)_.*shuffle\d+.*"),  # DeepLabCut
    re.compile(r".*?\.\d{3}_(.+)\.analysis\.\w+"),  # SLEAP's analysis export
    re.compile(r"(.+?)(?:\.\w{3,4})?\.(?:predictions|analysis)\..+"),  # sleap-track
    re.compile(r"results_(.+)\.\w+"),  # MMPose's demos
)


def match_rows_to_recordings(
    rows: Sequence[LabelRow], recording_names: Sequence[str], errors: list[str]
) -> dict[str, list[LabelRow]]:
    """Assign each row to the recording whose path shares the longest tail with the row's, ignoring the extension.

    Annotation tools name the video by its full path on another computer, and the recording may be its keypoint file.
    What a tracker added to the name is ignored too, unless another recording has the exact name.

    Args:
        rows: The rows of all label tables.
        recording_names: Each recording's path below its root directory.
        errors: Receives a message for each row that matches no recording.

    Returns:
        The rows by recording name. A row that matches several is listed for each, as unusable.
    """
    files = {row.file for row in rows}
    candidates_by_file = _find_candidates(files, recording_names)
    is_single_pair = len(recording_names) == len(files) == 1
    rows_by_name = defaultdict(list)
    for row in rows:
        candidates = set(recording_names) if row.is_file_inferred and is_single_pair else candidates_by_file[row.file]
        if not candidates:
            problem = f"the file '{escape_control_characters(row.file)}' matches none of the recordings"
            problem = problem if row.file else "it names no file"
            errors.append(f"{row.location}: {problem}. Skipped.")
        elif len(candidates) > 1:
            row = row._replace(problem=f"the file '{row.file}' could be {format_name_list(sorted(candidates))}")
        for name in candidates:
            rows_by_name[name].append(row)
    return rows_by_name


def _find_candidates(files: set[str], recording_names: Sequence[str]) -> dict[str, set[str]]:
    """Return the names of the recordings that each of the tables' ``files`` may stand for."""
    names_by_tail: dict[str, set[str]] = defaultdict(set)
    names_by_video_tail: dict[str, set[str]] = defaultdict(set)
    for name in recording_names:
        for tail in _list_path_tails(name):
            names_by_tail[tail].add(name)
        for tail in _list_video_tails(name):
            names_by_video_tail[tail].add(name)
    names_by_tail = names_by_video_tail | names_by_tail
    directories = {_normalize_path(name).parent.name for name in recording_names}
    candidates_by_file = {}
    directories_by_name = defaultdict(set)  # those of the relative paths that stand for a recording
    for file in files:
        tails = _list_path_tails(file)
        names = next((names_by_tail[tail] for tail in tails if tail in names_by_tail), set())
        names = {file} if file in names else {name for name in names if not _is_sibling(name, file, directories)}
        candidates_by_file[file] = names
        for name in names if _get_relative_directory(file) else ():
            directories_by_name[name].add(_get_relative_directory(file))
    return {  # 'left/1.mp4' and 'right/1.mp4' are two videos, so they cannot both be one recording's
        file: {
            name
            for name in names
            if len(directories_by_name[name]) < 2
            or _get_relative_directory(file) in ("", _normalize_path(name).parent.name)
        }
        for file, names in candidates_by_file.items()
    }


def _get_relative_directory(file: str) -> str:
    """Return the name of the directory that holds ``file``, unless its path is absolute."""
    path = _normalize_path(file)
    return "" if path.is_absolute() or ":" in file else path.parent.name


def _is_sibling(recording_name: str, row_file: str, recording_directories: set[str]) -> bool:
    """Return whether ``row_file`` is another file with the recording's name, as 'val/1.npy' is for 'train/1.npy'."""
    recording_path, row_path = _normalize_path(recording_name), _normalize_path(row_file)
    directory, row_directory = recording_path.parent.name, row_path.parent.name
    if not directory or not row_directory or directory == row_directory:
        return False
    if row_directory in recording_directories:
        return True
    if directory in SPLIT_BY_NAME:  # Files are moved there from anywhere.
        return row_directory in SPLIT_BY_NAME
    return recording_path.suffix == row_path.suffix and bool(_get_relative_directory(row_file))


def _list_path_tails(path: str) -> list[str]:
    """List the tails of ``path``, longest first: 'a/b.npy' gives 'a/b.npy', 'a/b', 'b.npy' and 'b'."""
    parts = _normalize_path(path).parts
    tails = ("/".join(parts[index:]) for index in range(len(parts)))
    return [variant for tail in tails for variant in (tail, tail.removesuffix(PurePosixPath(tail).suffix))]


def _list_video_tails(recording_name: str) -> list[str]:
    """List the path tails of the video that a tracker's output is named after, without the extension."""
    path = _normalize_path(recording_name)
    match = next(filter(None, (pattern.fullmatch(path.name) for pattern in _TRACKER_FILE_NAMES)), None)
    parts = (*path.parent.parts, match[1]) if match else ()
    return ["/".join(parts[index:]) for index in range(len(parts))]


def _normalize_path(path: str) -> PurePosixPath:
    """Normalize the separators, letter case and Unicode form of ``path``."""
    return PurePosixPath(normalize_nfc(path).replace("\\", "/").lower())
