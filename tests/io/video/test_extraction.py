import http.server
import shutil
import struct
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from mmskel import InputError
from mmskel.io.files import read_clip
from mmskel.io.options import ReadOptions
from mmskel.io.video import estimator, extraction, weights
from mmskel.layouts import get_layout

TRAJECTORY = [(10 + 2 * frame, 4) for frame in range(50)]


def read_video(path, layout="mediapipe_pose", pose_model="a.task", **options):
    return read_clip(path, ReadOptions(get_layout(layout), pose_model=pose_model and Path(pose_model), **options))


def get_corners(clip, person=0, joint=0):
    return clip.keypoint[person, :, joint, :2]


@pytest.mark.parametrize("layout", ["mediapipe_pose", "mediapipe_hand", "coco"])
def test_crossing_persons_keep_their_tracks_in_pixel_coordinates(write_video, landmarker, layout):
    reverse_trajectory = [None] * 5 + [(120 - 2 * frame, 52) for frame in range(45)]
    clip = read_video(write_video("two.mp4", TRAJECTORY, reverse_trajectory), layout)
    assert (len(clip.keypoint), clip.channels) == (2, get_layout(layout).channels)
    np.testing.assert_allclose(get_corners(clip), TRAJECTORY, atol=2)
    np.testing.assert_allclose(get_corners(clip, 1)[5:], reverse_trajectory[5:], atol=2)
    assert not clip.get_valid_mask()[1, :5].any()
    assert [clip.timebase.get_seconds(index) for index in (0, 10, 50)] == pytest.approx([0, 0.5, 2.5])
    if "z" in clip.channels:
        np.testing.assert_allclose(clip.keypoint[0, ..., 2], 16, rtol=1e-5)  # z has the unit of x


def test_hand_keeps_its_track_across_a_gap_and_duplicate_is_dropped(write_video, landmarker):
    hand, duplicate = [(10, 10)] * 4 + [None] * 3 + [(50, 30)] * 4, [None, (12, 12)] + [None] * 9
    assert read_video(write_video("hand.avi", hand, duplicate, size=(16, 20)), "mediapipe_hand").keypoint.shape == (
        1,
        11,
        21,
        3,
    )


@pytest.mark.parametrize(
    ("rotation", "width", "top_left", "bottom_right"),
    [
        ((1, 0, 0, 1), 320, (20, 4), (52, 44)),  # pixels twice as wide as high
        ((0, 1, -1, 0), 160, (52, 10), (92, 26)),  # a phone held upright
        ((-1, 0, 0, -1), 160, (134, 52), (150, 92)),
        ((0, 1, -1, 0), 320, (52, 20), (92, 52)),
        ((-1, 0, 0, 1), 160, (134, 4), (150, 44)),  # a mirrored front camera
        ((1, 0, 0, -1), 160, (10, 52), (26, 92)),
        ((0, 1, 1, 0), 160, (4, 10), (44, 26)),
        ((0, -1, -1, 0), 320, (52, 268), (92, 300)),
    ],
)
def test_display_matrix_and_pixel_aspect_ratio_are_applied(
    write_video, landmarker, rotation, width, top_left, bottom_right
):
    path = write_video("phone.mp4", TRAJECTORY[:3])
    data, (a, b, c, d) = bytearray(path.read_bytes()), (value << 16 for value in rotation)
    struct.pack_into(">9i2I", data, data.index(b"tkhd") + 44, a, b, 0, c, d, 0, 0, 0, 1 << 30, width << 16, 96 << 16)
    path.write_bytes(data)
    np.testing.assert_allclose(read_video(path).keypoint[0, 0, [0, -1], :2], [top_left, bottom_right], atol=2.5)


def test_variable_frame_rate_keeps_timestamps(write_video, landmarker):
    import cv2

    path = write_video("varying.mp4", TRAJECTORY[:4])
    data = bytearray(path.read_bytes())
    table_offset = data.index(b"stts")
    (step,) = struct.unpack_from(">I", data, table_offset + 16)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts"):  # each grows by one entry of the table
        struct.pack_into(">I", data, (offset := data.index(box) - 4), struct.unpack_from(">I", data, offset)[0] + 8)
    data[table_offset + 8 : table_offset + 20] = struct.pack(">5I", 2, 1, 5 * step, 3, step)
    path.write_bytes(data.replace(b"edts", b"free"))
    assert cv2.VideoCapture(path).get(cv2.CAP_PROP_FRAME_COUNT) == 4
    clip = read_video(path)
    assert clip.timebase.times[clip.get_valid_mask().any((0, 2))] == pytest.approx([0, 0.25, 0.3, 0.35])
    assert clip.timebase.frame_rate == pytest.approx(20)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".webm"])
def test_chunks_cover_every_frame_once(write_video, landmarker, monkeypatch, suffix):
    monkeypatch.setattr(extraction, "CHUNK_FRAMES", 7)
    clip = read_video(write_video(f"long{suffix}", TRAJECTORY))
    assert landmarker.call_count == 50
    np.testing.assert_allclose(clip.timebase.times, np.arange(50) / 20, atol=1e-3)
    np.testing.assert_allclose(get_corners(clip), TRAJECTORY, atol=1.5)


def test_cache_key_depends_on_content_weights_and_settings(write_video, landmarker, monkeypatch):
    def runs_extraction(*arguments, **options):
        landmarker.call_count = 0
        read_video(*arguments, **options)
        return landmarker.call_count > 0

    assert runs_extraction(write_video("a.mp4", TRAJECTORY[:5]))
    assert not runs_extraction(Path("a.mp4").rename("b.mp4"))
    assert not runs_extraction("b.mp4", "coco")
    assert runs_extraction("b.mp4", "mediapipe_hand")
    assert runs_extraction("b.mp4", pose_model="b.task")
    assert runs_extraction(write_video("b.mp4", TRAJECTORY[5:10]))
    for cache_file in Path("cache/joints").iterdir():
        cache_file.write_bytes(cache_file.read_bytes()[:200])
    assert runs_extraction("b.mp4")
    assert not runs_extraction("b.mp4")
    monkeypatch.setattr(extraction, "MAX_DETECTIONS", 2)
    assert runs_extraction("b.mp4")
    monkeypatch.setenv("MMSKEL_CACHE", "a.task/cannot be made")
    assert runs_extraction(write_video("c.mp4", TRAJECTORY[9:15]))
    assert not runs_extraction("c.mp4")


def test_interrupted_extraction_keeps_completed_chunks(write_video, landmarker, monkeypatch):
    monkeypatch.setattr(extraction, "CHUNK_FRAMES", 10)
    detect, options = landmarker.detect_for_video, ReadOptions(get_layout("coco"), pose_model=Path("a.task"))

    def interrupt_at_frame_25(self, *arguments):
        if landmarker.call_count == 25:
            raise KeyboardInterrupt
        return detect(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(landmarker, "detect_for_video", interrupt_at_frame_25)
        extraction.prefetch_landmarks([write_video("long.mp4", TRAJECTORY)], options, workers=1)
    landmarker.call_count = 0
    np.testing.assert_allclose(get_corners(read_video("long.mp4")), TRAJECTORY, atol=2)
    assert landmarker.call_count == 30


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
@pytest.mark.parametrize("kept_fraction", [0, 0.01, 0.6])
def test_truncated_video_is_rejected_before_extraction(write_video, landmarker, capfd, suffix, kept_fraction):
    path = write_video(f"partial{suffix}", TRAJECTORY)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"partial\{suffix}: .*truncated"):
        read_video(path)
    assert (landmarker.call_count, capfd.readouterr().err) == (0, "")


def test_video_with_many_undecodable_frames_is_rejected(write_video, landmarker):
    path = write_video("holes.mp4", TRAJECTORY)
    data = bytearray(path.read_bytes())
    start, _, end = np.linspace(data.index(b"mdat"), data.index(b"moov"), 5, dtype=int)[1:4]
    data[start:end] = bytes(int(end - start))
    path.write_bytes(data)
    with pytest.raises(InputError, match="frames cannot be decoded"):
        read_video(path)


def test_complete_matroska_may_declare_a_longer_duration(write_video, landmarker):
    path = write_video("sound.mkv", TRAJECTORY)
    declared, longer = (b"\x44\x89\x88" + struct.pack(">d", milliseconds) for milliseconds in (2500, 9000))
    assert declared in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(declared, longer))
    assert read_video(path).keypoint.shape[1] == 50


def test_invalid_input_error_names_the_cause(write_video, monkeypatch):
    path = write_video("a.mp4", TRAJECTORY[:5])
    for message, options in {
        "cannot estimate the joints of layout 'sbu'": dict(layout="sbu"),
        "5 frames is over the limit of 4": dict(max_frames=4),
        "task file, got a.mp4": dict(pose_model="a.mp4"),
        "cannot load these weights as a pose landmarker": {},  # Raised by the real MediaPipe.
        "cannot load these weights as a hand landmarker": dict(layout="mediapipe_hand"),
    }.items():
        with pytest.raises(InputError, match=message):
            read_video(path, **options)
    with pytest.raises(InputError, match="not UTF-8"):
        read_video(shutil.copy(path, "caf\udce9.mp4"))
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    with pytest.raises(InputError, match=r"pip install .*\[video\]"):
        read_video(path, pose_model="b.task")


@pytest.fixture
def server(monkeypatch):
    """A loopback HTTP server that sends its ``responses`` in order."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = http_server.responses.pop(0)
            http_server.requested_paths.append(self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.requested_paths = []
        threading.Thread(target=http_server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(weights, "BASE_URL", f"http://127.0.0.1:{http_server.server_port}")
        yield http_server
        http_server.shutdown()


def test_weights_are_downloaded_once_and_cached_only_if_valid(server):
    valid_weights, layout = Path("a.task").read_bytes(), get_layout("mediapipe_hand")
    server.responses = [(404, b""), (200, b"<html>Log in</html>"), (200, valid_weights[:-30]), (200, valid_weights)]
    for _ in range(3):
        with pytest.raises(InputError, match=r"Download http://127.* --pose-model"):
            estimator.Estimator(layout)
    assert [estimator.Estimator(layout).weights for _ in range(2)] == [valid_weights] * 2
    assert server.requested_paths == ["/hand_landmarker/hand_landmarker/float16/1/hand_landmarker.task"] * 4
