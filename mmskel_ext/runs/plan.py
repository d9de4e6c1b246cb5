"""``RunPlan``: the resolved, read-only description of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from mmengine import Config

from mmskel.errors import InputError
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.checkpoints.work_dir import get_seed_directory, load_finished_runs
from mmskel_ext.config.overrides import add_progress_hook, enable_amp, merge_options, override_seed, remove_keys
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.config.runs import (
    compute_recipe_hash,
    enable_fine_tuning,
    inherit_input_options,
    inherit_legacy_cleaning,
)
from mmskel_ext.config.training_length import override_epochs
from mmskel_ext.engine.runtime import RUNTIME_KEYS
from mmskel_ext.runs.resume import ResumePoint


@dataclass(frozen=True)
class TrainingOptions:
    """The arguments of ``train`` that change a run's config. None keeps the stored run's value, or the config's."""

    epochs: int | None = None
    seed: int | None = None
    amp: bool = False
    finetune: str | Path | None = None


@dataclass(frozen=True)
class RunPlan:
    """What one run trains. It holds no runtime state: that is in ``engine.runtime.RuntimeState``.

    Attributes:
        directory: The run directory.
        recipe_hash: The digest of the options that determine the weights.
        seed: The random seed.
        max_epochs: The length of an epoch-based loop.
        max_iters: The length of an iteration-based loop.
        finetune_path: The checkpoint that ``--finetune`` selected for this run.
    """

    directory: Path
    recipe_hash: str
    seed: int
    max_epochs: int | None
    max_iters: int | None
    finetune_path: Path | None
    _config_values: dict[str, Any] = field(repr=False)

    def get_config(self) -> Config:
        """Return a new copy of the resolved config."""
        return Config(self._config_values)


def plan_runs(
    run_configs: Sequence[Config],
    options: TrainingOptions,
    resume_points: Sequence[ResumePoint | None] | None = None,
) -> list[RunPlan]:
    """Resolve the config of each run.

    Args:
        run_configs: The result of ``expand_runs``.
        options: The command's options.
        resume_points: For each run, the checkpoint whose settings it keeps. A run without one takes its length and seed
            from the first run that has one, and its input options from a run of its fold.
    """
    runs = list(zip(run_configs, resume_points or [None] * len(run_configs), strict=True))
    first_point = next((point for _, point in runs if point), None)
    preprocessing_by_fold = {cfg.run.fold: point.preprocessing for cfg, point in runs if point}
    load_sources = cache(load_finished_runs)
    plans = []
    for cfg, point in runs:
        seed = _select_seed(cfg, options, point or first_point)
        sources = load_sources(Path(options.finetune), seed) if options.finetune else []
        source = _select_source(sources, cfg.run.member, cfg.run.fold) if sources else None
        if source:
            preprocessing = source.metadata.preprocessing if source.metadata else None
            cfg = enable_fine_tuning(cfg, source.path, preprocessing)
        cfg = inherit_input_options(cfg, preprocessing_by_fold.get(cfg.run.fold))
        cfg = inherit_legacy_cleaning(cfg, point.preprocessing if point else first_point and first_point.preprocessing)
        cfg = _inherit_rotation_order(cfg, point or first_point)
        cfg = _apply_options(cfg, replace(options, seed=seed), point or first_point)
        plans.append(_build_plan(cfg, point.seed if point else None, source.path if source else None))
    return plans


def _select_source(sources: Sequence[Checkpoint], member: str, fold: str | None) -> Checkpoint:
    """Return the only checkpoint, or that of the same member and fold: another fold's was trained on the test split."""
    matches = [
        source
        for source in sources
        if source.get_meta("member", str) == member and source.get_meta("fold", str) in (None, fold)
    ]
    if len(sources) > 1 and not matches:
        raise InputError(
            f"{sources[0].path.parents[1]} has no run of {member}{f' in {fold}' if fold else ''} to fine-tune. "
            "Pass one checkpoint to --finetune."
        )
    return (matches or sources)[0]


def _inherit_rotation_order(cfg: Config, point: ResumePoint | None) -> Config:
    """Return ``cfg`` without ``vertical_first`` if the run at ``point`` began without it, as all before 0.4 did."""
    augment = (cfg.model.get("data_preprocessor") or {}).get("augment") or {}
    if point is None or point.rotates_vertical_first or not augment.get("vertical_first"):
        return cfg
    return merge_options(cfg, {"model.data_preprocessor.augment.vertical_first": False})


def _select_seed(cfg: Config, options: TrainingOptions, defaults: ResumePoint | None) -> int:
    """Return the seed of the run's seed directory, or else that of ``options``, ``defaults`` or ``cfg``."""
    seed = cfg.run.get("replicate", options.seed)
    return override_seed(cfg, defaults.seed if defaults and seed is None else seed).randomness.seed


def _apply_options(cfg: Config, options: TrainingOptions, defaults: ResumePoint | None) -> Config:
    cfg = override_epochs(cfg, defaults.max_epochs if defaults and options.epochs is None else options.epochs)
    cfg = override_seed(cfg, options.seed)
    title = get_seed_directory(Path(), cfg.run.get("replicate")) / Path(cfg.work_dir).name
    return add_progress_hook(enable_amp(cfg) if options.amp else cfg, title.as_posix())


def _build_plan(cfg: Config, stored_seed: int | None, finetune_path: Path | None) -> RunPlan:
    recipe_hash = compute_recipe_hash(cfg)
    cfg = override_seed(cfg, stored_seed)  # a resumed run keeps its seed, regardless of --seed
    cfg = resolve_config(merge_options(remove_keys(cfg, *RUNTIME_KEYS), {"run.recipe": recipe_hash}))
    return RunPlan(
        directory=Path(cfg.work_dir),
        recipe_hash=recipe_hash,
        seed=cfg.randomness.seed,
        max_epochs=cfg.train_cfg.get("max_epochs"),
        max_iters=cfg.train_cfg.get("max_iters"),
        finetune_path=finetune_path,
        _config_values=cfg.to_dict(),
    )
