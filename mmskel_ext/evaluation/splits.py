"""A test split, and the name of its cross-validation fold."""

from typing import NamedTuple, Self

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip

Fold = str | None  # None for a test without folds


class Split(NamedTuple):
    """The ``clips`` of the split ``name`` in ``annotations``, in file order. The name None selects the entire file."""

    annotations: Annotations
    name: str | None
    clips: list[Clip]

    @classmethod
    def from_annotations(cls, annotations: Annotations, name: str | None) -> Self:
        """Select the split ``name`` of ``annotations``."""
        return cls(annotations, name, [annotations.clips[index] for index in annotations.get_split_indices(name)])
