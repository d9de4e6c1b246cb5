"""Converting NTU RGB+D's raw files: ``mmskel prepare ntu120`` against MMAction2's converter, on one core each."""

import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from mmskel.io.annotations.storage import load_annotations
from mmskel.prepare.prepare import prepare
from mmskel_ext.compat import MMACTION_DIRECTORY

_FILES = 240
_REPEATS = 3


def prepare_ntu120(ann_file: Path) -> dict:
    """Files a second, from a directory of raw files to the annotation file on disk. The best of three runs."""
    writers = runpy.run_path(str(Path(__file__).parents[1] / "tests/raw_files.py"))
    gendata = runpy.run_path(str(MMACTION_DIRECTORY / ".mim/tools/data/skeleton/gen_ntu_rgbd_raw.py"))["gendata"]
    clips = load_annotations(ann_file).clips[:_FILES]
    with tempfile.TemporaryDirectory() as directory:
        raw = Path(directory, "raw")
        for index, clip in enumerate(clips):
            name = writers["format_ntu_name"](1 + index % 32, 1 + index % 3, 1 + index // 120, 1, 1 + index % 120)
            writers["write_ntu"](raw / f"{name}.skeleton", clip.keypoint)
        ours = _measure_best_seconds(lambda: prepare("ntu120", raw, Path(directory, "ours.pkl"), workers=1))
        peer = _measure_best_seconds(lambda: gendata(str(raw), directory, None, "ntu120"))
    return {"ours": len(clips) / ours, "peer": len(clips) / peer, "ratio": peer / ours, "unit": "files/s"}


def _measure_best_seconds(run: Callable[[], object]) -> float:
    seconds = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        with mock.patch("mmengine.ProgressBar"):
            run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


CASES: dict[str, Callable[[Path], dict]] = {"prepare_ntu120": prepare_ntu120}
