"""Checksum trailers, which tell an unmodified output of mmskel from any other file.

A trailer holds the CRC-32 of the output's kind and contents, in a construct that readers of the format ignore. It is
part of the file, so it needs no sidecar file or cache, and it survives copying and moving.
"""

import mmap
import os
import zlib
from pathlib import Path
from typing import BinaryIO

# Part of every trailer except JSON's. A file that contains it but has no valid trailer was modified.
CHECKSUM_TAG = "mmskel-crc32"
_CHUNK_BYTES = 1 << 20


def append_checksum(file: BinaryIO, kind_name: str, suffix: str) -> None:
    """Append the trailer for the format ``suffix`` to a complete ``file`` that is open for reading and writing."""
    checksum = _compute_checksum(file, file.seek(0, os.SEEK_END), kind_name)
    file.seek(0, os.SEEK_END)
    file.write(_encode_trailer(checksum, suffix))


def has_valid_checksum(path: Path, kind_name: str, suffix: str) -> bool:
    """Return whether ``path`` is unmodified since ``append_checksum`` was called with these arguments."""
    content_size = path.stat().st_size - len(_encode_trailer(0, suffix))
    if content_size < 0:
        return False
    with path.open("rb") as file:
        checksum = _compute_checksum(file, content_size, kind_name)
        return file.read() == _encode_trailer(checksum, suffix)


def remove_checksum(contents: bytes, suffix: str) -> bytes:
    """Return ``contents`` without the trailer that ``append_checksum`` added for the format ``suffix``."""
    return contents[: -len(_encode_trailer(0, suffix))]


def contains_bytes(path: Path, pattern: bytes) -> bool:
    """Search a non-empty file for ``pattern`` without loading it into memory."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(pattern) >= 0


def _compute_checksum(file: BinaryIO, byte_count: int, kind_name: str) -> int:
    file.seek(0)
    checksum = zlib.crc32(kind_name.encode())
    for offset in range(0, byte_count, _CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, byte_count - offset)), checksum)
    return checksum


def _encode_trailer(checksum: int, suffix: str) -> bytes:
    """Encode ``checksum`` for a file format. The length depends only on ``suffix``."""
    text = f"{CHECKSUM_TAG}:{checksum:08x}".encode()
    match suffix.lower():
        case ".json":  # JSON has no comments: one whitespace character for each bit
            return f"{checksum:032b}\n".replace("0", " ").replace("1", "\t").encode()
        case ".html" | ".svg":
            return b"<!-- %b -->\n" % text
        case ".md":  # a blank line ends the preceding block
            return b"\n<!-- %b -->\n" % text
        case ".pdf" | ".tex":
            return b"%% %b\n" % text
        case ".py":
            return b"# %b\n" % text
        case ".onnx":  # one more entry of ModelProto.metadata_props; its value is JSON, like the others
            return _encode_protobuf_field(
                14, _encode_protobuf_field(1, b"mmskel_checksum") + _encode_protobuf_field(2, b'"%b"' % text)
            )
        case ".mp4" | ".mov":
            return (8 + len(text)).to_bytes(4, "big") + b"free" + text
        case ".mkv" | ".webm":  # an EBML Void element
            return bytes([0xEC, 0x80 | len(text)]) + text
        case ".avi":  # RIFF pads a chunk to an even length
            return b"JUNK" + len(text).to_bytes(4, "little") + text + bytes(len(text) % 2)
        case _:  # readers of PNG, GIF, NPY and pickle stop at the end of the data
            return text


def _encode_protobuf_field(field_number: int, value: bytes) -> bytes:
    """Encode a length-delimited field with ``field_number`` below 16 and a ``value`` below 128 bytes."""
    return bytes([field_number << 3 | 2, len(value)]) + value
