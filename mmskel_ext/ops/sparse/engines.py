"""Engine selection. Numba, Triton, MinkowskiEngine and onnxscript are imported on first use."""

import warnings
from collections.abc import Container
from functools import cache
from importlib.util import find_spec

import torch

from mmskel.errors import InputError
from mmskel.utils.logging import logger
from mmskel_ext.ops.kernels.cpu.versions import is_numba_supported
from mmskel_ext.ops.parity import are_reference_layers_forced
from mmskel_ext.ops.sparse.batched import BatchedLevel
from mmskel_ext.ops.sparse.level import Level
from mmskel_ext.ops.sparse.parity import find_mismatched_operation

ENGINES = ("native", "batched", "reference", "minkowski", "triton")
_OPTIONAL_DEPENDENCIES = {
    "minkowski": ("MinkowskiEngine", "python tools/build_minkowski.py"),
    "triton": ("triton", "pip install triton"),
}


def validate_engine(engine: str) -> None:
    """Raise ``InputError`` if ``engine`` is unknown or its package is not installed."""
    if engine not in ENGINES:
        raise InputError(f"engine must be one of {', '.join(ENGINES)}, got {engine!r}.")
    if engine in _OPTIONAL_DEPENDENCIES:
        package, command = _OPTIONAL_DEPENDENCIES[engine]
        if find_spec(package) is None:
            raise InputError(f"engine={engine!r} needs {package}. Install it with `{command}`, or use engine='native'.")


def validate_sparse_device(device: torch.device) -> None:
    """Raise ``InputError`` for MPS, whose int64 ``unique`` and ``scatter_reduce`` are reported wrong or missing."""
    if device.type == "mps":
        raise InputError("SC4D cannot run on a Mac's GPU (mps). Use `mmskel` or its runner, with --device cpu.")


def level_type(
    engine: str, device: torch.device, dtype: torch.dtype, triton_types: Container[torch.dtype] = ()
) -> type[Level]:
    """Return the ``Level`` class that implements ``engine``, verified against the reference implementation.

    If an operation of ``Level`` has been modified and the engine no longer computes the same function, ``native``
    falls back to ``Level`` with a warning, and any other engine raises ``InputError``.

    Args:
        engine: One of ``ENGINES``.
        device: The device of the weights.
        dtype: The dtype of the weights. The current autocast state is taken into account too.
        triton_types: The compute dtypes for which ``native`` selects Triton on a CUDA device.
    """
    level_class = select_level_type(engine, device, dtype, triton_types)
    if torch.compiler.is_exporting():  # ONNX operators have no values here; `export` verifies the finished graph
        return level_class
    if are_reference_layers_forced():
        return Level
    if level_class is not Level and (operation := find_mismatched_operation(level_class, device)):
        message = f"The {level_class.engine_name} engine does not match Level.{operation} in {Level.__module__}"
        if engine != "native":
            raise InputError(f"{message}. Use engine='reference', or apply the same change to {level_class.__name__}.")
        warnings.warn(f"{message}, so the slower reference engine runs instead.", stacklevel=1)
        level_class = Level
    _log_engine(level_class.engine_name)
    return level_class


def select_level_type(
    engine: str, device: torch.device, dtype: torch.dtype, triton_types: Container[torch.dtype] = ()
) -> type[Level]:
    """Return the class that ``level_type`` verifies for the same arguments, without running it."""
    validate_engine(engine)
    validate_sparse_device(device)
    if torch.compiler.is_exporting():
        from mmskel_ext.ops.sparse.onnx.level import OnnxLevel

        return OnnxLevel
    if engine == "native" and device.type == "cpu" and dtype == torch.float32 and is_numba_supported():
        from mmskel_ext.ops.sparse.cpu.level import Bfloat16Level, NumbaLevel

        uses_bfloat16 = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
        return Bfloat16Level if uses_bfloat16 else NumbaLevel
    if engine == "minkowski":
        from mmskel_ext.ops.sparse.minkowski import MinkowskiLevel

        return MinkowskiLevel
    compute_dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else dtype
    if engine == "triton" or (engine == "native" and device.type == "cuda" and compute_dtype in triton_types):
        from mmskel_ext.ops.sparse.gpu.level import TritonLevel

        return TritonLevel
    return BatchedLevel if engine == "batched" or (engine == "native" and device.type != "cpu") else Level


@cache
def _log_engine(engine_name: str) -> None:
    logger.info("Running on the %s engine for sparse convolutions.", engine_name)
