"""The on-disk cache for downloaded weights, keypoints extracted from videos, traced graphs and GPU probe results."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs


def get_cache_path(name: str) -> Path:
    """Return the path at which the cache entry ``name`` exists or can be written.

    The cache is ``MMSKEL_CACHE`` or the user's cache directory. If that is read-only, new entries go to a temporary
    directory that is deleted when the process exits.
    """
    path = Path(os.environ.get("MMSKEL_CACHE") or platformdirs.user_cache_path("mmskel")) / name
    with suppress(OSError):
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        return path
    return _get_temporary_directory() / name


@cache
def _get_temporary_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="mmskel_")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)
