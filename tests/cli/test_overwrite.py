"""Each command applies the overwrite rule. tests/utils/test_outputs.py tests the rule itself."""

import lzma
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from mmskel import InputError
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.report import write_report
from mmskel_ext.apis.test import evaluate
from mmskel_ext.datasets.synthetic import synthetic_clip, write_synthetic_recordings, write_synthetic_set
from mmskel_ext.visualization.report_directory import stage_report

USER_CONTENTS = b"The user's own file."


def write_user_file(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(USER_CONTENTS)


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.is_file() and path.read_bytes() for path in directory.rglob("*")
    }


@pytest.fixture
def run_command(mmskel, tacnn_dir, ann_file):
    """Run a command line in which MODEL and DATA stand for a trained run and its annotation file."""
    for index, action in enumerate(["wave", "kick"] * 2):
        Path("clips", action).mkdir(parents=True, exist_ok=True)
        np.save(f"clips/{action}/{index}.npy", synthetic_clip("wave", np.random.default_rng(index))[0, :12])
    paths = {"MODEL": tacnn_dir / "joint", "DATA": ann_file, "CLIP": "clips/wave/0.npy"}
    return lambda command, status=0: mmskel(*(paths.get(word, word) for word in command.split()), status=status)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("test tacnn MODEL --show-dir study", "study/clips.csv"),
        ("test tacnn MODEL --show-dir study", "study/confusion.png"),
        ("test tacnn MODEL", "work_dirs/tacnn/report/report.html"),
        ("test tacnn MODEL --json a.json", "a.json"),
        ("test tacnn MODEL --dump a.pkl", "a.pkl"),
        ("export MODEL -o a.onnx", "a.onnx"),
        ("show pipeline tacnn --ann-file DATA", "pipeline.png"),
        ("show attention MODEL DATA", "attention.png"),
        ("show saliency MODEL DATA", "saliency.png"),
        ("train tacnn --ann-file DATA --work-dir runs --stream joint bone", "runs/bone/config.py"),
        ("train tacnn --ann-file DATA --work-dir runs --resume", "runs/joint/last_checkpoint"),
        ("demo --work-dir demo", "demo/wave.npy"),
        ("demo --work-dir demo", "demo/joint/config.py"),
        ("demo --work-dir demo", "demo/events/synthetic.pkl"),
    ],
)
def test_user_file_is_rejected_before_anything_is_written(run_command, tmp_path, command, output):
    write_user_file(output)
    expected = read_tree(tmp_path)
    message = run_command(command, status=1)
    assert str(Path(output)) in message and "--overwrite" in message and "top-1" not in message
    assert read_tree(tmp_path) == expected


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("prepare files clips --layout nturgb+d --workers 1 -o a.pkl", "a.pkl"),
        ("predict MODEL CLIP --json a.json", "a.json"),
        ("show clip CLIP --layout nturgb+d", "clip.gif"),
        ("show timeline MODEL CLIP --window 12 -o a.svg", "a.svg"),
        ("test tacnn MODEL --dump a.pkl --json a.json", "a.pkl"),
    ],
)
def test_overwrite_is_needed_only_for_the_user_file(run_command, command, output):
    write_user_file(output)
    assert "--overwrite" in run_command(command, status=1)
    run_command(f"{command} --overwrite")
    assert Path(output).read_bytes() != USER_CONTENTS
    run_command(command)


def test_two_outputs_must_have_different_paths(run_command):
    assert "Two outputs" in run_command("test tacnn MODEL --json study/clips.csv --show-dir study", status=1)


def test_checkpoint_and_annotation_file_are_not_replaced_by_results(run_command, tacnn_dir, ann_file):
    shutil.copy(tacnn_dir / "bone/final.pth", "final.pth")
    shutil.copy(ann_file, "data.pkl")
    for options in ("--json final.pth", "--json data.pkl", "--dump data.pkl"):
        assert "--overwrite" in run_command(f"test tacnn MODEL {options}", status=1)


def test_repickled_annotation_file_is_not_replaced(ann_file, tmp_path):
    data = pickle.loads(ann_file.read_bytes())
    data["split"]["mine"] = data["split"]["val"][:2]
    (path := tmp_path / "data.pkl").write_bytes(pickle.dumps(data, 5))
    for write in (write_synthetic_set, write_synthetic_recordings):
        with pytest.raises(InputError, match="overwrite=True"):
            write(path, 1, 1)


def test_edited_run_config_is_not_replaced_on_resume(run_command, tacnn_dir):
    shutil.copytree(tacnn_dir / "joint", "runs/joint")
    with Path("runs/joint/config.py").open("a") as file:
        file.write("# my note\n")
    assert "config.py" in run_command("train tacnn --ann-file DATA --work-dir runs --resume --epochs 31", status=1)


@pytest.mark.parametrize(
    ("fixture_name", "command"),
    [
        ("scores_v1.pkl", "test tacnn MODEL --dump"),
        ("annotations_v2.pkl", "prepare files clips --layout nturgb+d --workers 1 -o"),
    ],
)
def test_output_of_an_earlier_release_is_replaced(run_command, fixture_name, command):
    Path("old.pkl").write_bytes(lzma.decompress((ROOT / f"tests/fixtures/{fixture_name}.xz").read_bytes()))
    run_command(f"{command} old.pkl")


def test_export_of_an_earlier_release_passes_validation(tmp_path):
    (path := tmp_path / "a.onnx").write_bytes(lzma.decompress((ROOT / "tests/fixtures/export_v2.onnx.xz").read_bytes()))
    with pytest.raises(InputError, match="no checkpoint"):
        export(tmp_path / "missing.pth", path)


@pytest.fixture(scope="module")
def original_report(tacnn_dir, ann_file, tmp_path_factory):
    result = evaluate(configure("tacnn", ann_file), [tacnn_dir / "joint"])
    return write_report(result, tmp_path_factory.mktemp("report")).parent


@pytest.fixture(params=["manifest", "no manifest"])
def report_directory(request, original_report, tmp_path):
    """A copy of a classification report. Earlier releases wrote no manifest."""
    directory = shutil.copytree(original_report, tmp_path / "study")
    if request.param == "no manifest":
        for table in directory.glob("*.csv"):  # release 0.3 began every table with a byte order mark
            table.write_bytes(table.read_bytes().decode("utf-8-sig").encode("utf-8-sig"))
        page = directory / "report.html"
        page.write_bytes(page.read_bytes().partition(b"<!-- mmskel-file")[0])
    return directory


def write_minimal_report(directory, table_name, overwrite=False):
    with stage_report(directory, overwrite) as staging_directory:
        for name in ("report.html", table_name):
            (staging_directory / name).write_text("new")


def test_new_report_deletes_only_its_own_stale_files(report_directory):
    for name in ("timeline_3.png", "events.csv", ".lock"):
        write_user_file(report_directory / name)
    write_minimal_report(report_directory, "clips.csv")
    assert set(read_tree(report_directory)) == {"report.html", "clips.csv", "timeline_3.png", "events.csv", ".lock"}
    with pytest.raises(InputError, match=r"events\.csv.*--overwrite"):
        write_minimal_report(report_directory, "events.csv")
    write_minimal_report(report_directory, "events.csv", overwrite=True)
    assert set(read_tree(report_directory)) == {"report.html", "timeline_3.png", "events.csv", ".lock"}


def test_corrected_table_is_not_replaced(report_directory):
    table = report_directory / "clips.csv"
    table.write_bytes(table.read_bytes().replace(b'"wave"', b'"kick"', 1))
    os.utime(table, (0, table.stat().st_mtime + 60))
    expected = read_tree(report_directory)
    with pytest.raises(InputError, match=r"clips\.csv"):
        write_minimal_report(report_directory, "clips.csv")
    assert read_tree(report_directory) == expected
