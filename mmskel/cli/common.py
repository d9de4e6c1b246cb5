"""Helpers that several commands share."""

import argparse
from typing import Any


def select_arguments(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the attributes ``names`` of ``args`` as keyword arguments."""
    return {name: getattr(args, name) for name in names}


def get_read_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the values of the options that ``add_read_options`` adds."""
    return select_arguments(args, "axes", "channels", "pose_model", "columns", "joint_order")
