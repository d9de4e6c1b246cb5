"""Detection of truncation from a container's own framing. FFmpeg reads these formats up to any cut without an error."""

import mmap
import struct
from collections.abc import Callable
from pathlib import Path

_TAIL_BYTES = 1 << 17  # twice the largest Ogg page or MPEG packet

_TS_SYNC_BYTE = 0x47
# The packet size, and the distance from a packet's sync byte to its end: plain, with a timestamp, and with parity.
_TS_FRAMINGS = ((188, 188), (192, 188), (204, 204))
_MPEG_START_CODE, _MPEG_PACK_ID = b"\0\0\1", 0xBA
_OGG_HEADER_BYTES, _OGG_END_OF_STREAM = 27, 4
_FLV_TAG_TYPES = 8, 9, 18  # audio, video, script


def is_truncated(path: Path, format_name: str) -> bool:
    """Return whether the nonempty file ``path``, in FFmpeg's format ``format_name``, ends inside a unit of its data."""
    if (has_partial_unit := _DETECTORS.get(format_name.partition(",")[0])) is None:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return has_partial_unit(data)


def _has_partial_transport_packet(data: mmap.mmap) -> bool:
    """The last two packets have their sync bytes, unless the file ends with zero padding."""
    tail = data[-2 * 204 :].rjust(2 * 204, bytes([_TS_SYNC_BYTE]))
    is_aligned = any(tail[-offset] == tail[-offset - size] == _TS_SYNC_BYTE for size, offset in _TS_FRAMINGS)
    return not is_aligned and any(tail[-188:])


def _has_partial_program_packet(data: mmap.mmap) -> bool:
    """Follow the packet lengths from the last pack header."""
    tail = data[-_TAIL_BYTES:]
    if (offset := tail.rfind(_MPEG_START_CODE + bytes([_MPEG_PACK_ID]))) < 0:
        return False
    header = tail[offset : offset + 14].ljust(14, b"\0")
    is_mpeg2 = header[4] >> 6 == 1
    offset += 14 + (header[13] & 7) if is_mpeg2 else 12
    while tail.startswith(_MPEG_START_CODE, offset) and tail[offset + 3 : offset + 4] > bytes([_MPEG_PACK_ID]):
        offset += 6 + int.from_bytes(tail[offset + 4 : offset + 6])
    return offset > len(tail)


def _lacks_final_ogg_page(data: mmap.mmap) -> bool:
    """The last page is complete, and has the end-of-stream flag."""
    _, capture_pattern, rest = data[-_TAIL_BYTES:].rpartition(b"OggS")
    if not capture_pattern:
        return False
    page = capture_pattern + rest
    if len(page) < _OGG_HEADER_BYTES or not page[5] & _OGG_END_OF_STREAM:
        return True
    body_offset = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    return body_offset + sum(page[_OGG_HEADER_BYTES:body_offset]) > len(page)


def _has_partial_asf_data(data: mmap.mmap) -> bool:
    """The header object and the data object each start with a GUID and their size. A live stream understates it."""
    header_size = int.from_bytes(data[16:24], "little")
    return header_size + int.from_bytes(data[header_size + 16 : header_size + 24], "little") > len(data)


def _has_partial_mp4_box(data: mmap.mmap) -> bool:
    """Each top-level box of media data is complete, and each fragment header is followed by one."""
    offset, box_type = 0, b""
    while offset + 8 <= len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        if size == 1:
            size = int.from_bytes(data[offset + 8 : offset + 16])
        if size < 8:  # 0 extends to the end of the file
            return False
        offset += size
    return box_type == b"moof" or (box_type == b"mdat" and offset > len(data))


def _has_partial_flv_tag(data: mmap.mmap) -> bool:
    """Each tag is the size of the previous one, a header of 11 bytes with the type and size, and the body."""
    offset = int.from_bytes(data[5:9])
    while offset + 4 < len(data) and data[offset + 4] in _FLV_TAG_TYPES:
        offset += 4 + 11 + int.from_bytes(data[offset + 5 : offset + 8])
    return offset > len(data)


_DETECTORS: dict[str, Callable[[mmap.mmap], bool]] = {
    "mpegts": _has_partial_transport_packet,
    "mpeg": _has_partial_program_packet,
    "ogg": _lacks_final_ogg_page,
    "asf": _has_partial_asf_data,
    "flv": _has_partial_flv_tag,
    "mov": _has_partial_mp4_box,
}
