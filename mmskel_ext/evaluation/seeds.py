"""Testing the runs of several seeds: each seed is fused separately, and the metrics are averaged."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mmskel.errors import InputError
from mmskel.utils.logging import logger
from mmskel.utils.text import format_name_list
from mmskel_ext.evaluation.sources import CheckpointSource, ScoreSource
from mmskel_ext.tasks.metrics.averaging import average_seeds
from mmskel_ext.tasks.metrics.base import EvaluationResult


def group_by_seed(members: Sequence[ScoreSource]) -> dict[int | None, list[ScoreSource]]:
    """Return the ``members`` that each seed fuses, by ascending seed. Without seed directories the only key is None.

    A seed that lacks a run of another seed is skipped, so that the mean is over equal fusions.
    """
    runs_by_seed = defaultdict(set)
    for member in members:
        if member.seed is not None:
            runs_by_seed[member.seed].add(member.name if member.fold is None else f"{member.name} in {member.fold}")
    if not runs_by_seed:
        _warn_of_seed_ensemble(members)
        return {None: list(members)}
    all_runs = set().union(*runs_by_seed.values())
    missing_runs = {seed: sorted(all_runs - runs) for seed, runs in sorted(runs_by_seed.items())}
    problems = [f"seed {seed} lacks {format_name_list(runs)}" for seed, runs in missing_runs.items() if runs]
    if all(missing_runs.values()):
        raise InputError(f"No seed has every member: {'; '.join(problems)}. Train them with the same --seed values.")
    for problem in problems:
        logger.warning("The mean is incomplete: %s, and is skipped.", problem)
    return {
        seed: [member for member in members if member.seed in (None, seed)]
        for seed, runs in missing_runs.items()
        if not runs
    }


def _warn_of_seed_ensemble(members: Sequence[ScoreSource]) -> None:
    """Warn if ``members`` has checkpoints of the same network, stream and fold with different seeds."""
    seeds_by_run = defaultdict(set)
    for member in members:
        if isinstance(member, CheckpointSource) and (metadata := member.checkpoint.metadata):
            run = member.model_key, metadata.preprocessing.stream, member.fold
            seeds_by_run[run].add(member.checkpoint.get_meta("seed", int))
    if any(len(seeds) > 1 for seeds in seeds_by_run.values()):
        logger.warning(
            "The fused result is an ensemble of several seeds. For their mean, train with `--seed 0 1 2` instead."
        )


def merge_seed_results(results: Mapping[int | None, EvaluationResult]) -> EvaluationResult:
    """Return the lowest seed's result, with the mean metrics of ``results``. That of the key None is returned as is."""
    first = next(iter(results.values()))
    seed_results = {seed: result for seed, result in results.items() if seed is not None}
    if not seed_results:
        return first
    members = {
        name: average_seeds({seed: result.members[name] for seed, result in seed_results.items()})
        for name in first.members
    }
    averages = {
        field: average_seeds({seed: getattr(result, field) for seed, result in seed_results.items()})
        for field in first.fused_metric_fields
        if all(getattr(result, field) for result in seed_results.values())
    }
    return replace(first, members=members, seed_results=seed_results, **averages)  # type: ignore[arg-type]
