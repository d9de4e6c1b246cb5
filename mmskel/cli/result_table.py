"""The output of ``test``: the metrics table of the members and their fusion, followed by caveats."""

from collections.abc import Callable
from typing import Any

from mmskel.cleaning.confidence import describe_confidence_rules
from mmskel.cli.event_table import print_event_table
from mmskel.tasks import TaskName
from mmskel.utils.text import escape_control_characters, format_name_list
from mmskel_ext.evaluation.sample_results import NO_CLASS, build_clip_results
from mmskel_ext.tasks.metrics import Result
from mmskel_ext.tasks.metrics.base import EvaluationResult, Metrics

_Rows = list[tuple[str, Metrics]]

_SUBJECT_CAVEATS = {
    None: "The file names no subjects. If a person is in both training and test, the metrics may be optimistic: "
    "`mmskel prepare --subject` keeps each person in one split.",
    False: "Some test subjects are also in the training split, so the metrics may be optimistic for a new person. "
    "`mmskel train --folds N` tests on new people.",
}


def print_result(result: EvaluationResult) -> None:
    """Print the table of the task of ``result``, and what its metrics do not cover."""
    coverage = result.coverage
    _TABLE_PRINTERS[result.task.name](_build_rows(result), result)
    if result.seed_results and coverage.folds:
        print(f"The metrics of each seed are means of {len(coverage.folds)} folds.")
    if not coverage.has_disjoint_subjects:
        print(_SUBJECT_CAVEATS[coverage.has_disjoint_subjects])
    if coverage.untested_classes:
        print(
            "The metrics do not cover these classes, which the tested split lacks: "
            f"{format_name_list(coverage.untested_classes)}."
        )
    if coverage.missing_runs:
        print(f"The result is incomplete. There is no finished run for {format_name_list(coverage.missing_runs)}.")


def _build_rows(result: EvaluationResult) -> _Rows:
    """Return a row for each member, then for their fusion: of each seed or else fold, its mean and deviation."""
    seeds, fused = [f"seed {seed}" for seed in result.seed_results], result.fused
    names, key = (seeds, "seeds") if seeds else (result.coverage.folds, "folds")
    rows = list(result.members.items())
    rows += [(f"fused, {name}", metrics) for name, metrics in zip(names, fused.get(key, ()), strict=True)]
    rows.append((f"fused, mean of {len(names)} {key}" if names else "fused", fused))
    return [*rows, ("standard deviation", fused["std"])] if len(names) > 1 else rows


def _print_clip_table(rows: _Rows, result: Result) -> None:
    overlap_count = len(result.overlap.clips)
    if result.metrics_without_overlap:
        name = f"fused, the {len(result.clips) - overlap_count} clips not also in training"
        rows = [*rows, (name, result.metrics_without_overlap)]
    title = f"{len(result.clips)} clips"
    width = max(len(title), *(len(escape_control_characters(name)) for name, _ in rows))
    print(f"{title:<{width}}  weight   top-1   top-5  mean class")
    for name, metrics in rows:
        weight = f"{result.weights[name]:.3f}" if name in result.weights else ""
        top1, top5, mean_class = (100 * metrics[key] for key in ("top1", "top5", "mean_class"))
        print(f"{escape_control_characters(name):<{width}}  {weight:>6}  {top1:6.2f}  {top5:6.2f}  {mean_class:10.2f}")
    if interval := result.fused.get("top1_interval"):
        print(f"The 95% confidence interval of the fused top-1 is {100 * interval[0]:.1f} to {100 * interval[1]:.1f}.")
    _print_empty_clips(result)
    if overlap_count:
        print(
            f"{overlap_count} of the clips equal a training clip, up to rounding and trimming. "
            "This data leakage inflates the metrics."
        )
    for name, value in result.custom_metrics.items():
        if not (result.seed_results and name in ("std", "seeds")):
            print(f"{escape_control_characters(name)}: {value}")


def _print_empty_clips(result: Result) -> None:
    """List the clips that have no prediction, and those among them whose persons the model's cleaning removed."""
    samples = build_clip_results(result.clips, result.scores)
    if clips := [sample.clip for sample in samples if sample.predicted == NO_CLASS]:
        names = format_name_list(clip.name for clip in clips)
        print(f"{len(clips)} of the clips contain no person and count as errors: {names}.")
    if removed_names := [clip.name for clip in clips if not clip.is_empty]:
        print(
            f"In {len(removed_names)} of those, cleaning removed every pose, since {describe_confidence_rules()}: "
            f"{format_name_list(removed_names)}."
        )


_TABLE_PRINTERS: dict[TaskName, Callable[[_Rows, Any], None]] = {
    TaskName.CLASSIFICATION: _print_clip_table,
    TaskName.DETECTION: print_event_table,
}
