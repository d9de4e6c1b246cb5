"""Loading of MediaPipe's weights, from the user's file or from a cached download of Google's."""

import io
import logging
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from mmskel.errors import InputError
from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.cache import get_cache_path
from mmskel.utils.text import escape_control_characters

BASE_URL = "https://storage.googleapis.com/mediapipe-models"
_MAX_BYTES, _TIMEOUT_SECONDS = 200_000_000, 30


def load_weights(pose_model: Path | None, url_path: str) -> bytes:
    """Read a ``.task`` file.

    Args:
        pose_model: The user's file, or None for Google's weights.
        url_path: The path of Google's weights below ``BASE_URL``.
    """
    if pose_model is not None:
        if (
            not pose_model.is_file()
            or pose_model.stat().st_size > _MAX_BYTES
            or not _is_valid_bundle(weights := pose_model.read_bytes())
        ):
            raise InputError(
                f"--pose-model must be a complete MediaPipe .task file, got {escape_control_characters(pose_model)}."
            )
        return weights
    path = get_cache_path(f"weights/{Path(url_path).name}")
    if path.is_file() and _is_valid_bundle(weights := path.read_bytes()):
        return weights
    weights = _download_weights(f"{BASE_URL}/{url_path}")
    with suppress(InputError, OSError), atomic_write(path) as file:  # Another process may be writing it.
        file.write(weights)
    return weights


def _download_weights(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen  # Slow to import.

    logging.getLogger("mmskel").warning("Downloading MediaPipe's weights from %s", url)
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            weights = response.read(_MAX_BYTES)
        if not _is_valid_bundle(weights):
            raise OSError("the response is not a complete .task file")
    except (OSError, HTTPException) as error:
        raise InputError(
            f"Cannot download MediaPipe's weights ({escape_control_characters(error)}). "
            f"Download {url} and pass it as --pose-model FILE."
        ) from None
    return weights


def _is_valid_bundle(contents: bytes) -> bool:
    """A .task file is a zip archive of models, so its checksums detect truncation and corruption."""
    try:
        return zipfile.ZipFile(io.BytesIO(contents)).testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        return False
