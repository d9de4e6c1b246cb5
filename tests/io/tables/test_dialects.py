import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from raw_files import format_long_csv, format_wide_csv, make_motion, make_pixel_keypoints, write_text

from mmskel.errors import InputError
from mmskel.io.files import read_clip
from mmskel.layouts import get_layout

JOINTS = ["head", "left_hand", "right_hand"]
LAYOUT = get_layout({"joints": JOINTS, "bones": [], "channels": "xyz"})
CLIP = make_motion(4, 3)
WIDE, LONG = format_wide_csv(CLIP, JOINTS), format_long_csv(CLIP, JOINTS)


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(text, channels="xyz", **options):
        return read_clip(write_text(tmp_path / "clip.csv", text), replace(LAYOUT, channels=channels), **options)

    return read_csv


def format_headerless_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows.tolist())


def map_lines(text, transform):
    return "".join(transform(line) + "\n" for line in text.splitlines())


DIALECTS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: "Session 4\n\n" + text,
    "padded title": lambda text: "".join(f"{top}{',' * text.splitlines()[0].count(',')}\n" for top in ("A", "")) + text,
    "upper case": str.upper,
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
}


@pytest.mark.parametrize(
    "text",
    [WIDE, LONG, format_headerless_csv(CLIP.reshape(4, 9)), format_headerless_csv(CLIP.reshape(12, 3))],
    ids=range(4),
)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_clip(read_csv, text, dialect):
    np.testing.assert_array_equal(read_csv(DIALECTS[dialect](text)).keypoint[0], np.float32(CLIP))


@pytest.mark.parametrize(
    "text",
    [
        map_lines(WIDE, lambda line: ",".join(line.split(",")[::-1])),
        map_lines(WIDE, lambda line: "note," + line),
        format_wide_csv(CLIP, ["Head", "LeftHand", "Right Hand"], ["X (m)", "Y (m)", "Z (m)"]),
        format_wide_csv(CLIP, ["joint1", "joint2", "joint3"]),
        "x0,y0,z0,x1,y1,z1,x2,y2,z2\n" + format_headerless_csv(CLIP.reshape(4, 9)),
        "0,1,2,3,4,5,6,7,8\n" + format_headerless_csv(CLIP.reshape(4, 9)),
        "x,y,z\n" + format_headerless_csv(CLIP.reshape(12, 3)),
        format_long_csv(CLIP, [0, 1, 2]),
        "\n".join([LONG.splitlines()[0], *LONG.splitlines()[:0:-1]]),
        re.sub(r"(?m)^\d", lambda frame: str(100 + 5 * int(frame[0])), WIDE),
    ],
    ids=range(10),
)
def test_naming_and_order_variants_give_the_same_clip(read_csv, text):
    np.testing.assert_array_equal(read_csv(text).keypoint[0], np.float32(CLIP))


def test_persons_gaps_and_missing_joints(read_csv):
    clip = read_csv("frame,person,joint,x,y\n7,ann,head,1,2\n7,bo,head,3,4\n8,bo,head,,NA\n10,bo,left_hand,5,6\n", "xy")
    assert np.argwhere(clip.get_valid_mask()).tolist() == [[0, 0, 0], [1, 0, 0], [1, 3, 1]]
    assert clip.keypoint[clip.get_valid_mask()].tolist() == [[1, 2], [3, 4], [5, 6]]


def test_confidence_column_fits_2d_layouts_only(read_csv):
    values = make_pixel_keypoints(4, 3) / (1000, 1000, 1)
    text = format_wide_csv(values, JOINTS, ["x", "y", "visibility"])
    np.testing.assert_array_equal(read_csv(text, "xy").score[0], np.float32(values[..., 2]))
    with pytest.raises(InputError, match=r"expected 3D .* found 2D"):
        read_csv(text)
    with pytest.raises(InputError, match=r"expected 2D .* found 3D"):
        read_csv(format_wide_csv(values, JOINTS), "xyc")


def test_blank_headerless_row_is_an_empty_frame(read_csv):
    assert read_csv("," * 8 + "\n" + format_headerless_csv(CLIP.reshape(4, 9))).get_valid_mask().any(
        (0, 2)
    ).tolist() == [
        0,
        1,
        1,
        1,
        1,
    ]


def test_table_without_rows_gives_zero_frames(read_csv):
    assert read_csv(WIDE.splitlines()[0]).keypoint.shape == (1, 0, 3, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE[:-30], "line 5: expected 10 cells"),
        (WIDE.replace(str(CLIP[1, 1, 1]), "oops"), "line 3: .*'oops'"),
        (WIDE + WIDE.splitlines()[1], "lines 2 and 6 .* person"),
        (WIDE + "Total" + ",1" * 9, "line 6: expected a frame number"),
        (WIDE.replace("head", "nose"), "no joints named 'nose'"),
        (WIDE.replace("head_z", "depth"), "only head_x, head_y"),
        (WIDE.replace("head_z", "X head"), "are duplicates"),
        (format_wide_csv(CLIP[:, :2], JOINTS[:2]), "3 joints .* found 2"),
        (format_long_csv(make_motion(4, 4), range(4)), "joints 0 to 3"),
        (format_headerless_csv(CLIP.reshape(12, 3)[:-1]), "11 rows"),
        (format_headerless_csv(np.ones((2, 10))), "no header and 10 columns"),
        ("a,b,c\n" + format_headerless_csv(CLIP.reshape(12, 3)), "line 1 is neither"),
        ("x;y;z\n" + "1.234;987;2.500\n" * 3, "line 2: '1.234' .* thousands"),
        ("x;y;z\n" + "1.234,5;987.5;2\n" * 3, "mixes points and commas"),
        (" \n", "the file is empty"),
        (
            "frame,joint,x,y,z\n" + "".join(f"{n**3},head,1,1,1\n{n**3 + 1},head,1,1,1\n" for n in range(2, 40)),
            "frames is over the limit",
        ),
    ],
    ids=range(16),
)
def test_error_names_the_cause(read_csv, text, message):
    with pytest.raises(InputError, match=rf"clip\.csv: .*{message}"):
        read_csv(text)


def test_other_encodings_are_rejected(tmp_path):
    (tmp_path / "clip.csv").write_text(WIDE, "utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_clip(tmp_path / "clip.csv", LAYOUT)


@given(
    arrays(np.float32, st.tuples(st.integers(1, 4), st.just(3), st.just(3))),
    st.sampled_from([format_wide_csv, format_long_csv]),
    st.sampled_from(sorted(DIALECTS)),
)
def test_any_values_round_trip(read_csv, values, write, dialect):
    np.testing.assert_array_equal(read_csv(DIALECTS[dialect](write(values, JOINTS))).keypoint[0], values)


@given(st.sampled_from([WIDE, LONG]), st.integers(0, 300), st.integers(0, 40), st.text(',;."\n -0x', max_size=4))
def test_any_edit_gives_a_valid_clip_or_an_input_error(read_csv, text, start, length, replacement):
    np.testing.assert_array_equal(read_csv(text).keypoint[0], np.float32(CLIP))
    try:
        clip = read_csv(text[:start] + replacement + text[start + length :])
    except InputError as error:
        assert "clip.csv: " in str(error)
        return
    assert clip.keypoint.shape[2:] == (3, 3) and clip.keypoint.dtype == np.float32 and clip.score is None


@given(
    st.sampled_from([WIDE, LONG]),
    st.sampled_from(list(np.ndindex(CLIP.shape))),
    st.sampled_from(["-0.5", " 7.25 ", '"12.5"', "+3", "1e-2", "0"]),
)
def test_edited_cell_changes_only_its_coordinate(read_csv, text, index, replacement):
    frame, joint, channel = index
    rows = [line.split(",") for line in text.splitlines()]
    row, column = (1 + frame, 1 + 3 * joint + channel) if text == WIDE else (1 + 3 * frame + joint, 2 + channel)
    rows[row][column] = replacement
    expected = np.float32(CLIP)
    expected[index] = float(replacement.strip('"'))
    np.testing.assert_array_equal(read_csv("\n".join(map(",".join, rows))).keypoint[0], expected)
