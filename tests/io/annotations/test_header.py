import lzma
import pickle
from pathlib import Path

import pytest

from mmskel.io.annotations.storage import is_prepared, read_task_name

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def probe(tmp_path):
    def probe_contents(contents):
        (path := tmp_path / "set.pkl").write_bytes(contents)
        return is_prepared(path), read_task_name(path)

    return probe_contents


@pytest.mark.parametrize(
    ("name", "task_name"),
    [
        ("annotations_v1.pkl", "classification"),
        ("prepared_clips_v1.pkl", "classification"),
        ("annotations_v2.pkl.xz", "detection"),
        ("prepared_recordings_v2.pkl", "detection"),
    ],
)
def test_released_files_are_recognized_from_their_first_bytes(probe, name, task_name):
    contents = (FIXTURES / name).read_bytes()
    contents = lzma.decompress(contents) if name.endswith(".xz") else contents
    assert probe(contents) == probe(contents[:48]) == (True, task_name)


@pytest.mark.parametrize(
    "contents",
    [
        b"",
        b"\x80\x05",
        b"\x80\x05\xff",
        b"\x80\x05\x8d" + b"\xff" * 8,
        b"mmskel,recordings\n",
        pickle.dumps({"split": {}, "annotations": []}, 5),
        pickle.dumps(["mmskel", "recordings"], 5),
        pickle.dumps({"mmskel_recordings": {}}, 5),
    ],
)
def test_other_files_are_not_recognized(probe, contents):
    assert probe(contents) == (False, "classification")
