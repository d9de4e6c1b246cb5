"""The files that ``test`` writes to its report directory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mmskel.data.annotations import Annotations
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.tasks import TaskName, get_data_task
from mmskel_ext.datasets.layout_option import resolve_layout
from mmskel_ext.evaluation.sample_results import (
    ConfusionMatrix,
    SampleResult,
    build_clip_results,
    build_event_results,
    rank_label_errors,
)
from mmskel_ext.tasks.metrics import EventResult, Result
from mmskel_ext.tasks.metrics.base import EvaluationResult
from mmskel_ext.visualization.confusion import draw_accuracy, draw_confusion
from mmskel_ext.visualization.events import write_event_report
from mmskel_ext.visualization.page import ClassificationPage, DetectionPage, ReportPage
from mmskel_ext.visualization.report_directory import (
    CLASSIFICATION_FILES,
    DETECTION_FILES,
    PAGE_NAME,
    stage_report,
    validate_report_files,
)
from mmskel_ext.visualization.tables import (
    build_frame_columns,
    build_uncertainty_columns,
    write_class_table,
    write_sample_table,
)


class _SampleTable(NamedTuple):
    """A task's per-sample results: the CSV file's name, rows and extra columns, and the constructor of its page."""

    file_name: str
    samples: list[SampleResult]
    confusion: ConfusionMatrix
    columns: dict[str, Sequence[object]]
    create_page: Callable[..., ReportPage]


class _ReportFormat(NamedTuple):
    """The names of all report files of a task, and the function that writes those specific to it."""

    file_names: Sequence[str]
    write_task_files: Callable[[Any, Path], _SampleTable]


def validate_report(
    directory: Path, annotations: Annotations, inputs: Sequence[str | Path | None] = (), overwrite: bool = False
) -> list[Path]:
    """Raise ``InputError`` unless the report on ``annotations`` may be written to ``directory``; return its paths."""
    file_names = _FORMATS[get_data_task(annotations).name].file_names
    validate_report_files(directory, file_names, inputs, overwrite)
    return [directory / name for name in file_names]


def write_report(result: EvaluationResult, directory: Path, overwrite: bool = False) -> Path:
    """Write the page, tables and figures of ``result`` to ``directory``, and return the page's path.

    With several seeds it is the report of the lowest one, and the members' names say so.
    """
    if result.seed_results:
        seed, result = next(iter(result.seed_results.items()))
        result = replace(result, members={f"{name} (seed {seed})": metrics for name, metrics in result.members.items()})
    with stage_report(directory, overwrite) as staging_directory:
        table = _FORMATS[result.task.name].write_task_files(result, staging_directory)
        _write_common_files(result, table, staging_directory)
    return directory / PAGE_NAME


def _write_classification_files(result: Result, directory: Path) -> _SampleTable:
    samples = build_clip_results(result.clips, result.scores)
    confusion = ConfusionMatrix(samples)
    write_class_table(confusion, result.classes, directory / "per_class.csv")
    draw_accuracy(confusion, result.classes, directory / "per_class.png")
    draw_confusion(confusion, result.classes, directory / "confusion.png")
    columns = build_uncertainty_columns(result.uncertainty_codes.tolist())
    return _SampleTable("clips.csv", samples, confusion, columns, ClassificationPage)


def _write_detection_files(result: EventResult, directory: Path) -> _SampleTable:
    samples = [sample for predictions in result.recordings for sample in build_event_results(predictions)]
    codes = {predictions.recording: predictions.uncertainty_codes for predictions in result.recordings}
    sample_codes = [codes[sample.clip].get(sample.event) if sample.event else None for sample in samples]
    write_event_report(result.recordings, result.fused, directory)
    columns = build_frame_columns(samples) | build_uncertainty_columns(sample_codes)
    recordings = [predictions.recording for predictions in result.recordings]
    return _SampleTable(
        "events.csv", samples, ConfusionMatrix(samples), columns, partial(DetectionPage, recordings=recordings)
    )


_FORMATS = {
    TaskName.CLASSIFICATION: _ReportFormat(CLASSIFICATION_FILES, _write_classification_files),
    TaskName.DETECTION: _ReportFormat(DETECTION_FILES, _write_detection_files),
}


def _write_common_files(result: EvaluationResult, table: _SampleTable, directory: Path) -> None:
    samples, columns = table.samples, dict(table.columns)
    ranking = rank_label_errors(samples) if result.coverage.folds else None
    if ranking is not None:
        ranks = {index: rank for rank, index in enumerate(ranking, 1)}
        columns["suspect_rank"] = [ranks.get(index) for index in range(len(samples))]
    write_sample_table(samples, result.classes, columns, directory / table.file_name)
    page = table.create_page(
        sample_results=samples,
        confusion=table.confusion,
        classes=result.classes,
        layout=result.layout or _infer_layout(samples[0].clip.keypoint.shape[2]),
        label_error_ranking=None if ranking is None else [samples[index] for index in ranking],
        member_names=list(result.members),
        metrics=result.fused,
        coverage=result.coverage,
        table_name=table.file_name,
    )
    page.write(directory / PAGE_NAME)


def _infer_layout(joint_count: int) -> Layout:
    """MMAction2's files store no layout. If ``joint_count`` does not identify one, joints are drawn without bones."""
    try:
        return resolve_layout("The report", None, joint_count)
    except InputError:
        return Layout("unknown", tuple(map(str, range(joint_count))), ())
