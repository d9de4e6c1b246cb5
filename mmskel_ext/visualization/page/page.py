"""The content that the report pages of all tasks share. Every list is capped, so the page's size is bounded."""

import base64
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.layouts import Layout
from mmskel.tasks import Task
from mmskel.utils.atomic_write import atomic_write
from mmskel.visualization.stick_figure import TRUNK_COLORS, build_stick_figure
from mmskel_ext.evaluation.sample_results import NO_CLASS, ConfusionMatrix, SampleResult, rank_misclassifications
from mmskel_ext.tasks.metrics.base import Coverage
from mmskel_ext.visualization.canvas import MAX_CLASS_ROWS
from mmskel_ext.visualization.confusion import MAX_ANNOTATED_CLASSES
from mmskel_ext.visualization.page.animations import encode_animation
from mmskel_ext.visualization.skeleton import estimate_dataset_view

_TEMPLATE_DIRECTORY = Path(__file__).parent
_MAX_CLASSES, _MAX_ERRORS, _MAX_LABEL_ERRORS, _MAX_ANIMATED_LABEL_ERRORS = 1000, 24, 200, 12


@dataclass
class ReportPage(ABC):
    """The content of a report. Each task has a subclass, and the template ``report.<task name>.html``.

    Args:
        sample_results: The result for each clip, action or event.
        confusion: Their counts.
        classes: The class names.
        layout: The joints and bones to draw.
        label_error_ranking: The sample results by increasing label probability; None without cross-validation.
        member_names: The names of the fused models.
        metrics: The metrics of their fusion.
        coverage: The tested folds and classes.
        table_name: The name of the CSV file that lists ``sample_results``.
    """

    task: ClassVar[type[Task]]
    no_label_name: ClassVar[str]

    sample_results: Sequence[SampleResult]
    confusion: ConfusionMatrix
    classes: Sequence[str]
    layout: Layout
    label_error_ranking: Sequence[SampleResult] | None
    member_names: Sequence[str]
    metrics: dict[str, Any]
    coverage: Coverage
    table_name: str

    def write(self, path: Path) -> None:
        """Render the page. Values are escaped, and a content security policy blocks requests and other scripts."""
        environment = Environment(
            loader=FileSystemLoader(_TEMPLATE_DIRECTORY),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        script = (_TEMPLATE_DIRECTORY / "report.js").read_text("utf-8")
        script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        template = environment.get_template(f"report.{self.task.name}.html")
        html = template.render(self._build_context(), script=script, script_digest=script_digest)
        with atomic_write(path) as file:
            file.write(html.encode("utf-8", "backslashreplace"))

    @abstractmethod
    def _get_inputs(self) -> Sequence[Clip]:
        """Return the tested clips or recordings."""

    def _get_matrix_labels(self) -> list[int]:
        return self.confusion.get_lowest_recall_labels(MAX_CLASS_ROWS)

    def _build_context(self) -> dict[str, Any]:
        """Return the template's variables as plain data, so that it depends on no other module's attribute names."""
        errors = rank_misclassifications(self.sample_results)
        label_errors = [sample for sample in self.label_error_ranking or () if not sample.is_correct][
            :_MAX_LABEL_ERRORS
        ]
        inputs, matrix_labels = self._get_inputs(), self._get_matrix_labels()
        view = estimate_dataset_view(inputs, self.layout)
        return {
            "input_noun": self.task.input_noun,
            "sample_noun": self.task.sample_noun,
            "input_count": len(inputs),
            "member_names": self.member_names,
            "metrics": self.metrics,
            "table_name": self.table_name,
            "fold_count": len(self.coverage.folds),
            "has_disjoint_subjects": self.coverage.has_disjoint_subjects,
            "untested_classes": self.coverage.untested_classes,
            "missing_runs": self.coverage.missing_runs,
            "class_names": dict(enumerate(self.classes)) | {NO_CLASS: self.no_label_name},
            "class_count": len(self.confusion.classes),
            "class_rows": self._build_class_rows(),
            "matrix_labels": matrix_labels,
            "pair_counts": self.confusion.pair_counts,
            "label_counts": self.confusion.label_counts,
            "is_matrix_annotated": len(matrix_labels) <= MAX_ANNOTATED_CLASSES,
            "error_count": len(errors),
            "error_cards": self._build_cards(errors[:_MAX_ERRORS], view),
            "is_cross_validated": self.label_error_ranking is not None,
            "label_error_cards": self._build_cards(label_errors[:_MAX_ANIMATED_LABEL_ERRORS], view),
            "label_error_rows": list(map(self._describe_sample, label_errors)),
            "stick_figures": [build_stick_figure(self.layout, person)._asdict() for person in range(len(TRUNK_COLORS))],
        }

    def _build_class_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "label": counts.label,
                "counts": [counts.support, counts.predicted, counts.correct],
                "precision": counts.precision,
                "recall": counts.recall,
                "most_confused_label": counts.most_confused_label,
            }
            for counts in self.confusion.classes[:_MAX_CLASSES]
        ]

    def _build_cards(self, samples: Sequence[SampleResult], view: NDArray) -> list[dict[str, Any]]:
        return [
            self._describe_sample(sample)
            | {"animation": encode_animation(sample.clip.slice_frames(sample.frame_slice), view)}
            for sample in samples
        ]

    def _describe_sample(self, sample: SampleResult) -> dict[str, Any]:
        return {
            "file_name": sample.clip.name,
            "frame_range": None,
            "label": sample.label,
            "label_score": sample.label_score,
            "prediction": sample.predicted,
            "score": sample.score,
        }
