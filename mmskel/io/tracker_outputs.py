"""Selection of one file per recording in a directory where a tracker or an export wrote several."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

_DEEPLABCUT_STEM = re.compile(
    r"(?P<run>.*(?:DLC|DeepCut).*shuffle\d+.*?)"
    r"(?P<stages>(?:_(?:el|bx|sk|ctd|tr|filtered|skeleton|meta|includingmetadata|full|assemblies|id|p\d+|labeled))*)"
)
_SLEAP_EXPORT_STEM = re.compile(r"(.+?)(?:\.\d{3}_.*)?\.analysis")
# In descending precedence. Text precedes the formats that need an optional package.
_EXPORT_SUFFIXES = (".trc", ".parquet", ".pq", ".h5", ".hdf5", ".c3d", ".slp")
_PLAIN_SUFFIXES = (".csv", ".tsv", ".npy", ".npz")  # These precede the exports, and are redundant only for DeepLabCut.
_DEEPLABCUT_SIDECAR_SUFFIXES = (".pickle", ".mp4", ".avi")


def find_redundant_files(paths: Iterable[Path]) -> set[Path]:
    """Return those of one directory's keypoint files, ``paths``, that repeat a recording or hold no poses.

    These are DeepLabCut's intermediate files, its filtered output beside the unfiltered one, and a recording's
    second format.
    """
    redundant: set[Path] = set()
    paths_by_recording: dict[str, list[Path]] = defaultdict(list)
    exported_projects = set()
    for path in paths:
        if match := _DEEPLABCUT_STEM.fullmatch(path.stem):
            is_sidecar = path.suffix.lower() in _DEEPLABCUT_SIDECAR_SUFFIXES or "_skeleton" in match["stages"]
            if is_sidecar and match["stages"]:
                redundant.add(path)
                continue
        elif export := _SLEAP_EXPORT_STEM.fullmatch(path.stem):
            exported_projects.add(path.with_name(f"{export[1]}.slp"))
        if path.suffix.lower() in _PLAIN_SUFFIXES + _EXPORT_SUFFIXES:
            paths_by_recording[match["run"] if match else path.stem].append(path)
    for recording, group in paths_by_recording.items():
        _, *others = sorted(group, key=_get_precedence_key)
        is_deeplabcut = bool(_DEEPLABCUT_STEM.fullmatch(recording))
        redundant.update(path for path in others if is_deeplabcut or path.suffix.lower() in _EXPORT_SUFFIXES)
        redundant.update(exported_projects.intersection(group))
    return redundant


def _get_precedence_key(path: Path) -> tuple[bool, int, str]:
    suffix = path.suffix.lower()
    rank = _EXPORT_SUFFIXES.index(suffix) if suffix in _EXPORT_SUFFIXES else -1
    return path.stem.endswith("_filtered"), rank, path.name
