"""The registry of keypoint formats, keyed by file suffix, by JSON or pickle contents, or as one file per frame."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mmskel.data.clip import Clip
from mmskel.io.options import ReadOptions

Clips = Clip | list[Clip]
JointNames = tuple[list[str], str]  # The names that a file gives its joints, and their channels.
Reader = TypeVar("Reader", bound=Callable[[Any, ReadOptions], Any])


class Format(NamedTuple):
    """A registered reader. Error messages and the summary of ``prepare`` show its ``name``."""

    name: str
    read: Callable[[Any, ReadOptions], Any]
    accepts: Callable[..., object]
    suffixes: tuple[str, ...] = ()
    read_joint_names: Callable[[Any], JointNames] | None = None
    package: str | None = None


FORMATS_BY_SUFFIX: dict[str, Format] = {}
SIGNATURE_FORMATS: list[Format] = []
CONTENTS_FORMATS: list[Format] = []
FRAME_FORMATS: list[Format] = []


def file_format(
    name: str,
    *suffixes: str,
    accepts: Callable[[Path], object] = bool,
    read_joint_names: Callable[[Path], JointNames] | None = None,
    package: str | None = None,
) -> Callable[[Reader], Reader]:
    """Register the decorated ``read(path, options)`` for whole files.

    It returns a ``Clip``, typically from ``gather`` or ``array_clip``, or a list of named clips. The caller adds the
    path to its error messages.

    Args:
        name: The format's display name.
        suffixes: Lowercase file suffixes, such as '.trk'.
        accepts: A predicate on the path. A directory search skips the files that fail it.
        read_joint_names: For layout detection, if the format names its joints and the reader selects them by name.
        package: The optional package that the reader imports, if any.
    """

    def register(read: Reader) -> Reader:
        FORMATS_BY_SUFFIX.update(
            dict.fromkeys(suffixes, Format(name, read, accepts, suffixes, read_joint_names, package))
        )
        return read

    return register


def signature_format(
    name: str, *suffixes: str, accepts: Callable[[Path], object], read_joint_names: Callable[[Path], JointNames]
) -> Callable[[Reader], Reader]:
    """Like ``file_format``, for a format that shares its suffixes with another. It reads the files that it accepts."""

    def register(read: Reader) -> Reader:
        SIGNATURE_FORMATS.append(Format(name, read, accepts, suffixes, read_joint_names))
        return read

    return register


def find_file_format(path: Path) -> Format | None:
    """Return the format of the file at ``path``, by its signature or else by its suffix."""
    suffix = path.suffix.lower()
    matches = (candidate for candidate in SIGNATURE_FORMATS if suffix in candidate.suffixes and candidate.accepts(path))
    return next(matches, FORMATS_BY_SUFFIX.get(suffix))


def contents_format(
    name: str, accepts: Callable[[Any], object], read_joint_names: Callable[[Any], JointNames] | None = None
) -> Callable[[Reader], Reader]:
    """Register the decorated ``read(data, options)`` for the decoded contents of JSON files and pickles.

    Args:
        name: The format's display name.
        accepts: A predicate on ``data``. The first format that accepts it reads it.
        read_joint_names: As for ``file_format``, given ``data``.
    """

    def register(read: Reader) -> Reader:
        CONTENTS_FORMATS.append(Format(name, read, accepts, read_joint_names=read_joint_names))
        return read

    return register


def frame_format(
    name: str, *suffixes: str, accepts: Callable[[list[Path], ReadOptions | None], object]
) -> Callable[[Reader], Reader]:
    """Register the decorated ``read(path, options)``, which returns one frame's poses, for numbered files.

    Args:
        name: The format's display name.
        suffixes: Lowercase file suffixes.
        accepts: Given a sample of a directory's files and the options, whether they are frames rather than clips.
    """

    def register(read: Reader) -> Reader:
        FRAME_FORMATS.append(Format(name, read, accepts, suffixes))
        return read

    return register


def tag_clips(clips: Clips, description: str) -> list[Clip]:
    """Prepend ``description`` to the ``format_description`` of each of ``clips``, and return them as a list."""
    clips = clips if isinstance(clips, list) else [clips]
    for clip in clips:
        clip.format_description = ", ".join(filter(None, (description, clip.format_description)))
    return clips
