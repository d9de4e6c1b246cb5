"""The README's NTU120 command on a GPU, at the data set's size, compared with the ports of ``tacnn.py``.

The command is stopped after a window of epochs, which are timed by their checkpoints. Start-up is reported apart.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from tacnn import CONFIG, compare_with_ports
from timing import SCRATCH_DIRECTORY

from mmskel.data.metadata.preprocessing import STREAMS
from mmskel.io.annotations.storage import load_annotations

NTU120_SPLIT_SIZES = {"xset_train": 54_468, "xset_val": 59_477}
POLL_SECONDS = 0.01


@cache
def write_ntu120_sized_set(ann_file: Path) -> Path:
    """Repeat the clips of ``ann_file`` to NTU120's split sizes. Each gets a random scale, so none is a duplicate."""
    rng, source_clips = np.random.default_rng(0), cycle(load_annotations(ann_file).clips)
    splits, annotations = {}, []
    for split, size in NTU120_SPLIT_SIZES.items():
        splits[split] = [f"{split}_{index}" for index in range(size)]
        for name, clip in zip(splits[split], islice(source_clips, size), strict=True):
            keypoint = (clip.keypoint * rng.uniform(0.8, 1.2, 3)).astype(np.float16)
            annotation = {"frame_dir": name, "label": clip.label, "total_frames": keypoint.shape[1]}
            annotations.append(annotation | {"keypoint": keypoint})
    path = SCRATCH_DIRECTORY / "ntu120_sized.pkl"
    with path.open("wb") as file:
        pickle.dump({"split": splits, "annotations": annotations}, file)
    return path


def record_epoch_times(process: subprocess.Popen, runs: list[Path], epoch_count: int) -> list[dict[int, float]]:
    """Return when each run finished each epoch, once the last to start has finished ``epoch_count`` more."""
    times: list[dict[int, float]] = [{} for _ in runs]
    while not all(1 + epoch_count in run_times for run_times in times):
        if process.poll() is not None:
            raise RuntimeError(f"Training in {runs[0].parent} exited with status {process.returncode}.")
        for run, run_times in zip(runs, times, strict=True):
            for path in run.glob("epoch_*.pth"):
                run_times.setdefault(int(path.stem.removeprefix("epoch_")), time.perf_counter())
        time.sleep(POLL_SECONDS)
    return times


def time_recipe(data: Path, flags: tuple[str, ...], streams: tuple[str, ...], epoch_count: int) -> dict[str, float]:
    """Return the clips per second while all ``streams`` train, and the seconds until each had finished an epoch."""
    script, directory = Path(__file__).parents[1] / "tools/train.py", Path(tempfile.mkdtemp(dir=SCRATCH_DIRECTORY))
    command = [sys.executable, script, CONFIG, "--ann-file", data, "--work-dir", directory, *flags]
    launch_time = time.perf_counter()
    with subprocess.Popen([*command, "--stream", *streams]) as process:
        try:
            times = record_epoch_times(process, [directory / stream for stream in streams], epoch_count)
        finally:
            process.kill()
    start = max(run_times[1] for run_times in times)
    windows = [sorted(x for x in run_times.values() if x >= start) for run_times in times]
    epoch_rate = sum((len(window) - 1) / (window[-1] - window[0]) for window in windows)
    return {"rate": epoch_rate * NTU120_SPLIT_SIZES["xset_train"], "startup_seconds": start - launch_time}


def measure_recipe(
    ann_file: Path, flags: tuple[str, ...], streams: tuple[str, ...], epoch_count: int
) -> dict[str, Any]:
    result = time_recipe(write_ntu120_sized_set(ann_file), flags, streams, epoch_count)
    return compare_with_ports(result.pop("rate"), ann_file, "train", "clips/s", **result)


GPU_CASES = {  # a window of 50 epochs has one validation
    "gpu_tacnn_recipe_amp": partial(measure_recipe, flags=("--amp",), streams=("joint",), epoch_count=50),
    "gpu_tacnn_recipe_amp_all_streams": partial(measure_recipe, flags=("--amp",), streams=STREAMS, epoch_count=5),
    "gpu_tacnn_recipe_all_streams": partial(measure_recipe, flags=(), streams=STREAMS, epoch_count=5),
}
