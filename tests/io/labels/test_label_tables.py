"""``prepare recordings`` reads a label table in its own unit, or asks for the unit."""

from pathlib import Path

import numpy as np
import pytest

from mmskel.io.annotations.storage import load_annotations

CASES = Path(__file__).parents[2] / "cases"
TABLES = CASES / "label_tables"
LAYOUT = CASES / "pause_in_time_column" / "mouse.json"
UNIT_HINT = "name the columns start_frame,end_frame or start_seconds,end_seconds"


@pytest.fixture
def prepare(mmskel, tmp_path):
    """Return a function that gives the intervals of each recording, or with ``status=1`` the error message."""
    (tmp_path / "rec").mkdir()
    for seed, name in enumerate("ab"):
        np.save(tmp_path / "rec" / name, np.random.default_rng(seed).uniform(1, 9, (3000, 5, 2)).astype(np.float16))

    def run_prepare(labels, fps=30, root="rec", status=0):
        if isinstance(labels, str):
            Path("a.csv").write_text(labels, "utf-8")
            labels = "a.csv"
        options = [*(["--fps", fps] if fps else []), *(["--labels", labels] if labels else [])]
        printed = mmskel("prepare", "recordings", root, "--layout", LAYOUT, "-o", "o.pkl", *options, status=status)
        if status:
            return printed
        assert "label lines with an error" not in printed
        data = load_annotations("o.pkl")
        return [[(data.classes[label], start, end) for label, start, end, *_ in clip.intervals] for clip in data.clips]

    return run_prepare


@pytest.mark.parametrize(
    ("name", "fps", "expected"),
    [
        ("from_to", 30, [[("groom", 300, 450), ("rear", 1200, 1500)]] * 2),
        ("duration", 30, [[("groom", 30, 150), ("rear", 240, 600)]] * 2),
        ("via", 20, [[("groom", 0, 30), ("rear", 165, 195)], []]),
        ("one_table.csv", 30, [[("groom", 45, 105)], [("rear", 75, 135)]]),
        ("small_faults.csv", 2, [[("wave", 3, 6)], [("wave", 5, 8), ("rear", 2041, 2048)]]),
        ("labels.xlsx", 30, [[("groom", 10, 30)], []]),
        ("per_frame", 30, [[("groom", 10, 30), ("rear", 40, 50)]] * 2),
        ("a.annot", 30, [[("groom", 30, 60)], []]),
    ],
)
def test_label_file_gives_its_intervals(prepare, name, fps, expected):
    if name.endswith(".xlsx"):
        pytest.importorskip("python_calamine")
    assert prepare(TABLES / name / "a.csv" if name == "via" else TABLES / name, fps) == expected


@pytest.mark.parametrize(
    "table",
    [
        "label,start,end\nsit,600,1200",
        "label,start,duration\nsit,600,600",
        "label,start_seconds,duration\nsit,20,20",
        "label,start_ms,length_ms\nsit,20000,20000",
        "onset,duration,trial_type\n20,20,sit",
        'label,start_ms,end_ms\nsit,"20,000.0","40,000"',
        "label;start_seconds;end_seconds\nsit;20,000;40,0",
        "label;start;end\nsit;600,0;1.200",
        'comment,label,start,end\n"two\nlines",sit,600,1200',
        'label,start,end,comment\nidle,0,9,"unclosed\nsit,600,1200,',
        "label,start,end\nsit\0,600\N{FULLWIDTH FULL STOP}\N{FULLWIDTH DIGIT ZERO},1200",
        "Frames,3000\nframe,label\n" + "".join(f"{frame},sit\n" for frame in range(600, 1200, 5)),
        "time_ms,sit,run\n" + "".join(f"{time},{time >= 20000},0\n" for time in range(0, 40000, 100)),
    ],
    ids=range(13),
)
def test_unit_comes_from_the_header_or_the_numbers(prepare, table):
    assert prepare(table) == [[("sit", 600, 1200)], []]


@pytest.mark.parametrize(
    ("table", "fps", "message"),
    [
        (TABLES / "whole_seconds.csv", 30, UNIT_HINT),
        (TABLES / "whole_seconds.csv", None, UNIT_HINT),
        (TABLES / "no_header", 30, UNIT_HINT),
        ("label,start,end\nsit,10,70\n", 30, UNIT_HINT),
        ("label,start,end\nsit,1000,2000\nsit,20000,40000\nsit,60000,70000\n", 30, UNIT_HINT),
        ("file,label,start,end\n", 30, "a.csv has no rows"),
        ("t0,t1,what\n1.5,3.5,sit\n", 30, UNIT_HINT),
        ("a.npy\t300\t450\tsit\n", 30, UNIT_HINT),
        ("a.npy,1.5,3.5,sit\n", 30, UNIT_HINT),
        ("label,start_frame,duration_seconds\nsit,10,2\n", 30, UNIT_HINT),
        ('label,start,end\nsit,600,"1,200"\n', 30, "thousands separator"),
        ("time,behavior\n1.5,sit\n9.1,run\n30.2,sit\n", 30, "not one line per frame"),
        ("frame,sit\n0,0.1\n1,0.7\n", 30, "line 2: expected 0 or 1 in the column 'sit'"),
        ("Bento annotation file\n>sit\nStart\tStop\tDuration\n31\t60\t30\n", 30, "Bento"),
    ],
    ids=range(14),
)
def test_undetermined_reading_is_rejected(prepare, table, fps, message):
    assert message in prepare(table, fps, status=1)


def test_corrupt_workbook_is_rejected(prepare):
    pytest.importorskip("python_calamine")
    Path("a.xlsx").write_bytes((TABLES / "labels.xlsx").read_bytes()[:999])
    assert "a.xlsx: the workbook is corrupt" in prepare(Path("a.xlsx"), status=1)


@pytest.mark.parametrize("tracker", ["dlc", "sleap"])
def test_video_names_match_the_file_names_of_trackers(prepare, tracker):
    case = CASES / "tracker_file_names_do_not_match"
    assert prepare(case / "labels.csv", None, case / tracker) == [[("groom", 20, 50)], [("groom", 30, 60)]]


@pytest.mark.parametrize(
    "table",
    [
        None,
        "file,label,start,end\nb,groom,10,40\nb,rear,80,110\n",
        "file,label,start,end\nb,groom,0.333,1.333\nb,rear,22.667,23.667\n",
    ],
)
def test_a_pause_is_stored_as_a_gap_at_the_regular_rate(prepare, table):
    intervals = prepare(table, None, CASES / "pause_in_time_column" / "rec")
    timebase = load_annotations("o.pkl").clips[1].timebase
    assert intervals[1] == [("groom", 10, 40), ("rear", 680, 710)]
    assert (timebase.fps, timebase.get_frame_number(680)) == (pytest.approx(30, rel=1e-3), 80)
