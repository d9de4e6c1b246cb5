"""Reproduce rows of docs/reference/results.md, from the files that ``mmskel prepare`` wrote to data/skeleton.

A model's streams train side by side, each on one thread. Rows share their runs, and a second call continues where
the first stopped, so delete the work directory after changing a config.
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmskel.data.metadata.preprocessing import STREAMS
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.checkpoints.files import list_best_checkpoints

SEEDS = (0, 1, 2)


class Model(NamedTuple):
    """The streams that one config and seed train. ``options`` are those of ``--cfg-options``.

    From ``first_tested_epoch`` on, each epoch is tested, for the figure at each stream's best epoch that papers report.
    """

    name: str
    config: str
    seed: int = 0
    streams: tuple[str, ...] = STREAMS
    options: tuple[str, ...] = ()
    split: str | None = None
    first_tested_epoch: int | None = None

    def get_directory(self, root: Path) -> Path:
        return root / f"{self.name}_seed{self.seed}"

    def get_arguments(self) -> list[object]:
        """Return the arguments of ``mmskel train``."""
        options = [*self.options]
        if self.first_tested_epoch:
            options += [f"train_cfg.val_begin={self.first_tested_epoch}", "train_cfg.val_interval=1"]
            options += ["default_hooks.checkpoint.save_best=acc/top1"]
        arguments = [self.config, "--stream", *self.streams, "--seed", self.seed, "--amp"]
        return (
            arguments + ["--no-validate"] * (not self.first_tested_epoch) + ["--cfg-options", *options] * bool(options)
        )


def make_ablation_trials(name: str, config: str, epochs: int, *options: str) -> list[list[Model]]:
    """The joint stream, trained on N-UCLA's view 1 and tested on view 2."""
    options = (f"train_cfg.max_epochs={epochs}", "train_dataloader.dataset.split=devview_train", *options)
    return [[Model(name, config, seed, ("joint",), options, "devview_val")] for seed in SEEDS]


TACNN = Model("tacnn_nucla", "tacnn_nucla_fast", first_tested_epoch=251)
VAG10 = TACNN._replace(name="vag10_nucla", options=("model.backbone.vag_groups=10",))
SC4D = Model("sc4d_nucla", "sc4d_nucla_fast", streams=("joint", "bone", "joint_motion"), first_tested_epoch=73)
ABLATIONS = {
    "ablation_tacnn": (TACNN.config, 80),
    "ablation_no_cag": (TACNN.config, 80, "model.backbone.cag_groups=None"),
    "ablation_no_vag": (TACNN.config, 80, "model.backbone.vag_groups=None"),
    "ablation_no_mix": (TACNN.config, 80, "model.data_preprocessor.augment.mix_ratio=0"),
    "ablation_sc4d": (SC4D.config, 20),
    "ablation_bones": (SC4D.config, 20, "model.data_preprocessor.bone_points=1"),
    "ablation_dilation": (SC4D.config, 20, "model.data_preprocessor.dilation=1"),
}
# A row is the mean of its trials, and a trial fuses its models.
ROWS = {
    "nucla_tacnn": [[TACNN._replace(seed=seed)] for seed in SEEDS],
    "nucla_plus": [[TACNN, VAG10]],
    "nucla_sc4d": [[SC4D._replace(seed=seed)] for seed in SEEDS],
    "nucla_fused": [[TACNN, SC4D]],
    "sbu_tacnn": [[Model("tacnn_sbu", "tacnn_sbu_fast")]],
    "paper_recipe": [[Model("paper_nucla", "tacnn_nucla", streams=("joint",))]],
    **{name: make_ablation_trials(name, *settings) for name, settings in ABLATIONS.items()},
}


def train_once(directory: Path, arguments: Sequence[object]) -> None:
    """Run ``mmskel train``, with one thread a run, and record its CPU seconds. A finished directory is skipped."""
    if (directory / "done").exists():
        return
    directory.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", "mmskel", "train", *map(str, arguments)]
    command += ["--work-dir", str(directory), "--resume"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    with (directory / "seconds").open("a") as file:
        print(usage.ru_utime + usage.ru_stime, file=file)
    if status:
        sys.exit(f"Training in {directory} failed.")
    (directory / "done").touch()


def read_cpu_seconds(directory: Path) -> float:
    """What ``train_once`` has spent on a directory, start-up and checkpoints included."""
    return sum(map(float, (directory / "seconds").read_text().split()))


def train_model(model: Model, root: Path, jobs: int) -> None:
    """Train a model's streams side by side."""
    train_once(model.get_directory(root), [*model.get_arguments(), "--jobs", jobs])


def format_mean_and_std(fractions: list[float]) -> str:
    """Percent: the mean and, of several, the standard deviation and each one."""
    values = [100 * fraction for fraction in fractions]
    if len(values) == 1:
        return f"{values[0]:.2f}"
    each = ", ".join(f"{value:.2f}" for value in values)
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f} ({each})"


def report_row(name: str, root: Path) -> None:
    """Test a row's trials and print its figures."""
    results, best_accuracies = [], []
    for models in ROWS[name]:
        split = {"test_dataloader.dataset.split": models[0].split} if models[0].split else {}
        cfg, directories = configure(models[0].config, cfg_options=split), [m.get_directory(root) for m in models]
        results.append(evaluate(cfg, directories))
        if all(model.first_tested_epoch for model in models):
            runs = [run for directory in directories for run in sorted(directory.glob("*/"))]
            best_paths = [path for run in runs for path in list_best_checkpoints(run)]
            best_accuracies.append(evaluate(cfg, best_paths).fused["top1"])
    minutes = (
        sum(read_cpu_seconds(model.get_directory(root)) for models in ROWS[name] for model in models)
        / 60
        / len(results)
    )
    print(
        f"{name}: {format_mean_and_std([result.fused['top1'] for result in results])}, "
        f"{minutes:.1f} CPU minutes a trial"
    )
    if accuracies := [result.metrics_without_overlap["top1"] for result in results if result.metrics_without_overlap]:
        clip_count = len(results[0].clips) - len(results[0].overlap.clips)
        print(f"  the {clip_count} clips not also in training: {format_mean_and_std(accuracies)}")
    if best_accuracies:
        print(f"  each stream at its best epoch on the test split: {format_mean_and_std(best_accuracies)}")
    for member in results[0].members if len(results[0].members) > 1 else ():
        print(f"  {member}: {format_mean_and_std([result.members[member]['top1'] for result in results])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", metavar="ROW", help=f"a row, or the start of several: {', '.join(ROWS)}")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/accuracy"), metavar="DIR")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N", help="default: one for each core")
    args = parser.parse_args()
    if unknown := [row for row in args.rows if not any(name.startswith(row) for name in ROWS)]:
        parser.error(f"no row starts with {unknown[0]}. The rows: {', '.join(ROWS)}")
    selected = [name for name in ROWS if name.startswith(tuple(args.rows))]
    models = dict.fromkeys(model for name in selected for trial in ROWS[name] for model in trial)
    for model in models:
        train_model(model, args.work_dir, args.jobs)
    for name in selected:
        report_row(name, args.work_dir)


if __name__ == "__main__":
    main()
