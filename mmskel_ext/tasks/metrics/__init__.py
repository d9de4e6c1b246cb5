"""The evaluation of each task: its predictions on a labeled split, its metrics and its result type."""

from mmskel.tasks import TaskName
from mmskel_ext.tasks.metrics.base import TaskMetrics
from mmskel_ext.tasks.metrics.classification import ClassificationMetrics, Result
from mmskel_ext.tasks.metrics.detection import DetectionMetrics, EventResult

TASK_METRICS: dict[TaskName, TaskMetrics] = {
    TaskName.CLASSIFICATION: ClassificationMetrics(),
    TaskName.DETECTION: DetectionMetrics(),
}

__all__ = ["TASK_METRICS", "EventResult", "Result", "TaskMetrics"]
