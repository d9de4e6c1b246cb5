"""Start-up time and memory at NTU RGB+D 120's size: 114,000 clips, repeated from the timing set. Linux only."""

import json
import pickle
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

from timing import SCRATCH_DIRECTORY, make_comparison, run_python

CLIPS = 114_000


def read_memory_megabytes(field: str) -> float:
    return next(int(line.split()[1]) for line in Path("/proc/self/status").open() if line.startswith(field)) / 1024


def start_training(big_file: str, work_dir: str) -> None:
    """Run as a script: stop after three steps, and print the time to the first and the peak memory."""
    start = time.perf_counter()
    from mmskel_ext.apis.options import configure
    from mmskel_ext.apis.train import train
    from mmskel_ext.engine import SkeletonTrainLoop

    imports, step, times = read_memory_megabytes("VmRSS"), SkeletonTrainLoop.run_iter, []

    def run_timed_step(loop: SkeletonTrainLoop, *arguments: Any) -> None:
        times.append(time.perf_counter() - start)
        step(loop, *arguments)
        if len(times) == 3:
            print(json.dumps({"seconds": times[0], "megabytes": read_memory_megabytes("VmHWM") - imports}))
            sys.exit()

    SkeletonTrainLoop.run_iter = run_timed_step
    train(configure("tacnn_ntu120_xset", big_file, work_dir))


@cache
def measure_startup(ann_file: Path) -> dict[str, float]:
    from mmskel.io.pickle.safe_loader import load_pickle

    source_clips, big = load_pickle(ann_file)["annotations"], SCRATCH_DIRECTORY / "big.pkl"
    clips = [
        {
            **source_clips[index % len(source_clips)],
            "frame_dir": str(index),
            "keypoint": source_clips[index % len(source_clips)]["keypoint"].copy(),
        }
        for index in range(CLIPS)
    ]
    names = [clip["frame_dir"] for clip in clips]
    with big.open("wb") as file:
        pickle.dump({"split": {"xset_train": names[::2], "xset_val": names[1::2]}, "annotations": clips}, file)
    del clips
    result = json.loads(run_python(__file__, big, SCRATCH_DIRECTORY / "big").splitlines()[-1]) | {
        "file": big.stat().st_size / 2**20
    }
    big.unlink()
    return result


CASES = {
    "scale_start_up": lambda ann_file: {
        "ours": measure_startup(ann_file)["seconds"],
        "peer": None,
        "ratio": None,
        "unit": "s",
    },
    "scale_memory_vs_file": lambda ann_file: make_comparison(
        measure_startup(ann_file)["megabytes"], measure_startup(ann_file)["file"], "MB"
    ),
}

if __name__ == "__main__":
    start_training(*sys.argv[1:])
