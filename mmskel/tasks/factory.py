"""Selecting the task of an annotation file, of a model and of an ensemble."""

from collections.abc import Sequence

from mmskel.data.annotations import Annotations
from mmskel.data.metadata import ModelMetadata
from mmskel.data.task_name import TaskName
from mmskel.errors import InputError
from mmskel.tasks.base import Task
from mmskel.tasks.classification.task import ClassificationTask
from mmskel.tasks.detection.task import DetectionTask

TASK_TYPES: dict[TaskName, type[Task]] = {task.name: task for task in (ClassificationTask, DetectionTask)}


def get_data_task(annotations: Annotations) -> type[Task]:
    """Return the task that the labels of an annotation file are for."""
    return TASK_TYPES[annotations.task_name]


def get_model_task(metadata: ModelMetadata) -> Task:
    """Return the task that a model was trained for."""
    return TASK_TYPES[metadata.task_name].from_metadata(metadata)


def fuse_tasks(tasks: Sequence[Task]) -> Task:
    """Return the task of an ensemble, or raise ``InputError`` if its members' ``tasks`` are incompatible."""
    if len({task.name for task in tasks}) > 1:
        raise InputError("Models of clips and models of recordings cannot be fused. Select models of one task.")
    return type(tasks[0]).fuse(tasks)


def validate_data_task(annotations: Annotations, task: Task | type[Task], model_name: object) -> None:
    """Raise ``InputError`` unless an annotation file is for a model's task.

    Args:
        annotations: The annotation file.
        task: The model's task.
        model_name: What the message calls the model, such as its path.
    """
    if (data_task := get_data_task(annotations)).name != task.name:
        raise InputError(
            f"{model_name} was trained on {task.input_noun}s, but {annotations.path} holds {data_task.input_noun}s. "
            f"Use a file from `{task.prepare_command}`, or train a model on this one."
        )


def require_data_task(annotations: Annotations, task: type[Task], hint: str) -> None:
    """Raise ``InputError``, ending in ``hint``, unless ``annotations`` are for ``task``. It is for dataset classes."""
    if (data_task := get_data_task(annotations)) is not task:
        raise InputError(f"{annotations.path} holds {data_task.input_noun}s, not {task.input_noun}s. {hint}")
