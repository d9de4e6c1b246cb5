"""``predict`` gives every input file a line, and ``test`` counts a file without a person as an error."""

import json
import lzma
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import write_edited_pickle

from mmskel.inference.model import Model

FIXTURES = Path(__file__).parents[1] / "fixtures"
MOVING = 200 + 50 * np.sin(np.arange(30 * 17 * 2).reshape(30, 17, 2) ** 1.3)


@pytest.fixture
def predict(mmskel):
    def run_predict(*arguments):
        Path("model.onnx").write_bytes(lzma.decompress((FIXTURES / "export_v1.onnx.xz").read_bytes()))
        Path("corrupt.npy").write_text("junk")
        for name, array in (("person", MOVING), ("nobody", 0 * MOVING), ("frameless", MOVING[:0])):
            np.save(name, array)
        output = mmskel("predict", "model.onnx", *arguments, "--json", "out.json", status=1)
        return output.splitlines(), json.loads(Path("out.json").read_text())

    return run_predict


@pytest.mark.parametrize("options", [[], ["--each-person"], ["--window", 30]])
def test_every_file_has_a_line_in_order(predict, options):
    files = ["corrupt.npy", "person.npy", "nobody.npy", "missing.npy", "frameless.npy"]
    lines, entries = predict(*files, *options)
    assert [entry["file"] for entry in entries] == [line.split()[0] for line in lines[:5]] == files
    assert [line.split()[-1] for line in lines[2:5]] == ["(nobody)", "(unreadable)", "(nobody)"]
    keys = {"file", "label", "score", "uncertain", *(("start", "end") if "--window" in options else ())}
    assert all(keys <= entry.keys() for entry in entries)
    assert [entry["file"] for entry in entries if entry["label"] or entry["score"]] == ["person.npy"]
    assert [entry["file"] for entry in entries if "error" in entry] == ["corrupt.npy", "missing.npy"]


def test_a_file_over_the_frame_limit_is_too_long_not_unreadable(predict, monkeypatch):
    monkeypatch.setattr("mmskel.limits.MAX_CLIP_FRAMES", len(MOVING) - 1)
    lines, _ = predict("person.npy", "corrupt.npy")
    assert lines[:2] == ["person.npy  (too long)", "corrupt.npy  (unreadable)"]


def test_a_recording_without_events_has_an_entry_of_zero_frames(predict, monkeypatch):
    monkeypatch.setattr(Model, "segments", lambda *arguments: [])
    lines, entries = predict("person.npy", "corrupt.npy", "--window", 30)
    assert lines[0] == "person.npy  (no events)"
    assert entries[0] == {"file": "person.npy", "start": 0, "end": 0, "label": None, "score": 0, "uncertain": False}


def test_a_possible_stack_is_uncertain_until_its_axes_are_stated(predict):
    stack = FIXTURES.parent / "cases/stack_in_predict/three.npy"
    lines, (entry, _) = predict(stack, "corrupt.npy")
    assert entry["uncertain"] and "stack of clips" in entry["reason"] and "--axes NTVC" in "".join(lines)
    assert [entry.get("clip") for entry in predict(stack, "corrupt.npy", "--axes", "NTVC")[1]] == [*"012", None]
    assert "stack" not in "".join(predict(stack, "corrupt.npy", "--axes", "MTVC")[0]).replace(str(stack), "")


@pytest.mark.slow
def test_empty_test_clips_count_as_errors(mmskel):
    mmskel("prepare", "files", FIXTURES.parent / "cases/empty_test_clips/clips", "--layout", "coco", "-o", "set.pkl")
    mmskel("train", "tacnn", "--ann-file", "set.pkl", "--no-validate")
    output = mmskel("test", "tacnn", "--json", "result.json")
    assert "3 of the clips contain no person and count as errors: val/kick/2.npy, val/reach/2.npy, val/wave/2" in output
    assert json.loads(Path("result.json").read_text())["fused"]["top1"] == 0.5


def test_the_actions_of_an_empty_test_recording_count_as_missed(mmskel):
    def erase_keypoints(data):
        for record in data["annotations"]:
            record["keypoint"] = np.zeros_like(record["keypoint"])

    with tarfile.open(FIXTURES / "work_dir_recordings_v1.tar.xz") as archive:
        archive.extractall(filter="data")
    path = write_edited_pickle(Path("recordings.pkl"), Path("empty.pkl"), erase_keypoints)
    output = mmskel("test", "experiment.py", "runs/joint", "--ann-file", path, "--json", "result.json")
    metrics = json.loads(Path("result.json").read_text())["fused"]
    assert "contain no person, and their actions count as missed" in output
    assert metrics["actions"] > 0 and metrics["detection_rate"] == metrics["f1_10"] == 0


@pytest.mark.parametrize("options", [[], ["--window", 30]])
def test_predict_names_the_files_that_cleaning_emptied(predict, options):
    np.save("faint.npy", np.dstack([MOVING, np.full((30, 17), 0.1)]))
    lines, _ = predict("faint.npy", "nobody.npy", "person.npy", "corrupt.npy", *options)
    (warning,) = [line for line in lines if "cleaning removed every pose" in line]
    assert "faint.npy" in warning and "min_pose_confidence (0.3)" in warning
