"""The default configs in docs/reference/results.md: each row on each annotation file, with no tuning.

    python benchmarks/defaults.py ROW... --data FILE...

A second call continues where the first stopped, so delete the work directory after changing a config.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from accuracy import read_cpu_seconds, train_once

from mmskel.io.annotations.storage import load_annotations, save_annotations
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.config.loading import CONFIG_DIRECTORY
from mmskel_ext.tasks.metrics import Result

TACNN, SC4D, STGCNPP = (CONFIG_DIRECTORY / name / f"{name}.py" for name in ("tacnn", "sc4d", "stgcnpp"))
# A config, and the options of `mmskel train`.
ROWS = {
    "tacnn": (TACNN, ""),
    "tacnn_quick": (TACNN, "--effort 0.25"),
    "tacnn_long": (TACNN, "--effort 4"),
    "sc4d": (SC4D, ""),
    "stgcnpp": (STGCNPP, ""),
    "stgcnpp_quick": (STGCNPP, "--effort 0.25"),
    "stgcnpp_small": (STGCNPP.with_stem("stgcnpp_small"), ""),
}
SAMPLERS = {"Default": "", "Each clip once": "--cfg-options train_dataloader.sampler.type=DisjointSampler"}
IMBALANCE = 20


def list_folds(data: Path) -> list[str]:
    """The published folds of a file such as SBU's, or none."""
    splits = load_annotations(data).splits
    return [] if "train" in splits else sorted({name.partition("_")[0] for name in splits})


def get_fold_config(base: Path, data: Path, directory: Path) -> Path:
    """``base`` itself, or a config that adds the file's folds to it."""
    if not (folds := list_folds(data)):
        return base
    splits = {"train": f"{folds[0]}_train", "val": f"{folds[0]}_val", "test": f"{folds[0]}_val"}
    lines = [f"_base_ = [{str(base.resolve())!r}]", f"folds = {folds}"]
    lines += [f"{phase}_dataloader = dict(dataset=dict(split={split!r}))" for phase, split in splits.items()]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "folds.py").write_text("\n".join(lines))
    return directory / "folds.py"


def train_and_test(base: Path, options: str, data: Path, directory: Path) -> Result:
    """Train ``base`` with the command-line ``options`` on ``data`` in ``directory``, and test it."""
    config = get_fold_config(base, data, directory)
    train_once(directory, [config, "--ann-file", data, "--no-validate", *options.split()])
    return evaluate(configure(config, data, directory))


def measure_minirocket(data: Path, python: str) -> tuple[float, float]:
    """MiniRocket's top-1 in percent and its seconds, from a ``python`` that has aeon."""
    splits = [f"{fold}_{part}".lstrip("_") for fold in list_folds(data) or [""] for part in ("train", "val")]
    result = json.loads(
        subprocess.check_output([python, Path(__file__).parent / "baselines/minirocket.py", data, *splits])
    )
    return result["top1"], result["seconds"]


def measure_row(row: str, data: Path, args: argparse.Namespace) -> tuple[float, float]:
    """Top-1 in percent, and the CPU seconds of training."""
    if row == "minirocket":
        return measure_minirocket(data, args.aeon_python)
    directory, (config, options) = args.work_dir / row / data.stem, ROWS[row]
    return 100 * train_and_test(config, options, data, directory).fused["top1"], read_cpu_seconds(directory)


def write_imbalanced_copy(data: Path, target: Path) -> list[int]:
    """Write a copy in which every other class keeps a twentieth of the largest's training clips, and name those."""
    annotations = load_annotations(data)
    training = [
        annotations.clips[index]
        for index in np.random.default_rng(0).permutation(annotations.get_split_indices("train"))
    ]
    sizes, rare = Counter(clip.label for clip in training), list(range(1, annotations.num_classes, 2))
    rare_count, kept = max(1, max(sizes.values()) // IMBALANCE), []
    for label in sizes:
        kept += [clip.name for clip in training if clip.label == label][: rare_count if label in rare else None]
    splits = {"train": kept, "val": annotations.splits["val"]}
    save_annotations(target, annotations.clips, splits, annotations.layout, annotations.classes)
    return rare


def report_rare_classes(data: Path, work_dir: Path) -> None:
    """Print how many test clips of the rare and of the common classes are right, with and without balancing."""
    directory = work_dir / "rare" / data.stem
    rare = write_imbalanced_copy(data, directory / "cut.pkl")
    for name, options in SAMPLERS.items():
        result = train_and_test(TACNN, options, directory / "cut.pkl", directory / name)
        labels = np.array([clip.label for clip in result.clips])
        correct, is_rare = 100.0 * (result.scores.argmax(1) == labels), np.isin(labels, rare)
        figures = f"rare {correct[is_rare].mean():.1f}, common {correct[~is_rare].mean():.1f}, all {correct.mean():.1f}"
        print(f"rare, {data.stem}, {name}: {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", choices=[*ROWS, "minirocket", "rare"])
    parser.add_argument("--data", nargs="+", type=Path, required=True, metavar="FILE")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/defaults"), metavar="DIR")
    parser.add_argument("--aeon-python", default=sys.executable, metavar="PATH", help="for minirocket")
    args = parser.parse_args()
    for row in args.rows:
        measured = []
        for data in args.data:
            if row == "rare":
                report_rare_classes(data, args.work_dir)
                continue
            measured.append(measure_row(row, data, args))
            print(f"{row}, {data.stem}: {measured[-1][0]:.2f} in {measured[-1][1]:.0f} CPU seconds", flush=True)
        if measured:
            top1, seconds = zip(*measured, strict=True)
            print(f"{row}: a mean of {statistics.mean(top1):.2f}, in {sum(seconds):.0f} CPU seconds in all", flush=True)


if __name__ == "__main__":
    main()
