"""Descriptions of files that no reader supports, for error messages."""

from collections.abc import Sequence
from pathlib import Path

from mmskel.utils.text import format_name_list

_DEFAULT_HINT = "Save the keypoints as a CSV or .npy file."
_MOCAP_HINT = "Export the joint or marker positions as C3D or TRC."
_FORMATS = (  # The suffixes, the format's name, and the remedy.
    (".bvh", "BVH motion capture", _MOCAP_HINT),
    (".amc .asf", "Acclaim motion capture", _MOCAP_HINT),
    (".fbx", "FBX animation", _MOCAP_HINT),
    (".glb .gltf", "glTF animation", _MOCAP_HINT),
    (".mvn .mvnx", "Xsens recording", _MOCAP_HINT),
    (".qtm", "Qualisys recording", _MOCAP_HINT),
    (".mot .sto", "OpenSim joint angles", "Use the trial's TRC file."),
    (".tak", "Motive take", "Export it from Motive as CSV or C3D."),
    (".xef", "Kinect Studio recording", _DEFAULT_HINT),
    (".mat", "MATLAB", _DEFAULT_HINT),
    (".nwb", "Neurodata Without Borders", _DEFAULT_HINT),
    (".nc", "NetCDF", _DEFAULT_HINT),
    (".pose", "pose-format", _DEFAULT_HINT),
    (".pt .pth", "PyTorch", _DEFAULT_HINT),
    (".tfrecord .tfrecords", "TensorFlow records", _DEFAULT_HINT),
    (".arrow .feather", "Arrow", "Save the table as Parquet or CSV."),
    (".xls .xlsx .ods", "spreadsheet", "Save the sheet as CSV."),
    (".jsonl .ndjson", "JSON Lines", "Save the lines as one JSON list."),
    (".xml", "XML", _DEFAULT_HINT),
    (".yaml .yml", "YAML", _DEFAULT_HINT),
    (".zip .tar .gz .tgz .bz2 .xz .7z .rar", "archive", "Extract it first."),
    (".jpg .jpeg .png .bmp .tif .tiff", "image", "Join the images into a video, or run a pose estimator on them."),
    (".txt", "text without a table", _DEFAULT_HINT),
    (".h5 .hdf5", "Keras model", _DEFAULT_HINT),
)
_FORMAT_BY_SUFFIX = {suffix: (name, hint) for suffixes, name, hint in _FORMATS for suffix in suffixes.split()}


def describe_format(path: Path) -> tuple[str, str]:
    """Return the name of the format of the unsupported file at ``path``, and the remedy."""
    suffix = path.suffix.lower()
    return _FORMAT_BY_SUFFIX.get(suffix, (f"unknown type {suffix}" if suffix else "no suffix", _DEFAULT_HINT))


def list_unsupported_files(paths: Sequence[Path]) -> str:
    """List the first of ``paths``, each with its format. Known formats come first, in the order of ``_FORMATS``."""
    return format_name_list((f"{path} ({describe_format(path)[0]})" for path in _sort_by_format(paths)), 5)


def explain_unsupported_files(paths: Sequence[Path]) -> str:
    """Return sentences that name ``paths``, their formats, and the remedy for the first."""
    return f"Unsupported file format: {list_unsupported_files(paths)}. {describe_format(_sort_by_format(paths)[0])[1]}"


def _sort_by_format(paths: Sequence[Path]) -> list[Path]:
    rank_by_suffix = {suffix: rank for rank, suffix in enumerate(_FORMAT_BY_SUFFIX)}
    return sorted(paths, key=lambda path: rank_by_suffix.get(path.suffix.lower(), len(rank_by_suffix)))
