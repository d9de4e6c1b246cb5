"""A read-only filesystem, simulated by a file at each of Numba's cache directories, which also blocks root."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import mmskel

PACKAGE = Path(mmskel.__file__).parent


@pytest.fixture
def read_only_directory(tmp_path, monkeypatch):
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return tmp_path


def test_sc4d_kernels_compile_without_a_cache(read_only_directory):
    from mmskel_ext.ops.kernels.cpu.jit import compile_kernel

    (read_only_directory / "double.py").write_text("def double(x):\n    return 2 * x\n")
    double = runpy.run_path(str(read_only_directory / "double.py"))["double"]
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(double)
    assert compile_kernel(double)(np.float32(2)) == 4


def test_ntu_scanner_runs_without_a_cache(read_only_directory):
    copy = shutil.copytree(PACKAGE, read_only_directory / "mmskel", ignore=shutil.ignore_patterns("__pycache__"))
    for init in copy.rglob("__init__.py"):
        init.with_name("__pycache__").touch()
    program = (
        "import numpy as np; from mmskel.io.tables import line_scan;"
        "print(line_scan.__file__, line_scan.scan_lines(np.frombuffer(b'1 -2 0.5', np.uint8))[1].tolist())"
    )
    process = subprocess.run([sys.executable, "-c", program], cwd=read_only_directory, capture_output=True, text=True)
    assert process.stdout.startswith(str(copy)) and "[[1.0, -2.0, 0.5]]" in process.stdout, process.stderr


def test_only_one_module_enables_the_numba_cache():
    sources = PACKAGE.parent.glob("mmskel*/**/*.py")
    assert [path for path in sources if "cache=True" in path.read_text()] == [PACKAGE / "utils/jit.py"]
