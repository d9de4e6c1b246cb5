"""Motion capture text files, Azure Kinect's JSON, PYSKL's compressed records, and unsupported formats."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations
from mmskel.io.files import find_clips, read_clip, read_joint_names
from mmskel.layouts import get_layout

CASES = Path(__file__).parents[2] / "cases"
TRC = (CASES / "formats_not_read/mocap/walk/a.trc").read_text()
MOTIVE = (CASES / "exports_refused/motive/walk/a.csv").read_text()
MOUSE_JOINTS = ["nose", "left_ear", "right_ear", "spine", "tail_base"]
VICON = """Trajectories
100
,,box:lid,,,Ann:Hip,,,Ann:Neck,,,Bob:Hip,,,Bob:Neck,,
Frame,Sub Frame,X,Y,Z,X,Y,Z,X,Y,Z,X,Y,Z,X,Y,Z
,,mm,mm,mm,mm,mm,mm,mm,mm,mm,mm,mm,mm,mm,mm,mm
11,0,9,9,9,1,2,3,4,5,6,11,12,13,14,15,16
12,0,9,9,9,1,2,3,,,,11,12,13,14,15,17
"""


@pytest.fixture
def read_text(tmp_path):
    def read(text, suffix, joints):
        (path := tmp_path / f"a{suffix}").write_text(text)
        return read_clip(path, get_layout({"joints": joints, "bones": [], "channels": "xyz"}))

    return read


@pytest.mark.parametrize(
    "text",
    [
        TRC,
        "\ufeff" + TRC.replace("\n", "\t\r\n"),
        TRC.replace("\t", ";").replace(".", ","),
        TRC.replace("\t", "  "),
        TRC.replace("Z2\n\n", "Z2\n"),
    ],
    ids=["clean", "windows", "spreadsheet", "spaces", "no blank line"],
)
def test_trc_gives_markers_frame_numbers_and_rate(read_text, text):
    clip = read_text(text, ".trc", ["hip", "neck"])
    np.testing.assert_allclose(clip.keypoint[0], [[[0.1, 0.9, z], [0.1, 1.5, z]] for z in (0, 0.01, 0.02)], rtol=1e-6)
    assert (clip.timebase.first_frame, clip.timebase.frame_rate, clip.timebase.get_seconds(0)) == (1, 60, 0)


def test_trc_time_column_overrides_a_stale_rate(read_text):
    clip = read_text(TRC.replace("0.0167", "0.1").replace("0.0333", "0.2"), ".trc", ["hip", "neck"])
    assert clip.timebase.frame_rate == pytest.approx(10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRC[:-12], "line 9: expected 8 cells"),
        (TRC[:60], "no row with the axes"),
        (TRC.replace("Hip", ""), "names 1 markers, but has 6"),
        (TRC.replace("60\t60", "0\t60"), "DataRate must be a frame rate"),
        (TRC.replace("Hip", "Knee"), "lacks hip"),
    ],
)
def test_invalid_trc_is_rejected_with_its_cause(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text, ".trc", ["hip", "neck"])


def test_prepare_drafts_a_layout_for_trc(mmskel):
    arguments = ["prepare", "files", CASES / "formats_not_read/mocap", "-o", "a.pkl"]
    assert "(Neck, Hip)" in mmskel(*arguments, status=1)
    mmskel(*arguments, "--layout", "a.layout.json")
    assert pickle.loads(Path("a.pkl").read_bytes())["annotations"][0]["keypoint"].shape == (1, 3, 2, 3)


@pytest.mark.parametrize(("name", "frame_count", "start", "step"), [("motive", 30, 6, 7), ("motive_old", 12, 10, 4)])
def test_motive_gives_positions_without_rotations(read_text, name, frame_count, start, step):
    path = CASES / f"exports_refused/{name}/walk/a.csv"
    columns = [start + step * joint + axis for joint in range(5) for axis in range(3)]
    expected = np.loadtxt(path, delimiter=",", skiprows=7, usecols=columns).reshape(1, frame_count, 5, 3)
    clip = read_text(path.read_text(), ".csv", MOUSE_JOINTS)
    np.testing.assert_allclose(clip.keypoint, expected)
    assert clip.timebase.frame_rate == 120 and read_joint_names(path) == (MOUSE_JOINTS, "xyz")


def test_motive_bones_in_local_coordinates_are_rejected(read_text):
    with pytest.raises(InputError, match="Export with Global"):
        read_text(MOTIVE.replace("Millimeters", "Millimeters,Coordinate Space,Local"), ".csv", MOUSE_JOINTS)


def test_vicon_subjects_are_persons_and_props_are_ignored(read_text):
    clip = read_text(VICON, ".csv", ["neck", "hip"])
    np.testing.assert_array_equal(clip.keypoint[:, :, :, 2], [[[6, 3], [np.nan, 3]], [[16, 13], [17, 13]]])
    assert clip.track_names == ["Ann", "Bob"] and "box:lid" in clip.format_description
    assert (clip.timebase.first_frame, clip.timebase.frame_rate, clip.timebase.get_seconds(0)) == (11, 100, 0.1)
    assert read_text(VICON, ".csv", ["box_lid", "bob_hip"]).keypoint[0, 0, :, 0].tolist() == [9, 11]


def test_azure_kinect_gives_bodies_and_rate(tmp_path):
    source, layout = CASES / "exports_refused/azure/walk/a.json", get_layout("azure_kinect")
    data = json.loads(source.read_text())
    expected = np.array([frame["bodies"][0]["joint_positions"] for frame in data["frames"]], np.float32)
    clip = read_clip(source, layout)
    np.testing.assert_array_equal(clip.keypoint, expected.reshape(1, 10, 32, 3))
    assert clip.timebase.frame_rate == pytest.approx(30, abs=0.01)
    data["frames"][0]["bodies"] = []
    data["frames"][3]["bodies"].insert(0, {"body_id": 12, "joint_positions": (expected[0] + 900).tolist()})
    (tmp_path / "a.json").write_text(json.dumps(data))
    clip = read_clip(tmp_path / "a.json", layout)
    assert clip.track_names == ["1", "12"] and read_joint_names(source) == (list(layout.joints), "xyz")
    assert clip.get_valid_mask().any(2).tolist() == [[False] + [True] * 9, [frame == 3 for frame in range(10)]]


def test_pyskl_frame_indices_give_tracks_in_clips_and_annotation_files(tmp_path):
    source = CASES / "pyskl_compressed_frame_inds/clips/kick/0.pkl"
    record = pickle.loads(source.read_bytes())
    expected = record["keypoint"].reshape(24, 2, 17, 3).swapaxes(0, 1)
    np.testing.assert_array_equal(read_clip(source, get_layout("coco")).keypoint, expected[..., :2])
    order = np.arange(48).reshape(24, 2)
    order[1::2] = order[1::2, ::-1]  # A detector lists the persons in any order.
    record |= {"keypoint": record["keypoint"][order.ravel()], "total_frames": 26, "anno_inds": np.arange(48) < 46}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"split": {"train": ["kick"]}, "annotations": [record]}))
    (clip,) = load_annotations(tmp_path / "a.pkl").clips
    padded = np.pad(expected[:, :23], ((0, 0), (0, 3), (0, 0), (0, 0)))
    np.testing.assert_array_equal(np.concatenate([clip.keypoint, clip.score[..., None]], -1), padded)


@pytest.mark.parametrize(
    ("frames", "message"), [([0], "for each of the 2 poses"), ([-1, 0], "minimum -1"), ([0, 10**12], "over the limit")]
)
def test_invalid_frame_indices_are_rejected(tmp_path, frames, message):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"keypoint": np.ones((2, 17, 3)), "frame_inds": frames}))
    with pytest.raises(InputError, match=message):
        read_clip(tmp_path / "a.pkl", get_layout("coco"))


@pytest.mark.parametrize(
    ("text", "joints"), [(MOTIVE, MOUSE_JOINTS), (VICON, ["neck", "hip"])], ids=["Motive", "Vicon"]
)
def test_notes_and_regional_formats_do_not_change_a_mocap_table(read_text, text, joints):
    expected, (*settings, rest) = read_text(text, ".csv", joints), text.split("\n", 2)
    for variant in (
        "\n".join([*settings, '"A note on\ntwo lines",,,', rest]),
        "Report\n" + text.replace(",", ";").replace(".", ","),
    ):
        clip = read_text(variant, ".csv", joints)
        np.testing.assert_array_equal(clip.keypoint, expected.keypoint)
        assert clip.timebase.frame_rate == expected.timebase.frame_rate


@pytest.mark.parametrize(("suffix", "name"), [(".bvh", "BVH motion capture"), (".abc", "unknown type .abc")])
def test_unsupported_file_is_named_with_its_format(mmskel, suffix, name):
    (path := Path(f"clips/walk/a{suffix}")).parent.mkdir(parents=True)
    path.write_text("HIERARCHY")
    for kind in ("files", "recordings"):
        assert f"{path} ({name})" in mmskel("prepare", kind, "clips", "--layout", "coco", "-o", "a.pkl", status=1)
    for read in (find_clips, lambda _: read_clip(path, get_layout("coco"))):
        with pytest.raises(InputError, match=f"{path}.*{name}"):
            read("clips")
    Path("clips/run").mkdir()
    np.save("clips/run/a.npy", np.ones((3, 17, 2)))
    assert f"{path} ({name})" in mmskel("prepare", "files", "clips", "--layout", "coco", "-o", "a.pkl", status=1)
