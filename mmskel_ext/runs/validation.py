"""Validating run plans against the runs in their work directory, which are kept, resumed, replaced or rejected."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from mmaction.registry import MODELS
from mmengine.registry import DefaultScope

from mmskel.errors import InputError
from mmskel_ext.checkpoints.files import Checkpoint, validate_no_checkpoints
from mmskel_ext.checkpoints.work_dir import (
    RunIdentity,
    list_run_files,
    list_stored_seeds,
    load_stored_runs,
    validate_run_outputs,
)
from mmskel_ext.config.datasets import iter_dataset_configs, load_training_identity
from mmskel_ext.config.loading import config_error_context, uses_skeleton_recognizer
from mmskel_ext.engine.runtime import FileVersion
from mmskel_ext.runs.plan import RunPlan
from mmskel_ext.runs.resume import ResumePoint


class PendingRun(NamedTuple):
    """A run that has training left to do. ``RuntimeState`` describes the other two fields."""

    plan: RunPlan
    resume_path: Path | None
    replaced_files: Sequence[FileVersion] | None


def validate_plans(
    work_dir: Path, plans: Sequence[RunPlan], resume_points: Sequence[ResumePoint | None], overwrite: bool
) -> list[PendingRun]:
    """Raise ``InputError`` if ``plans`` conflict with the stored runs, and return the runs that are not finished.

    Args:
        work_dir: The work directory.
        plans: Its runs.
        resume_points: The stored state of each, if it is to be resumed.
        overwrite: Replace conflicting runs instead of raising. The first run that saves a checkpoint deletes them.
    """
    replaced_directories = _find_other_experiment(work_dir, plans, overwrite)
    replaced_files = None
    if overwrite:
        resume_points = [
            point if not replaced_directories and _has_same_recipe(plan, point) else None
            for plan, point in zip(plans, resume_points, strict=True)
        ]
        replaced_directories += [plan.directory for plan, point in zip(plans, resume_points, strict=True) if not point]
        _validate_sources_are_kept(plans, replaced_directories)
        replaced_files = list_file_versions(replaced_directories)
    pending_runs = []
    for plan, point in zip(plans, resume_points, strict=True):
        if not (point or overwrite):
            validate_no_checkpoints(plan.directory)
        if not _is_complete(plan, point):
            if not overwrite:
                validate_run_outputs(plan.directory)
            pending_runs.append(PendingRun(plan, point.path if point else None, replaced_files))
    return pending_runs


def list_file_versions(run_directories: Sequence[Path]) -> list[FileVersion]:
    """Return the present version of each file that training wrote to ``run_directories``."""
    return [(str(path), path.stat().st_mtime_ns) for directory in run_directories for path in list_run_files(directory)]


def _has_same_recipe(plan: RunPlan, point: ResumePoint | None) -> bool:
    return point is not None and (point.recipe_hash, point.seed) == (plan.recipe_hash, plan.seed)


def _is_complete(plan: RunPlan, point: ResumePoint | None) -> bool:
    if point is None:
        return False
    return point.is_finished and (point.max_epochs, point.max_iters) == (plan.max_epochs, plan.max_iters)


def _validate_sources_are_kept(plans: Sequence[RunPlan], replaced_directories: Sequence[Path]) -> None:
    directories = {directory.resolve() for directory in replaced_directories}
    for plan in plans:
        if plan.finetune_path and plan.finetune_path.resolve().parent in directories:
            raise InputError(
                f"--overwrite would replace {plan.finetune_path}, which --finetune starts from. Use another --work-dir."
            )


def _find_other_experiment(work_dir: Path, plans: Sequence[RunPlan], overwrite: bool) -> list[Path]:
    """Return all stored run directories if any belongs to another experiment, which needs ``overwrite``."""
    checkpoints = load_stored_runs(work_dir)
    conflict = checkpoints and (_find_identity_conflict(checkpoints, plans) or _find_seed_conflict(work_dir, plans))
    if not conflict:
        return []
    if not all(checkpoint.get_meta("member", str) for checkpoint in checkpoints):
        raise InputError(f"{conflict}, and {work_dir} contains runs of MMAction2's tools. Use another --work-dir.")
    if not overwrite:
        raise InputError(
            f"{conflict}, and a work directory is for one experiment. Use another --work-dir, or replace all runs "
            f"in {work_dir} with --overwrite."
        )
    return [checkpoint.path.parent for checkpoint in checkpoints]


def _find_identity_conflict(checkpoints: Sequence[Checkpoint], plans: Sequence[RunPlan]) -> str | None:
    identities = [_compute_identity(plan) for plan in plans]
    for checkpoint in checkpoints:
        stored_identity = RunIdentity.from_checkpoint(checkpoint)
        if difference := next(filter(None, map(stored_identity.find_difference, identities)), None):
            return f"{checkpoint.path.parent} differs from this run in its {difference}"
    return None


def _find_seed_conflict(work_dir: Path, plans: Sequence[RunPlan]) -> str | None:
    """Runs are either all in seed directories, or all directly in ``work_dir``."""
    stores_seeds, plans_seeds = bool(list_stored_seeds(work_dir)), plans[0].directory.parent != work_dir
    if stores_seeds == plans_seeds:
        return None
    if stores_seeds:
        return f"{work_dir} contains a directory for each seed, but --seed is not given"
    return f"The runs in {work_dir} are not in a seed directory (to keep those of seed 0, move them into seed0)"


def _compute_identity(plan: RunPlan) -> RunIdentity:
    cfg, metadata = plan.get_config(), None
    meta = {**cfg.run, "ann_file": next(iter_dataset_configs(cfg)).ann_file}
    if uses_skeleton_recognizer(cfg):
        with config_error_context("model"), DefaultScope.overwrite_default_scope("mmaction"), torch.random.fork_rng([]):
            metadata = MODELS.build(cfg.model).metadata
    return RunIdentity.from_meta(meta, load_training_identity(cfg), metadata)
