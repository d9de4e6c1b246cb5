"""Clip classification and event detection: output shapes and decoding, in numpy.

Code outside this package and ``mmskel_ext.tasks`` calls a ``Task`` method, or looks up ``task.name`` in a table,
rather than testing whether the data is clips or recordings.
"""

from mmskel.data.task_name import TaskName
from mmskel.tasks.base import Task
from mmskel.tasks.classification.task import ClassificationTask
from mmskel.tasks.detection.task import DetectionTask
from mmskel.tasks.factory import (
    TASK_TYPES,
    fuse_tasks,
    get_data_task,
    get_model_task,
    require_data_task,
    validate_data_task,
)

__all__ = [
    "TASK_TYPES",
    "ClassificationTask",
    "DetectionTask",
    "Task",
    "TaskName",
    "fuse_tasks",
    "get_data_task",
    "get_model_task",
    "require_data_task",
    "validate_data_task",
]
