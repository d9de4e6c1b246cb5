"""Selects what computes a Ta-CNN's feature maps: its PyTorch layers, or a fast path that matches them."""

import logging
from collections.abc import Hashable
from threading import RLock
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from mmskel.utils.logging import logger
from mmskel_ext.models.layers.kernels import MapsFunction, build_packed_kernels, remove_border, run_kernels
from mmskel_ext.models.layers.merge import build_merged_layers
from mmskel_ext.models.layers.probe import Builder, probe_fast_path
from mmskel_ext.ops.kernels.cpu.versions import is_numba_supported
from mmskel_ext.ops.kernels.dense.shapes import MIN_FRAMES
from mmskel_ext.ops.monitoring import ModuleSnapshot, WriteMonitor, get_attributes, has_global_hooks, has_hooks
from mmskel_ext.ops.parity import are_reference_layers_forced

Engine = Literal["fused CPU kernels", "merged layers", "PyTorch layers"]

_IGNORED_ATTRIBUTES = ("selector", "init_cfg", "_is_init", "_params_init_info", "process_group")
_MAX_PROBE_RESULTS = 256

_lock = RLock()
_probe_results: dict[Hashable, str | None] = {}  # shared by all networks with the same signature


class EngineStatus(NamedTuple):
    """The engine of a forward pass, and the reason for that choice."""

    engine: Engine
    reason: str


class _Selection(NamedTuple):
    status: EngineStatus
    function: MapsFunction | None = None  # set for a path that holds its own copy of the weights
    log_level: int = logging.INFO


class _CallKind(NamedTuple):
    """The properties of a call on which the choice of engine depends."""

    fits_kernels: bool
    needs_gradients: bool


_EXPORT = _CallKind(fits_kernels=False, needs_gradients=False)
_UNSUPPORTED_INPUT = "the fused kernels need float32 on a CPU"


def _select_layers(reason: str, log_level: int = logging.INFO) -> _Selection:
    return _Selection(EngineStatus("PyTorch layers", reason), None, log_level)


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if isinstance(value, tuple) else isinstance(value, int | float | str | None)


def _find_unmonitored_attribute(network: nn.Module) -> str | None:
    """Return an attribute, such as a list or a patched method, whose effect could change without being reassigned."""
    for path, layer in network.named_modules():
        for name, value in get_attributes(layer).items():
            if name not in _IGNORED_ATTRIBUTES and not _is_immutable(value):
                return f"{path}.{name}".lstrip(".")
    return None


class EngineSelector:
    """Runs a ``TaCNN`` on the fastest engine that ``probe_fast_path`` accepts, and selects again after any change.

    Attributes:
        status: The engine of the latest forward pass outside a tracer and ``force_reference_layers``.
    """

    def __init__(self, is_frozen: bool = False) -> None:
        self.is_frozen = is_frozen
        self.status: EngineStatus | None = None
        self._logged_statuses: set[EngineStatus] = set()
        self._snapshot: ModuleSnapshot | None = None
        self._write_monitor = WriteMonitor(())
        self._selections: dict[_CallKind, _Selection] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the network has other layers and weights, so it starts without selections."""
        return EngineSelector, (self.is_frozen,)

    def freeze(self, network: Any) -> None:
        """Allow paths that copy the weights. The merged layers are built now, since a tracer cannot run a probe."""
        self.is_frozen, self._snapshot = True, None
        self._get_selection(network, _EXPORT)

    def compute_maps(self, network: Any, poses: Tensor, motion: Tensor, present: Tensor) -> Tensor:
        """Return ``network.compute_maps(poses, motion, present)``, from the selected engine."""
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return (self._get_exportable_function() or network.compute_maps)(poses, motion, present)
        if are_reference_layers_forced():
            return network.compute_maps(poses, motion, present)
        selection = self._select_for_call(network, poses, motion)
        self.status = status = selection.status
        if status not in self._logged_statuses:
            self._logged_statuses.add(status)
            logger.log(selection.log_level, "Running on Ta-CNN's %s: %s.", *status)
        if selection.function is None and status.engine == "fused CPU kernels":
            return remove_border(run_kernels(network, poses, motion, present))
        return (selection.function or network.compute_maps)(poses, motion, present)

    def _get_exportable_function(self) -> MapsFunction | None:
        if not torch.compiler.is_exporting() or torch.compiler.is_dynamo_compiling() or are_reference_layers_forced():
            return None
        is_current = _EXPORT in self._selections and not self._is_outdated(is_tracing=True)
        return self._selections[_EXPORT].function if is_current else None

    def _select_for_call(self, network: Any, poses: Tensor, motion: Tensor) -> _Selection:
        if network.engine == "reference":
            return _select_layers("engine is 'reference'")
        if has_global_hooks():
            return _select_layers("a global module hook is registered")
        person_count, frame_count, *pose_shape = poses.shape
        if not person_count or frame_count < MIN_FRAMES or pose_shape != [network.num_joints, network.in_channels]:
            return _select_layers("no fast path supports the input's shape")
        fits_kernels = poses.is_cpu and poses.dtype == motion.dtype == torch.float32 and poses.shape == motion.shape
        if not (fits_kernels or self.is_frozen):
            return _select_layers(_UNSUPPORTED_INPUT)
        needs_gradients = torch.is_grad_enabled() and (
            poses.requires_grad or motion.requires_grad or any(weight.requires_grad for weight in network.parameters())
        )
        return self._get_selection(network, _CallKind(fits_kernels, needs_gradients))

    def _is_outdated(self, is_tracing: bool = False) -> bool:
        return self._snapshot is None or self._snapshot.has_changed(is_tracing) or self._write_monitor.was_written()

    def _get_selection(self, network: Any, kind: _CallKind) -> _Selection:
        with _lock:
            if self._snapshot is None or self._is_outdated():
                self._snapshot, self._selections = ModuleSnapshot(network), {}
                self._write_monitor = WriteMonitor(())
            if kind not in self._selections:
                self._selections[kind] = self._select_engine(network, self._snapshot, kind)
                if any(selection.function for selection in self._selections.values()):
                    self._write_monitor = WriteMonitor(self._snapshot.tensors)
            return self._selections[kind]

    def _select_engine(self, network: Any, snapshot: ModuleSnapshot, kind: _CallKind) -> _Selection:
        if hooked := [path for path, layer in network.named_modules() if path and has_hooks(layer)]:
            return _select_layers(f"{hooked[0]} has a hook")
        if attribute := _find_unmonitored_attribute(network):
            return _select_layers(f"a fast path would not follow {attribute}", logging.WARNING)
        with_gradients = kind.needs_gradients or any(layer.training for layer in network.modules())
        is_inference = self.is_frozen and not with_gradients
        candidates: dict[Engine, Builder | None] = {}
        selection = _select_layers(_UNSUPPORTED_INPUT)
        weights = [tensor for tensor in snapshot.tensors if tensor.is_floating_point()]
        if kind.fits_kernels and all(weight.is_cpu and weight.dtype == torch.float32 for weight in weights):
            selection = _select_layers("the fused kernels do not support this release of Numba")
            if is_numba_supported():
                candidates["fused CPU kernels"] = build_packed_kernels if is_inference else None
        if is_inference:
            candidates["merged layers"] = build_merged_layers

        signature = snapshot.compute_signature(_IGNORED_ATTRIBUTES)
        for index, (engine, build) in enumerate(candidates.items()):
            key = signature, build, with_gradients
            if key not in _probe_results:
                if len(_probe_results) >= _MAX_PROBE_RESULTS:
                    _probe_results.clear()
                _probe_results[key] = probe_fast_path(network, build, with_gradients)
            if _probe_results[key] is None:
                return _Selection(EngineStatus(engine, "they match its PyTorch layers"), build and build(network))
            if index == 0:
                selection = _select_layers(f"the {engine} do not match them ({_probe_results[key]})", logging.WARNING)
        return selection
