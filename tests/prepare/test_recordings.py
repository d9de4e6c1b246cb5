"""``prepare recordings``. The tables have the columns that BORIS 7 and 8, and ELAN, write."""

import pickle

import numpy as np
import pytest

from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations
from mmskel.layouts import get_layout

EXPECTED_INTERVALS = [("sit", 10, 35), ("wave", 50, 75)]
TABLES = {
    "plain": "file,label,start,end\na.npy,sit,10,35\na.npy,wave,50,75\n",
    "resaved": "\ufeffMy study;;;\r\n\r\nLabel; File; End; Start\r\nsit;A.npy;35;10\r\n;;;\r\nwave;a;75,0;50\r\n",
    "seconds": "file,label,start_seconds,end_seconds\na.npy,sit,0.4,1.4\na.npy,wave,2,3\n",
    "unnamed_seconds": "file;label;start;end\na.npy;sit;0,4;1,4\na.npy;wave;0:02;00:00:03.000\n",
    "fractional_ends": "file,label,start,end\na.npy,sit,0.4,1.4\na.npy,wave,2,3.01\n",
    "stated_frames": "file,label,start_frame,end_frame\na.npy,sit,10.2,35\na.npy,wave,49.9,75\n",
    "boris7_aggregated": (
        "Observation id\tMedia file\tTotal length\tFPS\tSubject\tBehavior\tBehavior type\tStart (s)\tStop (s)\n"
        "o\tC:\\study\\a.mp4\t4.0\t25.0\tNo focal subject\tsit\tSTATE\t0.400\t1.400\n"
        "o\tC:\\study\\a.mp4\t4.0\t25.0\tNo focal subject\twave\tSTATE\t2.000\t3.000\n"
    ),
    "boris8_aggregated": (
        "Observation id,Source,Time offset (s),FPS (frame/s),Behavior,Start (s),Stop (s),Media file name\n"
        "o,player #1:/study/a.mp4,10,25.000,sit,10.4,11.4,/study/a.mp4\n"
        "o,player #1:/study/a.mp4,10,25.000,wave,12,13,/study/a.mp4\n"
    ),
    "boris7_tabular": (
        "Observation id\to\t\t\t\t\n\t\t\t\t\t\nPlayer #1\ta.mp4\t\t\t\t\nTime offset (s)\t0.0\t\t\t\t\n"
        "Time\tMedia file path\tFPS\tSubject\tBehavior\tStatus\n"
        "0.400\ta.mp4\t25.0\t\tsit\tSTART\n1.400\ta.mp4\t25.0\t\tsit\tSTOP\n"
        "2.000\ta.mp4\t25.0\t\twave\tSTART\n3.000\ta.mp4\t25.0\t\twave\tSTOP\n"
    ),
    "elan": (
        "acts\t\t00:00:00.400\t0.4\t00:00:01.400\t1.4\t00:00:01.000\t1.0\tsit\n"
        "acts\t\t00:00:02.000\t2.0\t00:00:03.000\t3.0\t00:00:01.000\t1.0\twave\n"
    ),
    "elan_with_media": (
        '"#file:///study/a.mp4 -- offset: 0, duration: 00:00:04.000 / 4.000 / 4000, ms per sample: 40.0"\n\n'
        "acts\t7\t400\t1400\t1000\tsit\nacts\t7\t2000\t3000\t1000\twave\n"
    ),
    "elan_of_many_files": "acts\tP1\t0.4\t1.4\tsit\ta.eaf\t/a.eaf\nacts\tP1\t2.0\t3.0\twave\ta.eaf\t/a.eaf\n",
    "elan_by_tier": (
        "Begin Time - msec\tEnd Time - msec\tDuration - msec\tlegs\tarms\n"
        "400\t1400\t1000\tsit\t\n2000\t3000\t1000\t\twave\n"
    ),
}


def make_keypoint(seed, frames=100):
    return np.random.default_rng(seed).normal(size=(frames, 20, 3)).astype(np.float32)


@pytest.fixture
def prepare(mmskel, tmp_path):
    """Return a function that prepares recordings with a table, and returns the output and the annotations."""

    def run_prepare(table, *options, names=("a.npy", "b.npy"), table_name="labels.csv", status=0):
        for seed, name in enumerate(names):
            (tmp_path / "raw" / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / "raw" / name, make_keypoint(seed))
        (tmp_path / "raw" / table_name).write_bytes(table.encode())
        options = "--labels", f"raw/{table_name}", "--layout", "kinect_v1", "-o", "o.pkl", *options
        printed = mmskel("prepare", "recordings", "raw", *options, status=status)
        return printed, None if status else load_annotations(tmp_path / "o.pkl")

    return run_prepare


def get_named_intervals(data, index=0):
    return [(data.classes[label], start, end) for label, start, end, *_ in data.clips[index].intervals]


@pytest.mark.parametrize("table_format", TABLES)
def test_every_table_format_gives_the_same_intervals(table_format, prepare):
    name = "a.txt" if table_format in ("elan", "elan_by_tier") else "labels.csv"
    printed, data = prepare(TABLES[table_format], *([] if "boris" in table_format else ["--fps", 25]), table_name=name)
    assert data.clips[0].get_scored_mask().all() and not data.clips[1].get_scored_mask().any()
    assert (get_named_intervals(data), get_named_intervals(data, 1), data.clips[0].timebase.fps) == (
        EXPECTED_INTERVALS,
        [],
        25,
    )
    assert "Warning: label lines" not in printed
    np.testing.assert_array_equal(data.clips[0].keypoint[0], make_keypoint(0))


def test_invalid_lines_are_reported_and_the_others_used(prepare):
    lines = ["a,sit,10,35", "a,sit,45,40", "a,wave,90,120", "c,sit,1,5", "a,sit,100,110", "a,sit,x,5", "a,,1,5"]
    lines += ["a,Idle,0,9"]
    printed, data = prepare("\n".join(["file,label,start,end", *lines]))
    assert get_named_intervals(data) == [("sit", 10, 35), ("wave", 90, 100)]
    for line, cause in enumerate(
        ["before it starts", "overruns", "none of the", "outside", "not a number", "no label"], 3
    ):
        assert any(f"line {line}: " in text and cause in text for text in printed.splitlines())


def test_unusable_tables_are_rejected(prepare):
    assert "Give --fps" in prepare(TABLES["seconds"], status=1)[0]
    assert "file,label,start,end" in prepare("a.npy,sit,ten\n", status=1)[0]
    assert "line 2" in prepare("file,label,start,end\nc.npy,sit,1,5\n", status=1)[0]


def test_the_unit_is_reported_and_an_ambiguous_one_rejected(prepare):
    printed, data = prepare("file,label,start,end\na,sit,1,1.4\na,wave,2,2.8\n", "--fps", 25)
    assert get_named_intervals(data) == [("sit", 25, 35), ("wave", 50, 70)] and "read as seconds" in printed
    assert "read as frame numbers" in prepare(TABLES["plain"])[0]
    for table in (
        "start,end\na,sit,10,35\na,sit,40.5,45\na,wave,50,75",
        "start,end\na,sit,1.5,35\na,sit,40.5,45\na,wave,50.5,75",
        "start_seconds,end_frame\na,sit,1,35",
        "start_frame,end_frame\na,sit,0:01,0:03",
    ):
        assert "start_frame,end_frame or start_seconds" in prepare(f"file,label,{table}", "--fps", 25, status=1)[0]


def test_labels_are_case_insensitive(prepare):
    table = "file,label,start,end\na,Sit,10,30\na,sit,20,35\nb,sit,1,9\nb,REST,20,30\n"
    printed, data = prepare(table, "--idle", "rest")
    assert (get_named_intervals(data), get_named_intervals(data, 1)) == (
        [("sit", 10, 30), ("sit", 20, 35)],
        [("sit", 1, 9)],
    )
    assert "Sit as sit" in printed


def test_files_with_the_same_name_are_matched_by_directory(prepare):
    table = "file,label,start,end\ntrain/a.npy,sit,1,5\nval/a.npy,sit,6,9\na.npy,sit,20,30\nval/b.npy,sit,40,50\n"
    printed, data = prepare(table, names=("train/a.npy", "train/b.npy", "val/a.npy"))
    assert [get_named_intervals(data, index) for index in range(3)] == [[("sit", 1, 5)], [], [("sit", 6, 9)]]
    assert data.splits["val"] == ["val/a.npy"]
    assert "could be train/a.npy, val/a.npy" in printed


def test_recordings_of_a_subject_share_a_split(prepare):
    names = [f"s{subject}_{take}.npy" for subject in range(6) for take in range(2)]
    table = "file,label,start,end\n" + "".join(f"{name},sit,1,20\n" for name in names)
    _, data = prepare(table, "--subject", r"s(\d)_", names=names)
    train, val = ({data.clips[index].subject for index in data.get_split_indices(split)} for split in ("train", "val"))
    assert train.isdisjoint(val) and train | val == set("012345")


def test_label_column_and_table_agree_in_the_files_frame_numbers(mmskel, tmp_path):
    header = ["frame", *(f"{joint}_{axis}" for joint in get_layout("kinect_v1").joints for axis in "xyz"), "label"]
    labels = [""] * 10 + ["sit"] * 25 + ["rest"] * 15 + ["wave"] * 25 + [""] * 25
    rows = [
        [500 + 5 * index, *pose.ravel(), label]
        for index, (pose, label) in enumerate(zip(make_keypoint(0), labels, strict=True))
    ]
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
    (tmp_path / "labels.csv").write_text("file,label,start,end\na.csv,sit,550,675\na.csv,wave,750,875\n")
    for options in (["--idle", "rest"], ["--labels", "labels.csv"]):
        mmskel("prepare", "recordings", "a.csv", "--layout", "kinect_v1", "-o", "o.pkl", *options)
        assert get_named_intervals(load_annotations(tmp_path / "o.pkl")) == EXPECTED_INTERVALS
    assert "50% idle, with 2 actions" in mmskel("check", "o.pkl")


def test_corrupt_intervals_are_rejected(prepare, tmp_path):
    prepare(TABLES["plain"])
    data = pickle.loads((tmp_path / "o.pkl").read_bytes())
    for rows in ([[0, 90, 101]], [[0, 10, 20], [1, 5, 30]], [[2, 1, 5]], [[0, 5, 5]]):
        data["annotations"][0]["intervals"] = np.array(rows)
        (tmp_path / "o.pkl").write_bytes(pickle.dumps(data))
        with pytest.raises(InputError, match=r"a\.npy"):
            load_annotations(tmp_path / "o.pkl")


def test_an_unscored_recording_is_in_no_drawn_split(prepare):
    printed, data = prepare("file,label,start,end\na,sit,10,35\nb,sit,50,75\n", names=("a.npy", "b.npy", "c.npy"))
    assert len(data.clips) == 3 and sorted(data.splits["train"] + data.splits["val"]) == ["a.npy", "b.npy"]
    assert "33% unscored" in printed and "neither trained nor tested on (1): c.npy" in printed


def test_check_gives_the_agreement_of_raters(prepare, mmskel):
    prepare("file,rater,label,start,end\na,r1,wave,10,60\na,r2,wave,20,70\na,r2,kick,12,58\nb,r1,kick,70,90\n")
    lines = [" ".join(line.split()) for line in mmskel("check", "o.pkl").splitlines()]
    index = lines.index("The agreement of r1 and r2 on the 100 frames that both scored:")
    assert lines[index + 2 : index + 4] == ["0.00 0.00 kick", "0.60 0.80 wave"]


@pytest.mark.parametrize(
    "rows",
    [
        "a,=sit,10,35,Ann,state,,\na,wave,20,30,Ben,,0,left|fast\na,scored,5,80,Ann,,,\nb,scored,0,100,,,,\n",
        "a,sit,1,3,,,,\na,scored,0,4,,,,\n",  # These frame numbers would fit as seconds too.
    ],
)
def test_written_labels_give_the_same_annotations(prepare, mmskel, tmp_path, rows):
    table, names = f"file,label,start_frame,end_frame,rater,tier,actor,modifiers\n{rows}", ("a.npy", "b.npy", "c.npy")
    _, expected = prepare(table, "--fps", 25, names=names)
    mmskel("check", "o.pkl", "--write-labels", "written.csv")
    _, actual = prepare((tmp_path / "written.csv").read_text(), "--fps", 25, names=names)
    assert actual.classes == expected.classes and len(actual.clips[0].intervals) == rows.count("a,") - 1
    for clip, expected_clip in zip(actual.clips, expected.clips, strict=True):
        assert (clip.intervals, clip.scored_ranges) == (expected_clip.intervals, expected_clip.scored_ranges)
