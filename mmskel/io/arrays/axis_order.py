"""The axis order of a stored keypoint array."""

from typing import NamedTuple


class AxisOrder(NamedTuple):
    """The axes of an array, as letters: M persons, T frames, V joints, C channels and N clips.

    Args:
        separate: The axes that are dimensions of the array, such as 'TMVC'.
        flattened: The axes that share one last dimension, outermost first. A (T, 51) array is ('T', 'VC').
    """

    separate: str
    flattened: str = ""

    @property
    def letters(self) -> str:
        """The order as a value of ``--axes``."""
        return self.separate + self.flattened

    def __str__(self) -> str:
        return self.separate + (f"({' x '.join(self.flattened)})" if self.flattened else "")
