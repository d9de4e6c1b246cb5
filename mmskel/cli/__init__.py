"""Argument parsing and printing. ``main`` imports only the module that is named after the command."""

from mmskel.cli.main import main

__all__ = ["main"]
