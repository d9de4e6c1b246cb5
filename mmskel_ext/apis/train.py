"""Training: plan one run for each seed, stream, variant and fold, validate the plans, and run them."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from mmengine import Config

from mmskel.utils.locks import lock_directory
from mmskel_ext.checkpoints.files import FINAL_CHECKPOINT_FILE
from mmskel_ext.config.datasets import get_empty_evaluation_datasets, validate_raters
from mmskel_ext.config.folds import resolve_folds
from mmskel_ext.config.loading import load_config
from mmskel_ext.config.overrides import NO_VALIDATION, replace_keys
from mmskel_ext.config.runs import expand_runs, extract_resume_option, get_work_dir, resolve_experiment
from mmskel_ext.config.training_length import get_requested_epochs
from mmskel_ext.engine.distributed import is_main_process
from mmskel_ext.runs.parallel import train_runs
from mmskel_ext.runs.plan import TrainingOptions, plan_runs
from mmskel_ext.runs.resume import find_resume_points, find_stored_fold_count, iter_stored_runs, select_directory_seeds
from mmskel_ext.runs.validation import validate_plans


def train(
    cfg: Config,
    streams: Sequence[str] | None = None,
    epochs: int | None = None,
    seed: int | Sequence[int] | None = None,
    resume: bool | str | Path = False,
    overwrite: bool = False,
    finetune: str | Path | None = None,
    amp: bool = False,
    jobs: int | None = 1,
    folds: int | None = None,
    effort: float | None = None,
) -> list[Path]:
    """Train one run for each seed, stream, variant and fold, as ``mmskel train`` does.

    Args:
        cfg: A config from ``configure``. It is not modified.
        streams: Stream names, or ``["all"]``; by default the config's stream.
        epochs: The number of epochs, instead of the config's. The schedule is scaled in proportion.
        seed: The random seed; by default the config's, or else 0. Several seeds each get a directory in the work
            directory, such as ``seed0``, and so does one that is added to them later.
        resume: Continue each run from its latest checkpoint, with its stored length and seed. A path names the
            checkpoint.
        overwrite: Replace these runs, and all others in the work directory if they belong to another experiment.
            With ``resume``, runs with identical settings continue, and the others are replaced.
        finetune: A checkpoint or work directory with the initial weights.
        amp: Train in mixed precision.
        jobs: The maximum number of concurrent runs; None uses all cores or GPUs. Worker processes import the calling
            script again.
        folds: The number of cross-validation folds over the training and ``val`` splits. They are grouped by subject,
            if the file names subjects, and stratified by class.
        effort: A factor for the config's number of epochs.

    Returns:
        The final checkpoint of each run.
    """
    cfg, resume = extract_resume_option(load_config(cfg), resume)
    if folds is None and resume and not overwrite:
        folds = find_stored_fold_count(cfg)
    cfg = resolve_folds(cfg, folds, () if overwrite else iter_stored_runs(get_work_dir(cfg), resume))
    cfg = resolve_experiment(cfg)
    validate_raters(cfg)
    if get_empty_evaluation_datasets(cfg, "val"):
        cfg = replace_keys(cfg, **NO_VALIDATION)
    work_dir, seeds = get_work_dir(cfg), [] if seed is None else list(dict.fromkeys(np.ravel(seed).tolist()))
    epochs = get_requested_epochs(cfg.train_cfg.get("max_epochs"), epochs, effort)
    options = TrainingOptions(epochs, next(iter(seeds), None), amp, finetune)
    run_configs = expand_runs(cfg, streams, select_directory_seeds(work_dir, seeds, bool(resume) and not overwrite))
    directories = [Path(run_cfg.work_dir) for run_cfg in run_configs]

    with lock_directory(work_dir) if is_main_process(cfg.launcher) else nullcontext():
        resume_points = find_resume_points(directories, resume, overwrite, run_configs[0].run.train_split)
        plans = plan_runs(run_configs, options, None if overwrite else resume_points)
        pending_runs = validate_plans(work_dir, plans, resume_points, overwrite)
        train_runs(pending_runs, len(plans), jobs, cfg.get("device"), cfg.launcher)
    return [directory / FINAL_CHECKPOINT_FILE for directory in directories]
