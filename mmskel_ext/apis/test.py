"""Testing: load the members, assign them to seeds and folds, check for data leakage, then score, fuse and measure."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from mmengine import Config

from mmskel.data.annotations import Annotations
from mmskel.utils.system import disable_malloc_trim
from mmskel_ext.engine.distributed import init_process_group
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.evaluator import run_evaluation
from mmskel_ext.evaluation.folds import plan_evaluation
from mmskel_ext.evaluation.leakage import validate_no_data_leakage
from mmskel_ext.evaluation.members import load_members, load_test_annotations
from mmskel_ext.evaluation.seeds import group_by_seed, merge_seed_results
from mmskel_ext.tasks.metrics import EventResult, Result


def evaluate(
    cfg: Config,
    members: Sequence[str | Path] = (),
    weights: Sequence[float] | None = None,
    num_clips: int | None = None,
    allow_seen: bool = False,
    *,
    before_scoring: Callable[[Annotations], None] | None = None,
) -> Result | EventResult:
    """Test models and fuse them, as ``mmskel test`` does.

    Args:
        cfg: A config from ``configure``, which names the test split. It is not modified.
        members: Checkpoints, work dirs, exported files and score dumps; by default the config's work dir.
        weights: One fusion weight for each member, instead of the config's stream weights.
        num_clips: The number of crops of each clip to average over, instead of each checkpoint's own.
        allow_seen: Allow data leakage: test on clips that a member was trained on, which otherwise raises.
        before_scoring: Called with the test annotations before any model runs, for example to validate output paths.

    Returns:
        A result with the metrics of the ``members`` and the ``fused`` ones. Recordings give an ``EventResult``.
        With several seeds the metrics are means, and ``seed_results`` has the result of each seed.
    """
    config = EvaluationConfig.from_config(cfg, num_clips)
    sources = load_members(members, config)
    annotations = load_test_annotations(sources, config)
    plans = {
        seed: plan_evaluation(seed_sources, annotations, config.split_names, weights)
        for seed, seed_sources in group_by_seed(sources).items()
    }
    for plan in () if allow_seen else plans.values():
        validate_no_data_leakage(plan)
    if before_scoring:
        before_scoring(annotations)
    init_process_group(config.launcher, config.dist_cfg, config.device)
    disable_malloc_trim()
    results = {seed: run_evaluation(plan, config) for seed, plan in plans.items()}
    return cast(Result | EventResult, merge_seed_results(results))
