"""Import the optional video dependencies and suppress their native stderr."""

import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from mmskel.errors import InputError
from mmskel.utils.versions import get_installed_version, parse_version

_MAX_MEDIAPIPE_VERSION = "0.10.33"
_TELEMETRY_OPT_IN = "MMSKEL_ALLOW_MEDIAPIPE_TELEMETRY"
_STDERR_FD = 2
_redirect_lock = threading.RLock()


def _validate_mediapipe_version() -> None:
    """Raise for a MediaPipe that sends usage metrics, unless the user has opted in. It has no opt-out."""
    version = get_installed_version("mediapipe") or "0"
    if parse_version(version) > parse_version(_MAX_MEDIAPIPE_VERSION) and os.environ.get(_TELEMETRY_OPT_IN) != "1":
        raise InputError(
            f"MediaPipe {version} sends usage metrics to Google. Run "
            f'`pip install "mediapipe<={_MAX_MEDIAPIPE_VERSION}"`, or set {_TELEMETRY_OPT_IN}=1 to accept that.'
        )


def import_video_dependency(module: str) -> Any:
    """Import ``module`` from the ``video`` extra, or raise ``InputError`` with installation instructions."""
    if module == "mediapipe" and module not in sys.modules:
        _validate_mediapipe_version()
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            'Videos need the extra `video`. In a clone of mmskel_ext, run `pip install ".[video]"`, '
            'or `pip install "./light[video]"` for the light install.'
        ) from None
    except ImportError as error:
        raise InputError(
            f"OpenCV cannot be loaded ({error}). On a headless server, run `pip uninstall -y opencv-python "
            "opencv-contrib-python && pip install --force-reinstall --no-deps opencv-python-headless`."
        ) from None


@contextmanager
def suppress_native_stderr() -> Iterator[TextIO]:
    """Redirect file descriptor 2 to the null device, and yield a file that writes to the original stderr."""
    with (
        _redirect_lock,
        open(os.devnull, "w") as null_file,
        open(os.dup(_STDERR_FD), "w", errors="replace") as original_stderr,
    ):
        os.dup2(null_file.fileno(), _STDERR_FD)
        try:
            yield original_stderr
        finally:
            os.dup2(original_stderr.fileno(), _STDERR_FD)
