"""Reproduce the recordings table of docs/reference/results.md with the commands' defaults, on one thread.

Each directory holds ``recordings/{train,val}``, ``labels.csv`` and ``layout.json``, except that PRECOG's files have a
label column. A second call continues where the first stopped, so delete the work directory after a change.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mmskel import load_model
from mmskel.io.annotations.storage import load_annotations, save_annotations

FRAME_RATES = {"rats": 30, "ui_prmd": 33, "shrec21": 50, "precog": 30}
RAT_STATES = "aggression", "nonsocial", "social"
COMMON_RAT_LABELS = *RAT_STATES, "clinch", "keepdown", "lateralthreat"
FEW_RECORDINGS = 10
REPORTED_KEYS = (
    "f1_50",
    "frame_f1",
    "exact_counts",
    "calibration_error",
    "detection_rate",
    "false_events",
    "live_detection_rate",
    "live_false_events",
    "live_delay",
    "training_cpu_seconds",
)
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1"}


def run_command(*arguments: object) -> float:
    """Run a command, and return its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "mmskel", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr, env=ENVIRONMENT)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def load_or_measure(path: Path, measure: Callable[[], dict]) -> dict:
    """Return the JSON object in ``path``, after writing the result of ``measure`` to it if it does not exist."""
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def prepare_data(name: str, directory: Path, path: Path) -> None:
    options = ["--labels", directory / "labels.csv", "--layout", directory / "layout.json"]
    options = ["--layout", "kinect_v1"] if name == "precog" else options
    if not path.exists():
        run_command("prepare", "recordings", directory / "recordings", *options, "-o", path)


def write_few_recordings(data: Path, seed: int) -> Path:
    """Write a copy of ``data`` whose training split is a random sample of its non-empty training recordings."""
    annotations, path = load_annotations(data), data.with_stem(f"{data.stem}_few_seed{seed}")
    train, val = ([annotations.clips[i] for i in annotations.get_split_indices(split)] for split in ("train", "val"))
    train = [recording for recording in train if not recording.is_empty]
    train = [train[index] for index in np.random.default_rng(seed).permutation(len(train))[:FEW_RECORDINGS]]
    splits = {"train": [recording.name for recording in train], "val": [recording.name for recording in val]}
    save_annotations(path, train + val, splits, annotations.layout, annotations.classes)
    return path


def measure_seed(data: Path, work_dir: Path, seed: int) -> dict:
    """Train and test one seed."""
    common = "tacnn", "--ann-file", data, "--work-dir", work_dir
    seconds = run_command("train", *common, "--seed", seed, "--overwrite")
    run_command("test", *common, "--json", work_dir / "test.json")
    return json.loads((work_dir / "test.json").read_text())["fused"] | {"training_cpu_seconds": seconds}


def measure_boosted_trees(directory: Path) -> dict:
    script = Path(__file__).parent / "baselines" / "boosted_trees.py"
    command = [sys.executable, script, directory / "recordings", directory / "labels.csv"]
    return json.loads(subprocess.check_output(command, env=ENVIRONMENT))


def measure_real_time_factor(data: Path, work_dir: Path, fps: int) -> dict:
    """Seconds of recording for each CPU second, when an exported file finds the events in ten minutes of recordings."""
    run_command("export", work_dir, "-o", work_dir / "model.onnx")
    model, recordings = load_model(work_dir / "model.onnx"), load_annotations(data).clips
    frame_count, start = 0, time.process_time()
    for recording in recordings:
        model.events(recording)
        if (frame_count := frame_count + recording.keypoint.shape[1]) > 600 * fps:
            break
    return {"times_real_time": frame_count / fps / (time.process_time() - start)}


def summarize_rats(metrics: dict) -> dict:
    """Return the frame F1 of the common labels and their mean, and the ratio of events to actions for the states."""
    scores = {f"frame_f1 of {label}": metrics["by_class"][label]["frame_f1"] for label in COMMON_RAT_LABELS}
    events, actions = (sum(metrics["by_class"][label][key] for label in RAT_STATES) for key in ("events", "actions"))
    return scores | {"frame_f1 of the six": statistics.mean(scores.values()), "bout ratio of states": events / actions}


def print_rows(title: str, results: list[dict]) -> None:
    """Print the mean of each value over ``results``, and then each one."""
    for key in results[0]:
        values = [np.nan if result[key] is None else result[key] for result in results]
        print(f"{title} {key}: {np.mean(values):.3f} ({', '.join(f'{value:.3f}' for value in values)})", flush=True)


def report_runs(title: str, files_by_seed: dict[int, Path], work_dir: Path) -> None:
    """Train and test with each seed on its annotation file, and print the results."""
    results = []
    for seed, data in files_by_seed.items():
        run = work_dir / f"{title}_seed{seed}"
        metrics = load_or_measure(run / "result.json", partial(measure_seed, data, run, seed))
        results.append(
            {key: metrics[key] for key in REPORTED_KEYS} | (summarize_rats(metrics) if title == "rats" else {})
        )
    print_rows(title, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in FRAME_RATES:
        parser.add_argument(f"--{name.replace('_', '-')}", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--skip", nargs="+", choices=["baseline", "speed"], default=[])
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/events"))
    args = parser.parse_args()
    for name, fps in FRAME_RATES.items():
        if (directory := getattr(args, name)) is None:
            continue
        data, first_run = args.work_dir / f"{name}.pkl", args.work_dir / f"{name}_seed{args.seeds[0]}"
        prepare_data(name, directory, data)
        report_runs(name, dict.fromkeys(args.seeds, data), args.work_dir)
        if name == "precog":
            report_runs("precog_few", {seed: write_few_recordings(data, seed) for seed in args.seeds}, args.work_dir)
        if name == "rats" and "baseline" not in args.skip:
            trees = load_or_measure(args.work_dir / "boosted_trees.json", partial(measure_boosted_trees, directory))
            scores = {f"frame_f1 of {label}": trees["f1"][label] for label in COMMON_RAT_LABELS}
            scores["frame_f1 of the six"] = statistics.mean(scores.values())
            print_rows("rats, boosted trees", [scores | {"training_cpu_seconds": trees["train_cpu_s"]}])
        if "speed" not in args.skip:
            measure_speed = partial(measure_real_time_factor, data, first_run, fps)
            print_rows(name, [load_or_measure(first_run / "speed.json", measure_speed)])


if __name__ == "__main__":
    main()
