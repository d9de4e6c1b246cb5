"""``prepare`` against annotation files that commit 13e8803 wrote. Never regenerate these fixtures.

Each was prepared from the first three inputs, so that one had to be moved to val, and then again from all of them.
Its splits therefore differ from those of a new draw.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmskel.prepare.prepare import prepare

FIXTURES = Path(__file__).parents[1] / "fixtures"
INPUT_COUNT = 8
# By fixture name: the dataset, the options of ``prepare``, and the split settings as the file stores them.
CASES = {
    "prepared_clips_v1.pkl": ("files", {}, "0.2 of the clips, seed 0"),
    "prepared_subjects_v1.pkl": (
        "files",
        {"subject": r"s(\d+)\.", "val_fraction": 1e-05, "seed": -3},
        "1e-05 of the subjects, seed -3",
    ),
    "prepared_recordings_v2.pkl": ("recordings", {"fps": 25, "seed": 2}, "0.2 of the clips, seed 2"),
}


def write_inputs(directory, count=INPUT_COUNT):
    layout = {"joints": ["head", "tail"], "bones": [["head", "tail"]], "channels": "xy"}
    (directory / "layout.json").write_text(json.dumps(layout))
    rows = ["file,label,start,end"]
    for index in range(count):
        class_name = ("sit", "wave")[index % 2]
        path = directory / "raw" / class_name / f"s{index}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.arange(12, dtype=np.float32).reshape(3, 2, 2) + 101 + index)
        rows.append(f"{class_name}/{path.name},{class_name},1,3")
    (directory / "labels.csv").write_text("\n".join(rows))


def run_prepare(directory, fixture_name):
    dataset, options, _ = CASES[fixture_name]
    labels = directory / "labels.csv" if dataset == "recordings" else None
    output = directory / fixture_name
    prepare(dataset, directory / "raw", output, layout=directory / "layout.json", axes="TVC", labels=labels, **options)
    return pickle.loads(output.read_bytes())


@pytest.mark.parametrize("fixture_name", CASES)
def test_preparing_into_a_released_file_keeps_its_splits_and_contents(tmp_path, fixture_name):
    expected = pickle.loads((FIXTURES / fixture_name).read_bytes())
    assert expected["mmskel"]["drawn"] == CASES[fixture_name][2]
    write_inputs(tmp_path)
    assert run_prepare(tmp_path, fixture_name)["split"]["val"] != expected["split"]["val"]
    shutil.copy(FIXTURES / fixture_name, tmp_path)
    actual = run_prepare(tmp_path, fixture_name)
    del actual["checksum"]  # the only addition since that commit
    expected["mmskel"]["version"] += "recordings" in expected["mmskel"]  # Version 3 adds only optional entries.
    np.testing.assert_equal(actual, expected)
    assert repr(actual) == repr(expected)  # The key order and the dtypes too.
