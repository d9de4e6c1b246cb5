"""The cache key of a traced graph that contains no weights."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import onnxruntime

import mmskel
import mmskel_ext

_PACKAGE_DIRECTORIES = [Path(package.__path__[0]) for package in (mmskel, mmskel_ext)]
_TRACING_LIBRARIES = ("torch", "onnx", "onnx-ir", "onnxscript")


def compute_code_hash() -> str:
    """Hash all source files of both packages, and the versions of the libraries that trace and optimize a graph.

    No file is selected or identified by its path, so code that is moved or renamed stays covered.
    """
    sources = (path for directory in _PACKAGE_DIRECTORIES for path in directory.rglob("*.py") if path.is_file())
    digests = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in sources)
    versions = [*map(version, _TRACING_LIBRARIES), onnxruntime.__version__]  # it has several distribution names
    return hashlib.sha256(" ".join([*digests, *versions]).encode()).hexdigest()[:16]
