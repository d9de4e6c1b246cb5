"""Workarounds for MMAction2 1.2.0 and MMEngine, and validation of their options. None of their files is edited.

Importing this package installs the patches without which MMAction2 cannot be imported.
"""

from mmskel_ext.compat.bootstrap import MMACTION_DIRECTORY
from mmskel_ext.compat.patches import install_patches

install_patches()

# This module imports parts of MMAction2 that need those patches.
from mmskel_ext.compat.tools import install_tool_patches  # noqa: E402

install_tool_patches()

__all__ = ["MMACTION_DIRECTORY"]
