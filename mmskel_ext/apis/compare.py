"""Comparing work directories: test each with its stored config, measure its cost, and test the differences."""

import os
from collections.abc import Sequence
from pathlib import Path

from mmengine import Config

from mmskel.errors import InputError
from mmskel.utils.logging import logger
from mmskel.utils.text import error_context, format_name_list
from mmskel_ext.apis.flops import count_flops
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.checkpoints.work_dir import find_experiment_config, get_seed_directory, load_finished_seeds
from mmskel_ext.config.folds import restore_folds
from mmskel_ext.config.overrides import override_datasets
from mmskel_ext.evaluation.comparison.curves import TrainingCurve, read_training_curve
from mmskel_ext.evaluation.comparison.experiments import Comparison, Experiment, compare_experiments


def compare(
    work_dirs: Sequence[str | Path],
    ann_file: str | Path | None = None,
    split: str | None = None,
    device: str | None = None,
) -> Comparison:
    """Compare work directories, as ``mmskel compare`` does. Each is tested with the ``config.py`` of its runs.

    Args:
        work_dirs: Work directories or run directories. The first is the baseline.
        ann_file: The annotation file to test on, instead of each one's own.
        split: The split to test on, instead of each one's own.
        device: The device name, as for ``--device``.

    Returns:
        A result with one of its ``rows`` for each directory. Its ``to_dict`` returns the contents of ``--json``.
    """
    paths = list(map(Path, work_dirs))
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"compare needs distinct work directories, but got {format_name_list(paths)}.")
    configs = [configure(find_experiment_config(path), ann_file, path, device=device) for path in paths]
    names = [Path(os.path.abspath(path)).name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    pretrained_names = [name for name, cfg in zip(names, configs, strict=True) if cfg.get("pretrained")]
    if 0 < len(pretrained_names) < len(names):
        logger.warning(
            "Only %s started from the body weights. To compare networks, train each with --from-scratch.",
            format_name_list(pretrained_names),
        )
    return compare_experiments(
        [_measure_experiment(name, cfg, ann_file, split) for name, cfg in zip(names, configs, strict=True)]
    )


def _measure_experiment(name: str, cfg: Config, ann_file: str | Path | None, split: str | None) -> Experiment:
    path = Path(cfg.work_dir)
    runs_by_seed = load_finished_seeds(path)
    runs = [run for seed_runs in runs_by_seed.values() for run in seed_runs]
    with error_context(path):
        if runs[0].path.parent != path:  # a run directory is tested on its own fold only
            cfg = restore_folds(cfg, [fold for run in runs if (fold := run.get_meta("fold", str))])
        result = evaluate(override_datasets(cfg, "test", split=split) if split else cfg)
        if missing_runs := result.coverage.missing_runs:
            raise InputError(f"there is no finished run for {format_name_list(missing_runs)}. Train with --resume.")
        seeds: Sequence[int | None] = list(result.seed_results) or [None]
        cost = count_flops(get_seed_directory(path, seeds[0]), ann_file)
    curves = [_read_curve(run) for seed in seeds for run in runs_by_seed[seed]]
    return Experiment(name, result, cost.parameters, cost.multiply_adds, curves)


def _read_curve(run: Checkpoint) -> TrainingCurve:
    member = run.get_meta("member", str) or (run.metadata.preprocessing.stream if run.metadata else run.path.stem)
    return read_training_curve(run.path.parent, member, run.get_meta("steps_per_pass", int) or 1)
