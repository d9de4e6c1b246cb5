import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from raw_files import BODY_ID, format_ntu_text, make_motion, write_text

from mmskel.errors import InputError
from mmskel.io.files import read_clip
from mmskel.io.formats import skeleton
from mmskel.io.formats.skeleton import parse_skeleton
from mmskel.layouts import get_layout

FRAME_COUNT = 30
TALL, SHORT = make_motion(FRAME_COUNT), (make_motion(FRAME_COUNT, 25, 1) * 0.8 + (1, 0, 0)).round(4)
TEXT = format_ntu_text([[(BODY_ID, pose)] for pose in TALL[:2]])


@pytest.fixture(autouse=True, params=["compiled", "python"], scope="module")
def select_line_scanner(request):
    """Every test runs with Numba and, as in the light install, without."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "python":
            patch.setitem(sys.modules, "mmskel.io.tables.line_scan", None)
        skeleton._get_line_scanner.cache_clear()
        assert (skeleton._get_line_scanner() is skeleton.scan_lines_python) == (request.param == "python")
        yield
    skeleton._get_line_scanner.cache_clear()


def parse_bodies(*bodies):
    """Each body is (id, poses, frame range). Their order in the file changes in every frame."""
    frames = [
        [(BODY_ID + body, poses[frame]) for body, poses, frame_range in bodies if frame in frame_range]
        for frame in range(FRAME_COUNT)
    ]
    return parse_skeleton(
        format_ntu_text([detections[:: (-1) ** frame] for frame, detections in enumerate(frames)]).encode(), FRAME_COUNT
    )


@pytest.mark.parametrize("text", [TEXT, TEXT.replace("\r", ""), "\ufeff" + TEXT.strip(), TEXT.replace("\n", " \n\n")])
def test_line_endings_and_padding(tmp_path, text):
    clip = read_clip(write_text(tmp_path / "a.skeleton", text), get_layout("nturgb+d"))
    np.testing.assert_array_equal(clip.keypoint, np.float32(TALL[None, :2]))


def test_actors_are_tracked_by_body_id_across_empty_frames():
    expected = np.stack([TALL, SHORT])
    expected[:, :3] = expected[0, 3:5] = 0
    np.testing.assert_array_equal(parse_bodies((0, SHORT, range(3, 30)), (1, TALL, range(5, 30))), expected)


@pytest.mark.parametrize(
    ("false_detection", "frame_range"),
    [
        (SHORT * 2, range(4)),
        (SHORT[[0] * FRAME_COUNT] * 2, range(30)),
        (SHORT * (1.5, 0.3, 1), range(30)),
        (SHORT * 0, range(30)),
    ],
    ids=["short", "static", "furniture", "zeros"],
)
def test_false_detections_are_dropped(false_detection, frame_range):
    np.testing.assert_array_equal(parse_bodies((0, false_detection, frame_range), (1, TALL, range(30))), TALL[None])


def test_two_bodies_with_most_motion_are_kept():
    bystander = 2 * TALL[:1] + 0.1 * (TALL - TALL[:1])
    actors = parse_bodies((0, bystander, range(30)), (1, TALL, range(30)), (2, SHORT, range(30)))
    np.testing.assert_array_equal(actors, [TALL, SHORT])


def test_new_id_continues_a_track_only_at_the_same_position():
    np.testing.assert_array_equal(parse_bodies((0, TALL, range(15)), (1, TALL, range(15, 30))), TALL[None])
    assert len(parse_bodies((0, TALL, range(15)), (1, SHORT, range(15, 30)))) == 2


def test_nan_invalidates_only_its_joint():
    corrupt, expected = TALL.copy(), TALL.copy()
    corrupt[3, 7, 1], expected[3, 7] = np.nan, 0
    np.testing.assert_array_equal(parse_bodies((0, corrupt, range(30)))[0], expected)


@given(st.floats(-999, 999), st.sampled_from(["{!r}", "{:.7g}", "{:.6E}", "{:.12f}", "{:+.3f}", "{:.0f}."]))
def test_parsed_numbers_equal_builtin_float(value, number_format):
    text = number_format.format(value)
    assert parse_skeleton(TEXT.replace(f"{TALL[0, 0, 0]:.7g}", text, 1).encode(), 2)[0, 0, 0, 0] == float(text)


def replace_line(line_number, *replacement):
    lines = TEXT.splitlines()
    return "\n".join([*lines[: line_number - 1], *replacement, *lines[line_number:]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected the frame count"),
        ("\n".join(TEXT.splitlines()[:40]), "line 40: .*truncated"),
        (TEXT[:-30], "line 57: expected a joint's 12 values"),
        (replace_line(1, "3"), "line 57: expected a body count.*truncated"),
        (replace_line(1, "1"), "line 30: expected the end of the file"),
        (replace_line(1, "99999"), "over the limit"),
        (replace_line(4, "20"), "line 4: expected the joint count 25"),
        (replace_line(9), "line 29: expected a joint's 12 values, but got '1'"),
        (replace_line(9, "0.1 0.2x 0.3" + " 0" * 9), "line 9: .*0.2x"),
    ],
    ids=range(9),
)
def test_corrupt_file_error_names_the_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_skeleton(text.encode(), FRAME_COUNT)
