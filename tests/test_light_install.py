"""The light package: what it imports in the full install, and what it does alone, from a built wheel."""

import json
import lzma
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import raw_files

ROOT = Path(__file__).parents[1]
LIVE = """
import numpy as np
from mmskel import LiveRecognizer, LiveTracks, load_model
model, clip = load_model("model.onnx"), np.load("clips/sit/0.npy")
live, tracks = LiveRecognizer(model, window=9, stride=1), LiveTracks(model, window=9, stride=1)
labels = [{live.push(pose).label, tracks.push({7: pose})[7].label} for pose in clip]
assert labels[-1] == {model.predict(clip).label}
"""
COMMANDS = [
    "prepare files clips --layout coco -o set.pkl",
    "prepare ntu60 ntu -o ntu.pkl",
    "check set.pkl",
    "predict model.onnx clips/sit/0.npy --json labels.json",
]


def run_command(*command, cwd=None, status=0):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def measure_megabytes(user_directory):
    return sum(path.lstat().st_size for path in user_directory.rglob("*")) / 1e6


@pytest.fixture
def user_directory(tmp_path):
    (tmp_path / "model.onnx").write_bytes(lzma.decompress((ROOT / "tests/fixtures/export_v1.onnx.xz").read_bytes()))
    for index, name in enumerate(["sit", "wave"] * 3):
        (tmp_path / "clips" / name).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "clips" / name / f"{index}.npy", raw_files.make_pixel_keypoints(9, seed=index)[..., :2])
    raw_files.write_ntu_set(tmp_path / "ntu")
    return tmp_path


def test_light_commands_and_classes_never_import_torch(user_directory):
    commands = f"from mmskel.cli import main\nassert not any(main(line.split()) for line in {COMMANDS})"
    check = "import sys; assert not {'torch', 'mmskel_ext'} & sys.modules.keys()"
    run_command(sys.executable, "-c", commands + LIVE + check, cwd=user_directory)


def test_light_version_and_requirements_match_the_full_package():
    full, light = (tomllib.loads((path / "pyproject.toml").read_text())["project"] for path in (ROOT, ROOT / "light"))
    assert light["version"] == full["version"] and set(light["dependencies"]) < set(full["dependencies"])
    assert light.get("optional-dependencies", {}).items() <= full["optional-dependencies"].items()


@pytest.mark.slow
def test_a_built_wheel_works_in_an_empty_environment(user_directory, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    build_directory = tmp_path_factory.mktemp("light")
    for part in ("light", "mmskel"):
        shutil.copytree(
            ROOT / part, build_directory / "clone" / part, ignore=shutil.ignore_patterns("build", "__pycache__")
        )
    run_command(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", build_directory, build_directory / "clone/light"
    )
    shutil.rmtree(build_directory / "clone")
    run_command(sys.executable, "-m", "venv", build_directory / "venv")
    python, mmskel = build_directory / "venv/bin/python", build_directory / "venv/bin/mmskel"
    empty = measure_megabytes(build_directory / "venv/lib")
    run_command(python, "-m", "pip", "install", "-c", ROOT / "constraints.txt", *build_directory.glob("*.whl"))
    assert measure_megabytes(build_directory / "venv/lib") - empty < 200
    for command in COMMANDS:
        run_command(mmskel, *command.split(), cwd=user_directory)
    assert json.loads((user_directory / "labels.json").read_text())[0]["label"] is not None
    run_command(python, "-c", LIVE, cwd=user_directory)
    assert "light install" in run_command(mmskel, "doctor", cwd=user_directory)
    for command in ("demo", "train tacnn", "test tacnn", "export clips -o m.onnx", "predict clips clips/sit/0.npy"):
        assert "pip install ." in run_command(mmskel, *command.split(), cwd=user_directory, status=1)
