"""Arrays in ``.npy`` and ``.npz`` files, as a clip, a stack of clips or a frame."""

import math
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from numpy.lib import format as npy

from mmskel.data.array_conversion import convert_to_numeric_array
from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_value_count
from mmskel.errors import InputError
from mmskel.io.arrays.axes import normalize_axes
from mmskel.io.arrays.axis_order import AxisOrder
from mmskel.io.arrays.conventions import MOVENET_FRAME_SHAPE, is_movenet_output
from mmskel.io.formats.poses import Pose
from mmskel.io.formats.records import convert_record
from mmskel.io.formats.stacks import convert_clip_or_stack, find_label_file, list_label_array_names
from mmskel.io.options import ReadOptions
from mmskel.io.pickle.safe_loader import unpickle_file
from mmskel.io.registry import Clips, file_format, frame_format, tag_clips
from mmskel.io.zip_archives import open_member
from mmskel.limits import MAX_CLIP_FRAMES
from mmskel.utils.text import error_context, escape_control_characters, format_name_list

_NPZ_KEY_ALIASES = {
    "keypoint": ("keypoint", "keypoints"),
    "keypoint_score": ("keypoint_score", "keypoint_scores", "score", "scores", "confidence"),
}
_MAX_POSES_PER_FRAME_FILE = 2  # Numbered files with a higher median pose count are clips.
_MAX_VOTING_FILES = 32


@file_format("array", ".npy")
def read_npy(path: Path, options: ReadOptions) -> Clips:
    """Memory-map a recording. Copy a short clip, so that it holds no file descriptor."""
    labels = None
    if label_path := find_label_file(path):
        with error_context(label_path.name):
            labels = unpickle_file(label_path) if label_path.suffix == ".pkl" else _open_memmap(label_path)
    values = convert_to_numeric_array(_open_memmap(path))
    is_short = labels is None and max(values.shape, default=0) <= MAX_CLIP_FRAMES and values.nbytes < 2**28
    return convert_clip_or_stack(np.array(values) if is_short else values, options, labels)


@file_format("array", ".npz")
def read_npz(path: Path, options: ReadOptions) -> Clips:
    """Read the only array, or labeled stacks such as ``x_train`` with ``y_train``, or ``keypoint`` and its score."""
    with _report_corrupt_file(".npz"), zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        matches = {key: [name for name in names if name in aliases] for key, aliases in _NPZ_KEY_ALIASES.items()}
        label_names = {name: labels for name in names for labels in list_label_array_names(name) if labels in names}
        known_names = {*label_names, *label_names.values(), *matches["keypoint"], *matches["keypoint_score"]}
        used_names = names if len(names) == 1 else known_names
        arrays = {name: _read_npz_member(archive, name, path.stat().st_size) for name in used_names}
    if len(names) == 1:
        return convert_clip_or_stack(convert_to_numeric_array(arrays[names[0]]), options)
    clips: list[Clip] = []
    for name, labels in label_names.items():
        if arrays[labels].size > 1 and not matches["keypoint_score"]:
            clips += tag_clips(
                convert_clip_or_stack(convert_to_numeric_array(arrays[name]), options, arrays[labels], f"{name}/"), ""
            )
    if not clips and (not matches["keypoint"] or any(len(aliases) > 1 for aliases in matches.values())):
        raise InputError(f"expected one array, or 'keypoint' and 'keypoint_score', got {format_name_list(names)}.")
    return clips or convert_record({key: arrays[aliases[0]] for key, aliases in matches.items() if aliases}, options)


def _are_frame_files(paths: list[Path], options: ReadOptions | None) -> bool:
    if options and options.axes:
        return "T" not in options.axes
    counts = []
    for path in paths:
        with suppress(InputError, OSError):
            counts.append(_count_poses(_open_memmap(path).shape))
    return len(counts) > 1 and median(counts) <= _MAX_POSES_PER_FRAME_FILE


def _count_poses(shape: tuple[int, ...]) -> float:
    """Count the poses in (..., V, C) or in flat rows. Any other ``shape`` cannot be a frame, and gives infinity."""
    if shape and shape[-1] <= 4:
        return math.prod(shape[:-2])
    return math.prod(shape[:-1]) if len(shape) <= 2 else math.inf


@frame_format("array", ".npy", accepts=_are_frame_files)
def read_frame(path: Path, options: ReadOptions) -> list[Pose]:
    """Read one frame: (V, C), (M, V, C) or flat. In a flat row, a person's index is their track id."""
    array = np.array(convert_to_numeric_array(_open_memmap(path)))
    if not array.size:
        return []
    if array.shape == MOVENET_FRAME_SHAPE and not options.channels and is_movenet_output(array[None]):
        array = array[..., [1, 0, 2]]
    is_flat = not array.ndim or array.shape[-1] > 4
    options = replace(options, axes=options.axes or (None if is_flat else "MVC"))
    values, _, source_layout = normalize_axes(array, options)
    poses = values.reshape(-1, *values.shape[2:])
    channels = source_layout and "xyzc"
    return [Pose(pose, channels, index if is_flat else None, source_layout) for index, pose in enumerate(poses)]


def infer_default_axis_order(options: ReadOptions, paths: Sequence[Path]) -> ReadOptions:
    """Return ``options`` with ``default_axis_order`` set by a majority vote of the ``.npy`` files in ``paths``."""
    arrays = [] if options.axes else [path for path in paths if path.suffix.lower() == ".npy"]
    votes: Counter[AxisOrder] = Counter()
    for path in arrays[:: len(arrays) // _MAX_VOTING_FILES + 1]:
        with suppress(InputError, OSError):
            values, order, _ = normalize_axes(convert_to_numeric_array(_open_memmap(path)), options.with_file_layout())
            if values.shape[1] != len(options.layout.joints):  # Otherwise the shape does not distinguish T from V.
                votes[order] += 1
    return replace(options, default_axis_order=max(votes, key=votes.__getitem__, default=None))


def _open_memmap(path: Path) -> np.ndarray:
    with _report_corrupt_file(".npy"):
        return npy.open_memmap(str(path), mode="r")  # numpy would resolve a Path, which is slow.


def _read_npz_member(archive: zipfile.ZipFile, name: str, archive_bytes: int) -> np.ndarray:
    """Validate the header's declared size before decompressing, unless the archive itself is that large."""
    with open_member(archive, f"{name}.npy") as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.kind not in "biufUS":
            raise InputError(
                f"expected an array of numbers, but '{escape_control_characters(name)}' has dtype {dtype}."
            )
        if (size := math.prod(shape) * dtype.itemsize) > archive_bytes:
            validate_value_count(max(math.prod(shape), size // 8))
        file.seek(0)
        return npy.read_array(file)


@contextmanager
def _report_corrupt_file(suffix: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, PermissionError):
        raise
    except Exception as error:  # Corrupt data can raise any exception type.
        raise InputError(
            f"not a {suffix} file of numbers, or truncated or corrupt ({escape_control_characters(error)[:100]}). "
            "Save it again."
        ) from None
