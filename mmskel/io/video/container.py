"""The container metadata that OpenCV does not expose, read with PyAV: start time, display matrix and completeness."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.errors import InputError
from mmskel.io.video.dependencies import import_video_dependency
from mmskel.io.video.truncation import is_truncated

REPAIR_HINT = "Copy the file again, or re-encode it as H.264 in an .mp4 file."
UNPLAYABLE_MESSAGE = f"not a playable video. The file may be truncated or corrupt. {REPAIR_HINT}"
MAX_LOST_FRACTION = 0.1

_STREAMING_FORMATS = ("mpeg", "mpegts", "flv")  # Their clock starts at an arbitrary value.
_ZERO_BLOCK_BYTES = 512
_MAX_PADDING_BYTES = {"asf": 8192}  # Its packets have a fixed size, and are filled with zeros.


class Mirror(NamedTuple):
    """A display matrix with a reflection, as operations on the stored image in this order."""

    transpose: bool
    flip_horizontally: bool
    flip_vertically: bool

    def apply_to_image(self, image: NDArray) -> NDArray:
        """Return the stored ``image`` (height, width, 3) as it is displayed."""
        image = image.swapaxes(0, 1) if self.transpose else image
        return np.ascontiguousarray(image[:: -1 if self.flip_vertically else 1, :: -1 if self.flip_horizontally else 1])


class ContainerInfo(NamedTuple):
    """The result of ``read_container``.

    Args:
        display_times: (T,) ascending seconds since the first frame, without the frames that a trimmed file hides.
        start_seconds: The time of the first frame on the file's timeline, which the audio may start earlier.
        mirror: The display transform, if it includes a reflection.
    """

    display_times: NDArray
    start_seconds: float = 0.0
    mirror: Mirror | None = None


def read_container(path: Path) -> ContainerInfo:
    """Demultiplex the video at ``path``, and reject it if a part is missing. Only the first frame is decoded."""
    av = import_video_dependency("av")
    try:
        with av.open(path) as container:
            if not container.streams.video:
                raise InputError(UNPLAYABLE_MESSAGE)
            return _read_packets(container, path)
    except av.FFmpegError:
        raise InputError(UNPLAYABLE_MESSAGE) from None


def _read_packets(container: Any, path: Path) -> ContainerInfo:
    av, video = import_video_dependency("av"), container.streams.video[0]
    times, byte_ranges, end_seconds, first_frame = [], [], 0.0, None
    with suppress(av.InvalidDataError, av.EOFError):  # The validation below reports how much is missing.
        for packet in container.demux():
            if packet.pos is not None:
                byte_ranges.append((packet.pos, packet.pos + packet.size))
            is_video = packet.stream is video
            if is_video and first_frame is None:
                with suppress(av.FFmpegError):
                    first_frame = next(iter(packet.decode()), None)
            if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
                time_base = float(packet.time_base)
                end_seconds = max(end_seconds, (timestamp + (packet.duration or 0)) * time_base)
                if is_video and not packet.is_discard:
                    times.append(timestamp * time_base)
    if not times or first_frame is None:
        raise InputError(UNPLAYABLE_MESSAGE)
    if not video.frames:  # Without a frame index, the demultiplexer skips destroyed data silently.
        max_padding = _MAX_PADDING_BYTES.get(container.format.name, _ZERO_BLOCK_BYTES)
        _validate_unread_bytes(path, np.array(sorted(byte_ranges)).reshape(-1, 2), max_padding)
    start_seconds = float((video.start_time or 0) * video.time_base)
    if not _is_complete_matroska(path, max(byte_ranges, default=(0, 0))[1]):
        _validate_duration(container, end_seconds, start_seconds)
    if is_truncated(path, container.format.name):
        raise InputError(f"truncated video: the data breaks off after {max(times) - min(times):.1f} s. {REPAIR_HINT}")
    origin = (container.start_time or 0) / av.time_base if container.format.name in _STREAMING_FORMATS else 0
    return ContainerInfo(np.sort(times) - min(times), max(start_seconds - origin, 0), _read_mirror(first_frame))


def _is_complete_matroska(path: Path, read_byte_count: int) -> bool:
    """Return whether the file has its declared size and was read to its end. Its duration may then be wrong."""
    with path.open("rb") as file:
        segment = re.search(b"\x18\x53\x80\x67\x01(.{7})", file.read(128), re.DOTALL)
    file_size = path.stat().st_size
    has_declared_size = segment is not None and segment.end() + int.from_bytes(segment[1]) <= file_size
    return has_declared_size and read_byte_count >= (1 - MAX_LOST_FRACTION) * file_size


def _validate_duration(container: Any, end_seconds: float, start_seconds: float) -> None:
    """Compare the end of the longest stream with the declared duration."""
    video = container.streams.video[0]
    duration = (container.duration or 0) / import_video_dependency("av").time_base
    if container.format.name == "avi":  # FFmpeg scales the duration of a truncated file to its size.
        duration = max(duration, float(video.frames * video.time_base))
    elif container.format.name == "asf":  # FFmpeg adds the start time to the declared duration.
        duration -= start_seconds
    if duration - end_seconds > max(min(1, duration / 5), 2 / float(video.guessed_rate or 1)):
        raise InputError(
            f"truncated or corrupt video: the data ends at {end_seconds:.1f} s of {duration:.1f} s. {REPAIR_HINT}"
        )


def _validate_unread_bytes(path: Path, byte_ranges: NDArray, max_padding: int) -> None:
    """Reject a large zeroed range, over ``max_padding`` bytes, outside the sorted packets ``byte_ranges`` (N, 2)."""
    file_size = path.stat().st_size
    starts, ends = byte_ranges[:, 1], np.append(byte_ranges[1:, 0], file_size)[: len(byte_ranges)]
    is_large = ends - starts > max(MAX_LOST_FRACTION * file_size, max_padding)
    with path.open("rb") as file:
        for start, end in zip(starts[is_large].tolist(), ends[is_large].tolist(), strict=True):
            file.seek((start + end - _ZERO_BLOCK_BYTES) // 2)
            if not any(file.read(_ZERO_BLOCK_BYTES)):
                raise InputError(f"corrupt video: {(end - start) / file_size:.0%} of the file is zeros. {REPAIR_HINT}")


def _read_mirror(frame: Any) -> Mirror | None:
    """The display matrix maps a stored pixel (x, y) to (a x + c y, b x + d y)."""
    if (side_data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    (a, b), (c, d) = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].tolist()
    if a * d >= b * c:
        return None
    return Mirror(False, a < 0, d < 0) if abs(a) >= abs(b) else Mirror(True, c < 0, b < 0)
