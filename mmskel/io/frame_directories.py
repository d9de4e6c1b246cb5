"""Directories with one numbered file per frame."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape
from mmskel.errors import InputError
from mmskel.io.formats.poses import gather
from mmskel.io.options import ReadOptions
from mmskel.io.registry import FRAME_FORMATS, Format, tag_clips
from mmskel.utils.filesystem import list_visible_entries
from mmskel.utils.text import error_context, parse_frame_file_name

_SAMPLED_FILES = 9


def find_frame_files(files: Sequence[Path], options: ReadOptions | None) -> tuple[Format, list[Path]] | None:
    """Return the format and paths of the frame files among one directory's ``files``, or None if there are none."""
    numbered_files = [path for path in files if parse_frame_file_name(path.stem)]
    for frame_format in FRAME_FORMATS:
        frames = [path for path in numbered_files if path.suffix.lower() in frame_format.suffixes]
        if frames and frame_format.accepts(frames[:: len(frames) // _SAMPLED_FILES + 1], options):
            return frame_format, frames
    return None


def read_frame_directory(directory: Path, options: ReadOptions) -> list[Clip]:
    """Read one clip for each video that has frame files in ``directory``."""
    match = find_frame_files([path for path in list_visible_entries(directory) if path.is_file()], options)
    if match is None:
        raise InputError("expected a directory with one file per frame, named like 0.npy or walk_12.txt.")
    frame_format, files = match
    frames_by_video: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    for path in files:
        video, number = parse_frame_file_name(path.stem) or ("", 0)
        frames_by_video[video].append((number, path))
    clips = []
    for video, frames in frames_by_video.items():
        validate_clip_shape((1, len(frames), len(options.layout.joints), 2), options.max_frames)
        poses = []
        for _, path in frames:
            with error_context(path.name):
                poses.append(frame_format.read(path, options))
        clips.append(gather(poses, [number for number, _ in frames], options))
        clips[-1].name = video if len(frames_by_video) > 1 else ""
    return tag_clips(clips, f"{frame_format.name}, one file per frame")
