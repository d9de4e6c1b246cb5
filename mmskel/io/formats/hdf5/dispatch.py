"""Detection of the tracker that wrote an HDF5 file, from the file's contents."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.formats.hdf5 import deeplabcut, sleap_analysis, sleap_project
from mmskel.io.formats.hdf5.datasets import open_hdf5
from mmskel.io.options import ReadOptions
from mmskel.io.registry import Clips, JointNames, file_format, tag_clips
from mmskel.utils.text import format_name_list


class _Schema(NamedTuple):
    name: str
    accepts: Callable[[Any], object]
    read: Callable[[Any, ReadOptions], Clips]
    read_joint_names: Callable[[Any], JointNames]


_SCHEMAS = (
    _Schema(
        "SLEAP analysis",
        lambda file: {"tracks", "node_names"} <= {*file},
        sleap_analysis.read_analysis,
        sleap_analysis.read_joint_names,
    ),
    _Schema(
        "SLEAP project",
        lambda file: {"metadata", "frames", "instances"} <= {*file},
        sleap_project.read_project,
        sleap_project.read_joint_names,
    ),
    _Schema("DeepLabCut", deeplabcut.find_data_frames, deeplabcut.read_deeplabcut, deeplabcut.read_joint_names),
)


def _find_schema(file: Any) -> _Schema:
    for schema in _SCHEMAS:
        if schema.accepts(file):
            return schema
    raise InputError(
        f"this HDF5 file is neither DeepLabCut's nor SLEAP's: it contains {format_name_list(file, 5)}. "
        "Save the keypoints as a .npy or CSV file."
    )


def _read_joint_names(path: Path) -> JointNames:
    with open_hdf5(path) as file:
        return _find_schema(file).read_joint_names(file)


def _is_not_keras_model(path: Path) -> bool:
    """Keras saves models with the same suffix. An unreadable file is accepted, so that reading it reports why."""
    try:
        with open_hdf5(path) as file:
            return not {"keras_version", "layer_names"} & {*file.attrs} and not {"layers", "vars"} <= {*file}
    except (InputError, OSError):
        return True


@file_format(
    "HDF5", ".h5", ".hdf5", ".slp", accepts=_is_not_keras_model, package="h5py", read_joint_names=_read_joint_names
)
def read_hdf5(path: Path, options: ReadOptions) -> list[Clip]:
    """Read the file with the first schema that accepts its contents."""
    with open_hdf5(path) as file:
        schema = _find_schema(file)
        return tag_clips(schema.read(file, options), schema.name)
