"""Adapters that describe each backbone and head to ``SkeletonRecognizer``. See ``docs/tasks/extending.md``."""

from mmskel_ext.models.adapters import graph, heads, sc4d, tacnn  # noqa: F401
from mmskel_ext.models.adapters.base import BackboneAdapter, HeadAdapter

__all__ = ["BackboneAdapter", "HeadAdapter"]
