"""Layout detection for files that name their joints: a matching shipped layout, or a draft for the user to review."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.files import read_clips, read_joint_names
from mmskel.io.formats.mmpose import read_metadata_joint_names
from mmskel.io.formats.table import read_table_joint_names
from mmskel.io.options import ReadOptions
from mmskel.io.registry import FORMATS_BY_SUFFIX
from mmskel.layouts import Layout, get_layout, list_layout_names
from mmskel.layouts.joint_names import find_joints
from mmskel.layouts.subsets import load_builtin_layouts
from mmskel.limits import MAX_RECORDING_FRAMES
from mmskel.prepare.datasets.directory_tree import scan_directory_tree
from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.shell import quote_argument
from mmskel.utils.text import error_context, escape_control_characters, format_name_list

_MAX_PROBED_FILES = 20
_SAMPLE_POSE_COUNT = 64
_TABLE_SUFFIXES, _MMPOSE_SUFFIXES = (".csv", ".tsv", ".txt"), (".json", ".pkl")


def detect_layout(roots: Sequence[Path], output: Path) -> Layout:
    """Return the shipped layout with exactly the joints that the files under ``roots`` name.

    If there is none, write a draft layout beside the annotation file ``output`` and raise an ``InputError``.
    """
    path, joint_names, channels = _find_joint_names([item.path for item in scan_directory_tree(roots, None).items])
    allows_any_order = path.suffix.lower() not in _MMPOSE_SUFFIXES
    for layout in load_builtin_layouts():
        matches = find_joints(joint_names, layout.joints)
        is_in_order = all(joint == index for joint, index in matches.items())
        if (allows_any_order or is_in_order) and len(matches) == len(layout.joints) == len(joint_names):
            return replace(layout, channels=channels)
    draft_path = output.with_suffix(".layout.json")
    if not draft_path.exists():
        with error_context(path):
            contents = _build_draft_json(path, get_layout({"joints": joint_names, "bones": [], "channels": channels}))
        with atomic_write(draft_path) as file:
            file.write(contents.encode())
    raise InputError(
        f"No shipped layout has the joints of {escape_control_characters(path)} ({format_name_list(joint_names, 4)}). "
        "There is a draft in "
        f"{escape_control_characters(draft_path)}, whose bones are estimated. Check it, "
        f"then add --layout {quote_argument(draft_path)}."
    )


def _find_joint_names(paths: list[Path]) -> tuple[Path, list[str], str]:
    """Return the first of ``paths`` that names its joints, those names and their channels. JSON and pickles go last."""
    suffixes = {suffix for suffix, file_format in FORMATS_BY_SUFFIX.items() if file_format.read_joint_names}
    files = [path for path in paths if path.suffix.lower() in {*suffixes, *_TABLE_SUFFIXES, *_MMPOSE_SUFFIXES}]
    files.sort(key=lambda path: path.suffix.lower() in _MMPOSE_SUFFIXES)
    errors = []
    for path in islice(filter(Path.is_file, files), _MAX_PROBED_FILES):
        try:
            with error_context(path):
                joint_names, channels = read_joint_names(path)
                if not joint_names and path.suffix.lower() in _TABLE_SUFFIXES:
                    joint_names, channels = read_table_joint_names(path)
                elif not joint_names and path.suffix.lower() in _MMPOSE_SUFFIXES:
                    joint_names, channels = read_metadata_joint_names(path)
        except InputError as error:
            errors.append(error)
            continue
        if joint_names:
            return path, joint_names, channels
    if errors and len(errors) == min(len(files), _MAX_PROBED_FILES):
        raise errors[0]
    raise InputError(
        "`prepare files` needs --layout, as the files name no joints: "
        f"a JSON file or {format_name_list(list_layout_names(), 30)}."
    )


def _build_draft_json(path: Path, layout: Layout) -> str:
    """Return ``layout`` as JSON, with flip pairs from the joint names and bones from the first clip in ``path``."""
    names = layout.joints
    right_names = [name.lower().replace("left", "right") if "left" in name.lower() else "" for name in names]
    mirrored = find_joints(right_names, names)
    bones = _compute_spanning_tree(read_clips("", path, ReadOptions(layout, max_frames=MAX_RECORDING_FRAMES))[0])
    contents = {
        "joints": names,
        "bones": [(names[parent], names[child]) for parent, child in bones],
        "flip": [(names[left], names[right]) for right, left in mirrored.items()],
        "channels": layout.channels,
    }
    return "{\n" + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in contents.items()) + "\n}\n"


def _compute_spanning_tree(clip: Clip) -> list[tuple[int, int]]:
    """Return the (parent, child) edges of the minimum spanning tree of the joints' mean distances.

    This is Prim's algorithm, starting from the most central joint.
    """
    frames = slice(None, None, clip.keypoint.shape[1] // _SAMPLE_POSE_COUNT + 1)
    joint_count = clip.keypoint.shape[2]
    distance_sums, pose_counts = np.zeros((2, joint_count, joint_count))
    for pose, valid_mask in zip(clip.keypoint[0, frames], clip.get_valid_mask(frames)[0], strict=True):
        valid_pairs = np.ix_(valid_mask, valid_mask)
        distance_sums[valid_pairs] += np.linalg.norm(pose[valid_mask, None] - pose[valid_mask].astype(float), axis=-1)
        pose_counts[valid_pairs] += 1
    distances = np.where(pose_counts > 0, distance_sums / np.maximum(pose_counts, 1), distance_sums.max() + 1)
    visited, edges = [int(distances.sum(1).argmin())], []
    for _ in range(joint_count - 1):
        distances[:, visited[-1]] = np.inf
        parent, child = divmod(int(distances[visited].argmin()), joint_count)
        edges.append((visited[parent], child))
        visited.append(child)
    return edges
