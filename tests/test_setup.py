"""The set-up script, the strict handling of skips, a missing onnxruntime, and the telemetry of dependencies."""

import lzma
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mmskel.errors import InputError
from mmskel.io.video import dependencies

ROOT = Path(__file__).parents[1]
CURRENT_VERSION = "{}.{}".format(*sys.version_info)


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def create_venv(tmp_path):
    """Run the script in a project whose ``python3`` and ``.venv`` fail the version check."""
    (tmp_path / "tools").mkdir()
    shutil.copy(ROOT / "tools/create_venv.sh", tmp_path / "tools")
    (tmp_path / ".python-version").write_text(f"{CURRENT_VERSION}\n")
    for path in ("bin/python3", ".venv/bin/python", ".venv/bin/pip"):
        write_script(tmp_path / path, "exit 1")
    for tool in ("cat", "dirname"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    environment = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)}
    command = [shutil.which("sh"), tmp_path / "tools/create_venv.sh"]
    return lambda: subprocess.run(command, env=environment, capture_output=True, text=True)


def test_setup_without_the_required_python_prints_one_sentence_and_keeps_the_venv(create_venv, tmp_path):
    result = create_venv()
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert f"Python {CURRENT_VERSION} was not found" in result.stderr and (tmp_path / ".venv/bin/pip").exists()


@pytest.mark.slow
@pytest.mark.parametrize("path", [f"bin/python{CURRENT_VERSION}", f".pyenv/versions/{CURRENT_VERSION}.1/bin/python"])
def test_setup_replaces_a_venv_of_another_version_once(create_venv, tmp_path, path):
    write_script(tmp_path / path, f'exec "{sys.executable}" "$@"')
    assert create_venv().returncode == 0
    assert CURRENT_VERSION in subprocess.check_output([tmp_path / ".venv/bin/python", "-V"], text=True)
    (tmp_path / ".venv/installed").touch()
    assert create_venv().returncode == 0 and (tmp_path / ".venv/installed").exists()


@pytest.mark.slow
def test_strict_skips_fails_every_skip_but_that_for_hardware(tmp_path):
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('absent_package')")
    (tmp_path / "test_functions.py").write_text(
        "import pytest\n"
        "def test_gpu(): pytest.skip('needs a CUDA device')\n"
        "def test_library(): pytest.skip('needs torch 2.13')\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "strict_skips", "--continue-on-collection-errors"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "PYTEST_ADDOPTS": ""}
    for options, summary in (([], "3 skipped"), (["--strict-skips"], "1 failed, 1 skipped, 1 error")):
        result = subprocess.run([*command, *options], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert summary in result.stdout


@pytest.fixture
def exported_model(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(lzma.decompress((ROOT / "tests/fixtures/export_v1.onnx.xz").read_bytes()))
    return path


def test_commands_name_onnxruntime_if_it_is_missing(mmskel, exported_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for name in list(sys.modules):
        if name.startswith(("mmskel.cli.export", "mmskel_ext.apis.export", "mmskel_ext.export.")):
            monkeypatch.delitem(sys.modules, name)
    for arguments in (["predict", exported_model, "clip.npy"], ["export", "work_dir", "-o", "new.onnx"]):
        assert "needs the package onnxruntime" in mmskel(*arguments, status=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "code", ["import mmskel; mmskel.load_model('model.onnx')", "import mmskel_ext.apis.export"], ids=["load", "export"]
)
def test_onnxruntime_writes_no_telemetry_files(code, exported_model, tmp_path):
    """The environment is minimal, because onnxruntime also disables its telemetry where ``CI`` is set."""
    home = tmp_path / "home"
    home.mkdir()
    environment = {"HOME": str(home), "PYTHONPATH": str(ROOT)}
    check = "import sys; assert 'onnxruntime' in sys.modules"
    subprocess.run([sys.executable, "-c", f"{code}\n{check}"], cwd=tmp_path, env=environment, check=True)
    assert [path for path in home.rglob("*") if "microsoft" in str(path).lower()] == []


@pytest.mark.parametrize("version", ["0.10.35", "1.5.0"])
def test_mediapipe_with_telemetry_needs_an_opt_in(version, monkeypatch):
    monkeypatch.setattr(dependencies, "get_installed_version", lambda _: version)
    monkeypatch.delitem(sys.modules, "mediapipe", raising=False)
    monkeypatch.setattr(dependencies.importlib, "import_module", lambda name: f"imported {name}")
    with pytest.raises(InputError, match=f"MediaPipe {version} .*usage metrics"):
        dependencies.import_video_dependency("mediapipe")
    monkeypatch.setenv("MMSKEL_ALLOW_MEDIAPIPE_TELEMETRY", "1")
    assert dependencies.import_video_dependency("mediapipe") == "imported mediapipe"
