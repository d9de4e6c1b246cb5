"""The defaults' table in docs/reference/results.md: all training data, few examples, fine motion and collapses.

    python benchmarks/default_table.py DIR [--rows ROW...] [--seeds N...]

DIR has the annotation files msr.pkl, fpha.pkl, nucla.pkl, sbu.pkl, penn.pkl and cows.pkl, the last with its cows as
subjects. A second call continues where the first stopped, so delete the work directory after changing a config.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from accuracy import format_mean_and_std, read_cpu_seconds
from defaults import SC4D, TACNN, measure_minirocket, train_and_test

from mmskel.io.annotations.storage import load_annotations, save_annotations

FULL_SETS, FEW_EXAMPLE_SETS = ("msr", "fpha", "nucla", "sbu", "penn"), ("nucla", "penn", "fpha")


class Row(NamedTuple):
    """``config`` is None for MiniRocket. With ``example_count``, each seed draws that many clips of each class."""

    config: Path | None
    sets: tuple[str, ...]
    options: str = ""
    example_count: int | None = None


ROWS = {
    "tacnn": Row(TACNN, FULL_SETS),
    "cows": Row(TACNN, ("cows",), "--folds 5"),
    "one_example": Row(TACNN, FEW_EXAMPLE_SETS, example_count=1),
    "three_examples": Row(TACNN, FEW_EXAMPLE_SETS, example_count=3),
    "sc4d": Row(SC4D, FULL_SETS),
    "tacnn_long": Row(TACNN, FULL_SETS, "--effort 4"),
    "minirocket_one_example": Row(None, FEW_EXAMPLE_SETS, example_count=1),
    "minirocket_three_examples": Row(None, FEW_EXAMPLE_SETS, example_count=3),
}


def write_draw(data: Path, example_count: int, seed: int, directory: Path) -> Path:
    """Write a copy of ``data`` with ``example_count`` random training clips of each class, and its whole test split."""
    path = directory / f"{data.stem}_{example_count}_{seed}.pkl"
    if not path.exists():
        annotations = load_annotations(data)
        indices = np.random.default_rng(seed).permutation(annotations.get_split_indices("train"))
        pool, kept = [annotations.clips[index] for index in indices], []
        for label in range(annotations.num_classes):
            kept += [clip for clip in pool if clip.label == label][:example_count]
        clips = [*kept, *(annotations.clips[index] for index in annotations.get_split_indices("val"))]
        splits = {"train": [clip.name for clip in kept], "val": annotations.splits["val"]}
        save_annotations(path, clips, splits, annotations.layout, annotations.classes)
    return path


def report_row(name: str, args: argparse.Namespace) -> None:
    """Train and test one row, and print its top-1 on each set, its mean, and the runs that had to start again."""
    row, accuracies, directories = ROWS[name], [], []
    for set_name in row.sets:
        accuracies.append([])
        for seed in args.seeds:
            data = args.data_directory / f"{set_name}.pkl"
            data = write_draw(data, row.example_count, seed, args.work_dir / "draws") if row.example_count else data
            if row.config is None:
                accuracies[-1].append(measure_minirocket(data, args.aeon_python)[0] / 100)
                continue
            directories.append(args.work_dir / (name if seed == 0 else f"{name}_seed{seed}") / set_name)
            result = train_and_test(row.config, f"{row.options} --seed {seed}", data, directories[-1])
            accuracies[-1].append(result.fused["top1"])
        print(f"{name}, {set_name}: {format_mean_and_std(accuracies[-1])}", flush=True)
    print(f"{name}: {format_mean_and_std(np.mean(accuracies, 0).tolist())}")
    if directories:
        log_counts = [
            len(list(path.parent.glob("*/*.log"))) for root in directories for path in root.glob("*/final.pth")
        ]
        seconds = sum(map(read_cpu_seconds, directories)) / len(args.seeds)
        restart_count = sum(count > 1 for count in log_counts)
        print(f"  {seconds:.0f} CPU seconds a seed; {restart_count} of {len(log_counts)} runs restarted", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DIR")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=[name for name, row in ROWS.items() if row.config])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="N")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/defaults"), metavar="DIR")
    parser.add_argument("--aeon-python", default=sys.executable, metavar="PATH", help="for the minirocket rows")
    args = parser.parse_args()
    for name in args.rows:
        report_row(name, args)


if __name__ == "__main__":
    main()
