"""The task identifier that annotation files and model metadata expose. ``mmskel.tasks`` maps it to behavior."""

from enum import StrEnum


class TaskName(StrEnum):
    """Classification assigns one label to a clip. Detection finds labeled intervals in a recording."""

    CLASSIFICATION = "classification"
    DETECTION = "detection"
