"""In-memory reading of zip members. Nothing is extracted, so a member name never reaches the file system."""

import os
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import IO

from mmskel.errors import InputError
from mmskel.limits import MAX_ZIP_MEMBER_BYTES
from mmskel.utils.text import escape_control_characters


def list_members(path: Path) -> list[str]:
    """List the member names of the zip file at ``path``."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(
            f"{escape_control_characters(path)} is not a valid zip file ({escape_control_characters(error)}). "
            "Download it again."
        ) from None


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Open the member ``name`` if it is stored or deflated. Other methods decompress without a size bound."""
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("the compression method is not deflate. Extract the archive first.")
    return archive.open(name)


def read_member(path: Path, name: str) -> bytes:
    """Read the member ``name`` of the zip file at ``path``, up to ``MAX_ZIP_MEMBER_BYTES``."""
    try:
        with open_member(_open_archive(path, path.stat().st_mtime_ns, os.getpid()), name) as file:
            data = file.read(MAX_ZIP_MEMBER_BYTES + 1)
    except InputError:
        raise
    except Exception as error:  # Corrupt data can raise any exception type.
        raise InputError(
            f"decompression failed ({escape_control_characters(error)[:100]}). Download the archive again."
        ) from None
    if len(data) > MAX_ZIP_MEMBER_BYTES:
        raise InputError(f"the decompressed size is over the limit of {MAX_ZIP_MEMBER_BYTES:,} bytes.")
    return data


@lru_cache(maxsize=2)
def _open_archive(path: Path, mtime_ns: int, pid: int) -> zipfile.ZipFile:
    """Keep the archive open, since indexing it is slow. Each process has its own: forks share the file offset."""
    return zipfile.ZipFile(path)
