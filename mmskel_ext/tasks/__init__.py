"""Clip classification and event detection in PyTorch: targets, loss, activation and metrics."""

from mmskel.tasks import TaskName
from mmskel_ext.tasks.base import Objective
from mmskel_ext.tasks.classification import ClassificationObjective
from mmskel_ext.tasks.detection import DetectionObjective

OBJECTIVES: dict[TaskName, Objective] = {
    TaskName.CLASSIFICATION: ClassificationObjective(),
    TaskName.DETECTION: DetectionObjective(),
}


def get_dataset_objective(dataset_type: object) -> Objective:
    """Return the objective that trains on a dataset config's ``type``. MMAction2's datasets are for classification."""
    objectives = (objective for objective in OBJECTIVES.values() if objective.dataset_type == dataset_type)
    return next(objectives, OBJECTIVES[TaskName.CLASSIFICATION])


__all__ = ["OBJECTIVES", "Objective", "get_dataset_objective"]
