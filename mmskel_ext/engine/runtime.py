"""The state of one invocation of a run. Unlike the config, it is neither stored nor hashed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

FileVersion = tuple[str, int]  # a path and its modification time in nanoseconds

# The config keys through which MMAction2's tools and ``configure`` pass this state.
RUNTIME_KEYS = ("device", "launcher", "resume", "replaces")


@dataclass(frozen=True)
class RuntimeState:
    """Where a run executes, and which stored files it continues or replaces.

    Attributes:
        device_name: The value of ``--device``.
        launcher: MMEngine's launcher.
        resume_path: The checkpoint to resume from.
        replaced_files: The files of stored runs that are deleted before the first checkpoint is saved, unless they
            have changed. With None, a run directory that contains another run is an error.
        can_retry: Whether the caller trains again if the network does not learn.
    """

    device_name: str | None = None
    launcher: str = "none"
    resume_path: Path | None = None
    replaced_files: Sequence[FileVersion] | None = None
    can_retry: bool = False
