"""``mmskel doctor``: print versions, devices and fast paths, and check that training works."""

import argparse
import platform
import textwrap
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec

from mmskel.utils.system import get_cpu_count
from mmskel.utils.text import escape_control_characters
from mmskel.utils.versions import get_installed_version

_PACKAGES = (
    "mmskel_ext mmskel numpy onnxruntime torch mmaction2 mmengine mmcv mmcv-lite numba llvmlite triton MinkowskiEngine "
    "onnx onnxscript c3d h5py pyarrow mediapipe opencv-python opencv-contrib-python opencv-python-headless"
)
_LABEL_WIDTH, _LINE_WIDTH = 14, 110


def run_command(args: argparse.Namespace) -> int:
    """Print the report. Return 1 if an installed component fails, and otherwise 0."""
    _print_row("System", f"{platform.platform()}, {get_cpu_count()} cores")
    _print_row("Python", f"{platform.python_implementation()} {platform.python_version()}")
    versions = (f"{name}=={version}" for name in _PACKAGES.split() if (version := get_installed_version(name)))
    _print_row("Packages", " ".join(versions))
    status = 0
    for component, rows in (("onnxruntime", _check_onnxruntime()), ("Plugin", _check_plugin(args.recheck))):
        try:
            for label, text in rows:
                _print_row(label, text)
        except Exception as error:  # a broken installation can raise any exception, and the report must show it
            _print_row(component, f"does not work. {type(error).__name__}: {error}")
            status = 1
    return status


def _check_onnxruntime() -> Iterator[tuple[str, str]]:
    if find_spec("onnxruntime") is None:
        yield "onnxruntime", "not installed: `export` and exported files are unavailable"
        return
    import_module("onnxruntime")
    yield "onnxruntime", "loads; exported files run on the CPU"


def _check_plugin(recheck: bool) -> Iterator[tuple[str, str]]:
    if find_spec("mmskel_ext") is None:
        yield "Plugin", "not installed: this is the light install, which neither trains nor reads checkpoints"
        return
    from mmskel_ext.apis.doctor import run_diagnostics

    yield from run_diagnostics(recheck)


def _print_row(label: str, text: str) -> None:
    lines = textwrap.wrap(escape_control_characters(text), _LINE_WIDTH - _LABEL_WIDTH, break_on_hyphens=False)
    print(f"{label:<{_LABEL_WIDTH}}" + ("\n" + " " * _LABEL_WIDTH).join(lines), flush=True)
