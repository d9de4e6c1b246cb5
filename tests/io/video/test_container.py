"""Videos with audio, a start time, a pause or destroyed data. PyAV writes them."""

import struct
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from mmskel import InputError
from mmskel.inference.frame_sources import _play_video
from mmskel.io.files import read_clip
from mmskel.io.options import ReadOptions
from mmskel.io.video import extraction
from mmskel.io.video.container import read_container
from mmskel.io.video.estimator import get_estimator
from mmskel.io.video.frames import open_video
from mmskel.layouts import get_layout

OPTIONS = ReadOptions(get_layout("coco"), pose_model=Path("a.task"))
FPS, SAMPLE_RATE = 25, 44_100
FORMATS = {
    ".mp4": ("mp4", "mpeg4", "aac"),
    ".mkv": ("matroska", "mpeg4", "aac"),
    ".avi": ("avi", "mpeg4", "mp2"),
    ".mts": ("mpegts", "mpeg2video", "mp2"),
    ".flv": ("flv", "flv", "aac"),
    ".wmv": ("asf", "wmv2", "mp2"),
    ".m2ts.mts": ("mpegts", "mpeg2video", "mp2"),
    ".mpg": ("mpeg", "mpeg1video", "mp2"),
    ".vob.mpg": ("vob", "mpeg2video", "mp2"),
    ".ogv": ("ogg", "libvpx", "flac"),
    ".fragmented.mp4": ("mp4", "mpeg4", "aac"),
}
MUXER_OPTIONS = {
    ".mp4": {"movflags": "faststart"},
    ".m2ts.mts": {"mpegts_m2ts_mode": "1"},
    ".ogv": {"page_duration": "100000"},
    ".fragmented.mp4": {"movflags": "frag_keyframe+empty_moov"},
}


def encode_video(suffix, frames=range(50), audio_seconds=0):
    """Write a red box that moves 2 pixels per frame. ``frames`` are the timestamps in frame periods."""
    import av

    path, (container_format, video_codec, audio_codec) = Path(f"video{suffix}"), FORMATS[suffix]
    with av.open(path, "w", container_format, MUXER_OPTIONS.get(suffix)) as container:
        video = container.add_stream(video_codec, FPS, width=160, height=96)
        if audio_seconds:
            audio = container.add_stream(audio_codec, SAMPLE_RATE, layout="mono")
            samples = av.AudioFrame.from_ndarray(np.ones((1, audio_seconds * SAMPLE_RATE), np.int16), "s16", "mono")
            samples.sample_rate, samples.pts = SAMPLE_RATE, 0
            container.mux(audio.encode(samples) + audio.encode())
        for index, timestamp in enumerate(frames):
            pixels = np.zeros((96, 160, 3), np.uint8)
            pixels[4:44, 2 * index : 2 * index + 16, 0] = 255
            pixels[80:, :32] = np.random.default_rng(index).integers(0, 100, (16, 32, 1))  # so that frames take space
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = timestamp, Fraction(1, FPS)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


@pytest.mark.parametrize("suffix", FORMATS)
def test_audio_may_outlast_the_frames(suffix):
    assert len(open_video(encode_video(suffix, audio_seconds=4)).container.display_times) == 50


@pytest.mark.parametrize("suffix", FORMATS)
def test_video_with_a_zeroed_second_half_is_rejected(landmarker, suffix):
    data = (path := encode_video(suffix)).read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(InputError, match=rf"video\{suffix}: .*corrupt"):
        read_clip(path, OPTIONS)


@pytest.mark.parametrize("suffix", FORMATS)
def test_truncated_video_is_rejected(suffix):
    data = (path := encode_video(suffix)).read_bytes()
    assert len(read_container(path).display_times) == 50
    for fraction in (0.45, 0.55, 0.65):
        path.write_bytes(data[: int(fraction * len(data)) | 1])  # an odd size is at no packet boundary
        with pytest.raises(InputError, match="truncated"):
            read_container(path)


def test_frames_that_an_edit_list_hides_are_not_lost(landmarker):
    data = bytearray((path := encode_video(".mp4")).read_bytes())
    (step,) = struct.unpack_from(">I", data, data.index(b"stts") + 16)
    struct.pack_into(">2I", data, data.index(b"elst") + 12, 1600, 10 * step)  # 1,600 ms from frame 10
    for box, offset in ((b"mvhd", 20), (b"tkhd", 24)):
        struct.pack_into(">I", data, data.index(box) + offset, 1600)
    path.write_bytes(data)
    clip = read_clip(path, OPTIONS)
    np.testing.assert_allclose(clip.keypoint[0, :, 0, 0], np.arange(20, 100, 2), atol=2)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mts"])
def test_seconds_count_from_the_start_of_the_audio(landmarker, suffix):
    timebase = read_clip(encode_video(suffix, range(25, 35), audio_seconds=2), OPTIONS).timebase
    assert (timebase.get_seconds(0), timebase.get_frame_number(0)) == (pytest.approx(1, abs=0.03), 0)


def test_a_pause_gives_the_same_frames_offline_and_live(landmarker):
    path = encode_video(".mkv", [*range(10), *range(60, 70)])
    clip, expected = read_clip(path, OPTIONS), [True] * 10 + [False] * 50 + [True] * 10
    assert (clip.get_valid_mask().any((0, 2)).tolist(), clip.timebase.frame_rate) == (expected, pytest.approx(FPS))
    assert list(map(bool, _play_video(open_video(path), get_estimator(OPTIONS), clip.timebase))) == expected


def test_landmarks_cached_without_mirroring_are_not_reused(landmarker, monkeypatch):
    data = bytearray((path := encode_video(".mp4", range(3))).read_bytes())
    struct.pack_into(">i", data, data.index(b"tkhd") + 44, -1 << 16)
    path.write_bytes(data)
    with monkeypatch.context() as patch:
        video = open_video(path)
        unmirrored = replace(video, container=video.container._replace(mirror=None))
        patch.setattr(extraction, "open_video", lambda path: unmirrored)
        read_clip(path, OPTIONS)
    np.testing.assert_allclose(read_clip(path, OPTIONS).keypoint[0, 0, 0], [144, 4], atol=2)
