"""Checks that a fast path computes the function of a Ta-CNN's PyTorch layers, however those were edited.

A copy of the network with random weights runs both ways, and outputs and gradients are compared. A finite sample
cannot reveal a clamp, a branch on a size or a rare random event, so the layers must also call only the operations
that the fast paths implement.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, resolve_name

from mmskel_ext.models.layers.kernels import MapsFunction, get_dropout_rates, remove_border, run_kernels
from mmskel_ext.ops.monitoring import ModuleSnapshot
from mmskel_ext.ops.parity import (
    OUTPUT,
    ParityError,
    collect_output_and_gradients,
    find_mismatch,
    isolate_rng,
    randomize_weights,
    reject_python_rng,
)

OUTPUT_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 5e-3
# Rounding can flip a ReLU or a pool's maximum, which changes gradients but no output. An edit changes them in all.
MAX_SAMPLE_COUNT = 4
_FRAME_COUNT = 31  # odd at every pool

_ELEMENTWISE_OPERATIONS = {Tensor.add, Tensor.mul}
_OPERATIONS = {
    *_ELEMENTWISE_OPERATIONS,
    *(F.conv2d, F.linear, F.max_pool2d, F.relu, F.pad, torch.cat, torch.sigmoid),
    *(Tensor.relu_, Tensor.mean, Tensor.permute, Tensor.flatten, Tensor.unflatten, Tensor.contiguous),
}

Builder = Callable[[Any], MapsFunction]


def _is_implemented(operation: Any, args: tuple) -> bool:
    if operation is Tensor.__getitem__:  # only to insert axes: a slice may be a no-op at the probe's size
        return isinstance(args[1], tuple) and all(index is None or index is ... for index in args[1])
    if operation in _ELEMENTWISE_OPERATIONS:  # a scalar or a mask is not randomized, and may be neutral for now
        return all(isinstance(operand, Tensor) and operand.is_floating_point() for operand in args)
    return operation in _OPERATIONS


class _OperationFilter(TorchFunctionMode):
    """Records operations that no fast path implements, and makes dropout use the kernels' masks.

    Args:
        dropout_masks: For each active dropout in order: its rate, its mask, and whether that includes a ReLU's.
    """

    def __init__(self, dropout_masks: Iterable[tuple[float, Tensor, bool]]) -> None:
        super().__init__()
        self.dropout_masks = list(dropout_masks)
        self.unsupported_operations: list[str] = []
        self.is_paused = False

    def exempt_module(self, module: nn.Module) -> None:
        """Let ``module``, which the fast path calls too, use any operation."""
        module.register_forward_pre_hook(lambda *_: setattr(self, "is_paused", True))
        module.register_forward_hook(lambda *_: setattr(self, "is_paused", False))

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if func is F.dropout and not self.is_paused:
            return self._apply_dropout(args[0], kwargs["p"] * kwargs["training"])
        if not (self.is_paused or _is_implemented(func, args)):
            self.unsupported_operations.append((resolve_name(func) or repr(func)).removesuffix(".__get__"))
        return func(*args, **kwargs or {})

    def _apply_dropout(self, x: Tensor, rate: float) -> Tensor:
        if rate == 0:
            return x
        expected_rate, mask, includes_relu = self.dropout_masks.pop(0) if self.dropout_masks else (0, x, False)
        if rate != expected_rate or mask.shape != x.shape:
            raise ParityError(f"the layers apply a dropout of {rate:g} that the fast path does not")
        if includes_relu:  # the kernels' ReLU must not stand in for one that the layers lack
            mask = mask | (x < 0)
        return x * mask * (1 / (1 - rate) if rate < 1 else 0)


def _copy_with_random_weights(network: Any) -> Any:
    """Return a float32 CPU copy that shares no tensor with ``network`` and communicates with no other rank."""
    norms = network.pose.stem.norm, network.motion.stem.norm
    memo: dict[int, Any] = {id(norm): nn.Identity() for norm in norms if isinstance(norm, nn.SyncBatchNorm)}
    clone = copy.copy(network)  # shallow: the root's hooks may refer to a whole runner
    for table in ("_modules", "_parameters", "_buffers"):
        setattr(clone, table, copy.deepcopy(getattr(network, table), memo))
    randomize_weights(clone.to("cpu", torch.float32).requires_grad_())
    return clone


def _run_both_paths(network: Any, build: Builder | None) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the results of the fast path and of the layers, for new random weights and inputs."""
    clone = _copy_with_random_weights(network)
    shape = 2, 2, _FRAME_COUNT, network.num_joints, network.in_channels
    poses, motion = (x.clone().requires_grad_() for x in torch.randn(shape, dtype=torch.float32))
    inputs = poses, motion, torch.tensor([True, False])
    leaves = {"poses": poses, "motion": motion, **dict(clone.named_parameters())}

    dropout_masks = []
    if build is not None:
        maps = build(clone)(*inputs)
    else:
        from mmskel_ext.ops.kernels.dense.trunk import get_gradient_masks

        padded_maps = run_kernels(clone, *inputs)
        maps, rates = remove_border(padded_maps), get_dropout_rates(clone)
        if any(rates):
            layers = zip(rates, get_gradient_masks(padded_maps), (False, True), strict=False)
            dropout_masks = [layer for layer in layers if layer[0]]
    actual = collect_output_and_gradients(maps, leaves)

    operations = _OperationFilter(dropout_masks)
    for branch in (clone.pose, clone.motion):
        operations.exempt_module(branch.stem)
    snapshot = ModuleSnapshot(clone)
    with operations:
        maps = clone.compute_maps(*inputs)
    if operations.unsupported_operations:
        raise ParityError(f"the layers use {operations.unsupported_operations[0]}, which the fast path does not")
    if snapshot.has_changed():
        raise ParityError("the layers assign attributes in their forward pass")
    return actual, collect_output_and_gradients(maps, leaves)


def _compare_paths(network: Any, build: Builder | None) -> str | None:
    for _ in range(MAX_SAMPLE_COUNT):
        actual, expected = _run_both_paths(network, build)
        if mismatch := find_mismatch({OUTPUT: actual[OUTPUT]}, {OUTPUT: expected[OUTPUT]}, OUTPUT_TOLERANCE):
            break
        if not (mismatch := find_mismatch(actual, expected, GRADIENT_TOLERANCE)):
            break
    return mismatch


def probe_fast_path(network: Any, build: Builder | None, with_gradients: bool) -> str | None:
    """Return why a fast path must not replace ``network.compute_maps``, or None if it may.

    It changes neither ``network`` nor any random generator.

    Args:
        network: A ``TaCNN``.
        build: Builds an inference-only path from a network. None selects the differentiable kernels.
        with_gradients: Whether to compare gradients too. It must be true if dropout is active.
    """
    try:
        with (
            isolate_rng(0),
            reject_python_rng(),
            torch.device("cpu"),
            torch.autocast("cpu", enabled=False),
            torch.inference_mode(False),
            torch.set_grad_enabled(with_gradients),
            torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x),  # masks activation checkpointing's
        ):
            return _compare_paths(network, build)
    except Exception as error:  # an edited network can fail in any way; if its layers do, they raise again later
        return str(error).partition("\n")[0] or type(error).__name__
