"""Enables a GPU fast path only where a probe, in a child process that may crash, found it correct and faster."""

import hashlib
import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import torch
from filelock import FileLock
from torch import nn

from mmskel.errors import InputError
from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.cache import get_cache_path
from mmskel.utils.logging import logger
from mmskel.utils.text import escape_control_characters
from mmskel.utils.versions import get_installed_version
from mmskel_ext.models.adapters.base import BackboneAdapter
from mmskel_ext.ops import sparse

FAST_PATH_TITLES = {"cuda_graph": "CUDA graph", "triton": "Triton kernels"}
PROBE_COMMAND = [sys.executable, "-P", "-m", "mmskel_ext.engine.cuda.probes"]
TIMEOUT_SECONDS = 180
MIN_SPEEDUP = 1.05  # a smaller ratio may be noise


class ProbeResult(msgspec.Struct):
    """A probe's ``failure`` or, without one, the ``ratio`` of the reference path's time to the fast path's."""

    failure: str | None = None
    ratio: float = 0.0

    @property
    def passed(self) -> bool:
        return self.failure is None and self.ratio >= MIN_SPEEDUP

    def __str__(self) -> str:
        reason = self.failure or f"correct, and {self.ratio:.2f} times as fast as the reference path"
        return f"{'on' if self.passed else 'off'} ({reason})"


def get_dtype_name(dtype: torch.dtype) -> str:
    """Return a name such as 'float32'."""
    return str(dtype).removeprefix("torch.")


def enable_fast_paths[Model: nn.Module](
    model: Model, dtype: torch.dtype = torch.float32, may_probe: bool = True
) -> Model:
    """Enable the validated fast paths of the backbones in ``model``, and return it.

    Args:
        model: A model that is already on its device.
        dtype: The precision in which it will compute.
        may_probe: Whether to run a probe for a path without a cached result. Otherwise that path stays off.
    """
    device = next(model.parameters()).device
    for layer in model.modules() if device.type == "cuda" else ():
        if adapter := BackboneAdapter.find_inherited(type(layer)):
            adapter().speed_up(layer, dtype, partial(is_validated, device=device, dtype=dtype, may_probe=may_probe))
    return model


def is_validated(path: str, device: torch.device, dtype: torch.dtype, may_probe: bool = True) -> bool:
    """Return whether to use a fast path, and log the reason.

    Args:
        path: A key of ``FAST_PATH_TITLES``.
        device: The GPU.
        dtype: The precision of the computation.
        may_probe: Whether to run a probe if no result is cached.
    """
    result = (
        get_probe_result(path, device, dtype)
        if may_probe
        else _read_cached_result(_get_cache_file(path, device, dtype))
    )
    if result is None:
        return False
    logger.info("%s in %s: %s.", FAST_PATH_TITLES[path], get_dtype_name(dtype), result)
    return result.passed


def get_probe_result(path: str, device: torch.device, dtype: torch.dtype, recheck: bool = False) -> ProbeResult:
    """Return the cached result for this GPU model and these library versions, or run the probe.

    Args:
        path: A key of ``FAST_PATH_TITLES``.
        device: The GPU.
        dtype: The precision of the computation.
        recheck: Whether to ignore a cached result.
    """
    if path == "triton" and get_installed_version("triton") is None:
        return ProbeResult("Triton is not installed")
    cache_file = _get_cache_file(path, device, dtype)
    if not recheck and (result := _read_cached_result(cache_file)):
        return result
    cache_file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(cache_file.with_suffix(".trial")):  # concurrent runs share one probe
        if not recheck and (result := _read_cached_result(cache_file)):
            return result
        logger.info("Checking the %s in %s, once for this GPU.", FAST_PATH_TITLES[path], get_dtype_name(dtype))
        result = _run_probe_process(path, device, dtype)
        with suppress(InputError, OSError), atomic_write(cache_file) as output:  # a full disk only causes another probe
            output.write(msgspec.json.encode(result))
    return result


def _get_cache_file(path: str, device: torch.device, dtype: torch.dtype) -> Path:
    versions = (
        torch.__version__,
        torch.backends.cudnn.version(),
        get_installed_version("triton"),
        get_installed_version("mmskel_ext"),
    )
    sources = sorted(Path(sparse.__file__).parent.rglob("*.py")) if path == "triton" else []  # a user may edit them
    key = msgspec.json.encode([torch.cuda.get_device_name(device), *map(str, versions)])
    digest = hashlib.sha256(key + b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    return get_cache_path(f"fast_paths/{path}_{get_dtype_name(dtype)}_{digest}.json")


def _read_cached_result(cache_file: Path) -> ProbeResult | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(cache_file.read_bytes(), type=ProbeResult)
    return None


def _run_probe_process(path: str, device: torch.device, dtype: torch.dtype) -> ProbeResult:
    command = [*PROBE_COMMAND, path, str(device), get_dtype_name(dtype)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    try:
        child = subprocess.run(command, env=environment, capture_output=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return ProbeResult(f"the check timed out after {TIMEOUT_SECONDS} seconds")
    if child.returncode == 0:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(_get_last_line(child.stdout), type=ProbeResult)
    error_text = escape_control_characters(_get_last_line(child.stderr).decode(errors="replace")[:200])
    return ProbeResult(f"the check crashed with status {child.returncode}" + (f": {error_text}" if error_text else ""))


def _get_last_line(output: bytes) -> bytes:
    return output.strip().rpartition(b"\n")[2]
