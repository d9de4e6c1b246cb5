"""Skeleton layouts. Each built-in layout is a JSON file in the same format as a user's layout file."""

from mmskel.layouts.layout import Layout, get_layout, list_layout_names
from mmskel.layouts.schema import CHANNELS

__all__ = ["CHANNELS", "Layout", "get_layout", "list_layout_names"]
