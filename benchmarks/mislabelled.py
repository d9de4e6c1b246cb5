"""How many wrong labels the report ranks among its top 10%: ``python benchmarks/mislabelled.py ANN_FILE``.

It gives 5% of the clips a random other class, runs ``train --folds`` and ``test``, and reads the report's CSV file.
"""

import argparse
import csv
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmskel import cli
from mmskel.io.annotations.storage import load_annotations, save_annotations

FLIPPED, TOP = 0.05, 0.1


def flip_labels(source: Path, target: Path, seed: int) -> set[str]:
    """Write the clips of ``train`` and ``val`` with some labels changed, and return the names of those clips."""
    annotations, rng = load_annotations(source), np.random.default_rng(seed)
    splits = {name: annotations.splits[name] for name in ("train", "val")}
    clips = [annotations.clips[index] for name in splits for index in annotations.get_split_indices(name)]
    selected, classes = rng.choice(len(clips), round(FLIPPED * len(clips)), replace=False), annotations.num_classes
    for index in selected:
        clips[index] = replace(clips[index], label=(clips[index].label + rng.integers(1, classes)) % classes)
    save_annotations(target, clips, splits, annotations.layout, annotations.classes)
    return {clips[index].name for index in selected}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ann_file", type=Path, help="a file from `mmskel prepare`")
    parser.add_argument("--config", default="tacnn")
    parser.add_argument("--folds", default="3")
    parser.add_argument("--epochs", default="20")
    parser.add_argument("--seed", type=int, default=0, help="of the flips and of training")
    parser.add_argument("--work-dir", type=Path, help="keeps the runs and the report; default: a temporary directory")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = args.work_dir or Path(temporary)
        flipped = flip_labels(args.ann_file, directory / "flipped.pkl", args.seed)
        common = [args.config, "--ann-file", str(directory / "flipped.pkl"), "--work-dir", str(directory / "runs")]
        length = ["--folds", args.folds, "--epochs", args.epochs, "--seed", str(args.seed), "--no-validate"]
        if status := cli.main(["train", *common, *length]) or cli.main(["test", *common]):
            sys.exit(status)
        with (directory / "runs/report/clips.csv").open(encoding="utf-8-sig", newline="") as file:
            ranks = {row["file"]: float(row["suspect_rank"] or "inf") for row in csv.DictReader(file)}
    for fraction in (FLIPPED, TOP):
        hit_count = sum(ranks[name] <= fraction * len(ranks) for name in flipped)
        print(
            f"Top {fraction:.0%} of {len(ranks):,} clips: "
            f"{hit_count} of {len(flipped)} flipped ({hit_count / len(flipped):.1%})"
        )


if __name__ == "__main__":
    main()
