"""The overwrite rule for a report directory.

A CSV file has no room for a checksum, so the page ends with a manifest: the digest of each table and figure.
"""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.checksums import contains_bytes, remove_checksum
from mmskel.utils.locks import lock_directory
from mmskel.utils.outputs import OutputKind, is_own_output, validate_output, write_output

PAGE_NAME = "report.html"
MAX_TIMELINE_FIGURES = 8
CLASSIFICATION_FILES = (PAGE_NAME, "clips.csv", "per_class.csv", "per_class.png", "confusion.png")
DETECTION_FILES = (
    PAGE_NAME,
    "events.csv",
    "per_class.csv",
    *(f"timeline_{rank}.png" for rank in range(1, MAX_TIMELINE_FIGURES + 1)),
)

# How the pages and tables of releases without a manifest begin.
_LEGACY_PAGE = re.compile(rb"\s*<!doctype html>.{,200}script-src 'sha256-.{,200}<title>Test report</title>", re.DOTALL)
_LEGACY_TABLE = re.compile(
    rb'\xef\xbb\xbf("file",("subject",)?"label","predicted","correct","score",|"class","(clips|actions)",)'
)


def _is_legacy_page(path: Path) -> bool:
    return bool(_LEGACY_PAGE.match(contents := path.read_bytes())) and b"<!-- mmskel-file " not in contents


_PAGE = OutputKind("report page", matches_without_checksum=_is_legacy_page)


def validate_report_files(
    directory: Path, file_names: Iterable[str], inputs: Sequence[str | Path | None] = (), overwrite: bool = False
) -> None:
    """Call ``validate_output`` for each of ``file_names`` in the report ``directory``."""
    for path in (directory / name for name in file_names):
        validate_output(path, _get_output_kind(path), inputs, overwrite)


@contextmanager
def stage_report(directory: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary directory whose files replace the report in ``directory`` when the block succeeds.

    Unmodified files of an earlier report are deleted. Any other file is replaced only with ``overwrite``.
    """
    with tempfile.TemporaryDirectory() as staging_directory:
        yield Path(staging_directory)
        contents = {path.name: _read_staged_file(path) for path in sorted(Path(staging_directory).iterdir())}
    with lock_directory(directory):
        validate_report_files(directory, contents, overwrite=overwrite)
        page = contents.pop(PAGE_NAME)
        # In this order, the page lists every file of the report wherever the process is interrupted.
        for path in (directory / name for name in {*CLASSIFICATION_FILES, *DETECTION_FILES} - {PAGE_NAME}):
            if is_own_output(path, _get_output_kind(path)):
                path.unlink()
        with write_output(directory / PAGE_NAME, _PAGE) as file:
            file.write(page + b"\n" + b"".join(_encode_manifest_entry(*item) for item in contents.items()))
        for name, content in contents.items():
            with atomic_write(directory / name) as file:
                file.write(content)


def _read_staged_file(path: Path) -> bytes:
    """A figure loses its own checksum, so that ``mmskel show`` does not mistake it for one of its outputs."""
    return remove_checksum(path.read_bytes(), path.suffix) if path.suffix == ".png" else path.read_bytes()


def _get_output_kind(path: Path) -> OutputKind:
    return _PAGE if path.name == PAGE_NAME else OutputKind("report file", None, _is_listed_in_page)


def _encode_manifest_entry(file_name: str, content: bytes) -> bytes:
    return f"<!-- mmskel-file {file_name} {hashlib.sha256(content).hexdigest()} -->\n".encode()


def _is_listed_in_page(path: Path) -> bool:
    page, content = path.with_name(PAGE_NAME), path.read_bytes()
    if not _is_legacy_page(page):
        return contains_bytes(page, _encode_manifest_entry(path.name, content))
    if path.suffix == ".png":
        return b"tEXtSoftware\0Matplotlib" in content[:100]
    # The page was written last, so a newer table has been edited.
    return bool(_LEGACY_TABLE.match(content)) and path.stat().st_mtime_ns <= page.stat().st_mtime_ns
