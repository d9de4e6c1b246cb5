"""Discovery of keypoint files, and dispatch to the reader of each file's format."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape
from mmskel.errors import InputError
from mmskel.io.arrays.layout_mapping import apply_joint_order
from mmskel.io.formats.stacks import find_label_file
from mmskel.io.frame_directories import find_frame_files, read_frame_directory
from mmskel.io.options import ReadOptions
from mmskel.io.registry import FORMATS_BY_SUFFIX, JointNames, find_file_format, tag_clips
from mmskel.io.tracker_outputs import find_redundant_files
from mmskel.io.unsupported import describe_format, explain_unsupported_files, list_unsupported_files
from mmskel.io.video.estimator import find_landmarker_spec
from mmskel.io.video.frames import is_video
from mmskel.layouts import Layout
from mmskel.utils.filesystem import walk_files
from mmskel.utils.optional_dependencies import INSTALL_HINTS
from mmskel.utils.text import error_context, format_name_list

SUPPORTED_FORMATS = f"{', '.join(sorted(FORMATS_BY_SUFFIX))} files, or directories with one file per frame"


def find_clips(path: str | Path, options: ReadOptions | None = None) -> list[Path]:
    """Return ``path`` if it is a file, or else the clips that ``search_directory`` finds under it with ``options``."""
    path = Path(path)
    clips = [path] if path.is_file() else search_directory(path, options)[0]
    if not clips:
        raise build_no_clips_error([path], SUPPORTED_FORMATS)
    if all(map(_find_missing_package, clips)):  # Otherwise the other files are read, and these fail individually.
        validate_packages(clips)
    return clips


def build_no_clips_error(roots: Sequence[Path], expected_files: str) -> InputError:
    """Return the error for ``roots`` without a usable file. It names their files, and ``expected_files``."""
    paths = [path for root in roots for path in walk_files(root)]
    if not paths:
        return InputError(f"Found no files in {format_name_list(roots)}. Expected {expected_files}.")
    supported = list(filter(_is_supported, paths))
    unsupported = sorted(set(paths).difference(supported))
    sentences = [explain_unsupported_files(unsupported)] if unsupported else []
    if supported:
        sentences.append(f"These files are not clips by their name or directory: {format_name_list(supported, 5)}.")
    return InputError(f"{' '.join(sentences)} Expected {expected_files}.")


def describe_ignored_files(paths: Sequence[Path]) -> list[str]:
    """Return a message for each reason why ``search_directory`` did not take ``paths`` as clips."""
    redundant = list(filter(_is_supported, paths))
    messages = []
    if unsupported := sorted(set(paths).difference(redundant)):
        names = list_unsupported_files(unsupported)
        messages.append(f"Files ignored because their type is not supported ({len(unsupported):,}): {names}.")
    if redundant:
        messages.append(
            f"Files ignored as another version or a by-product of a recording ({len(redundant):,}): "
            f"{format_name_list(redundant, 5)}. To read one instead, move the other versions out."
        )
    return messages


def validate_packages(paths: Iterable[Path]) -> None:
    """Raise one ``InputError`` for all of ``paths`` whose reader needs a package that is not installed."""
    package_by_path = {path: package for path in paths if (package := _find_missing_package(path))}
    if package_by_path:
        hint = max((INSTALL_HINTS[package] for package in package_by_path.values()), key=len)
        raise InputError(f"Reading {format_name_list(package_by_path, 3)} {hint}")


def _find_missing_package(path: Path) -> str | None:
    file_format = FORMATS_BY_SUFFIX.get(path.suffix.lower())
    package = file_format.package if file_format else None
    return package if package and find_spec(package) is None and path.is_file() else None


def _is_supported(path: Path) -> bool:
    return bool((file_format := FORMATS_BY_SUFFIX.get(path.suffix.lower())) and file_format.accepts(path))


def read_joint_names(path: Path) -> JointNames:
    """Return the joint names in the file at ``path`` and their channels, if its reader selects joints by name."""
    file_format = find_file_format(path)
    return file_format.read_joint_names(path) if file_format and file_format.read_joint_names else ([], "")


def search_directory(
    root: Path, options: ReadOptions | None = None, excluded_files: Collection[Path] = ()
) -> tuple[list[Path], list[Path]]:
    """Search a directory tree for clips.

    Args:
        root: The directory.
        options: The layout and axes, which help to distinguish frame files from clip files.
        excluded_files: The resolved paths of files to skip, such as label tables.

    Returns:
        The clips, each a file or a directory of frame files, and the other non-hidden files.
    """
    files_by_directory: dict[Path, list[Path]] = defaultdict(list)
    for path in walk_files(root):
        if not excluded_files or path.resolve() not in excluded_files:
            files_by_directory[path.parent].append(path)
    clips: list[Path] = []
    other_files: list[Path] = []
    for directory, files in files_by_directory.items():
        consumed = {find_label_file(path) for path in files}
        if root.is_dir() and (frame_files := find_frame_files(files, options)):
            clips.append(directory)
            consumed.update(frame_files[1])
        files = [path for path in files if path not in consumed]
        supported = set(filter(_is_supported, files))
        supported -= find_redundant_files(supported) if root.is_dir() else set()
        for path in files:
            (clips if path in supported else other_files).append(path)
    ignored = _select_minority_type(clips, options)
    return sorted(set(clips) - ignored), other_files + sorted(ignored)


def _select_minority_type(clips: list[Path], options: ReadOptions | None) -> set[Path]:
    """Return the videos or the keypoint files, whichever are fewer. Together they usually duplicate each other."""
    videos = set(filter(is_video, clips))
    keypoint_files = set(clips) - videos
    can_read_videos = options is None or find_landmarker_spec(options.layout) is not None
    prefers_videos = not keypoint_files or (can_read_videos and len(videos) > len(keypoint_files))
    return keypoint_files if prefers_videos else videos


def read_clip(path: str | Path, options: Layout | ReadOptions, max_frames: int | None = None) -> Clip:
    """Read one clip and validate it against the layout.

    Args:
        path: A file or a directory of frame files. It becomes the clip's name, and prefixes error messages.
        options: The read options, or only the layout.
        max_frames: Overrides ``options.max_frames``.
    """
    options = ReadOptions(options) if isinstance(options, Layout) else options
    with error_context(path):
        return read_single_clip(str(path), Path(path), replace(options, max_frames=max_frames or options.max_frames))


def read_single_clip(name: str, path: Path, options: ReadOptions) -> Clip:
    """Like ``read_clip``, but name the clip ``name`` and leave it to the caller to add ``path`` to errors."""
    clips = read_clips(name, path, options)
    if len(clips) != 1:
        clip_names = format_name_list(clip.name.removeprefix(f"{name}#") for clip in clips)
        raise InputError(
            f"expected one clip, got several videos or clips ({clip_names}). Put each in its own file or directory."
        )
    validate_clip_shape(clips[0].keypoint.shape, options.max_frames)
    return clips[0]


def read_clips(name: str, path: Path, options: ReadOptions) -> list[Clip]:
    """Read all clips in a file or a directory of frame files.

    Args:
        name: The clip's name. Several clips, as in a stack, are named ``name#part``.
        path: The file or directory.
        options: The read options. A table with a label column may exceed ``max_frames``, since it is split later.
    """
    if options.joint_order and options.layout is not options.joint_order and not is_video(path):
        return [apply_joint_order(clip, options) for clip in read_clips(name, path, options.with_file_layout())]
    if path.is_dir():
        clips = read_frame_directory(path, options)
    elif not path.is_file():
        raise InputError("no such file.")
    elif file_format := find_file_format(path):
        clips = tag_clips(file_format.read(path, options), file_format.name)
    else:
        format_name, hint = describe_format(path)
        raise InputError(f"unsupported file type ({format_name}). {hint} Expected {SUPPORTED_FORMATS}.")
    for clip in clips:
        clip.name = f"{name}#{clip.name}" if clip.name else name
    return clips
