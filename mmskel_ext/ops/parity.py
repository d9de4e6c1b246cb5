"""Parity checks between a fast path and the reference PyTorch layers that define a network."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

OUTPUT = "the output"

_reference_layers_forced = ContextVar("reference_layers_forced", default=False)


class ParityError(Exception):
    """A fast path does not compute the function of the reference layers. The message is a clause for the log."""


@contextmanager
def force_reference_layers() -> Iterator[None]:
    """Make networks bypass their fused kernels and frozen rewrites in this context, to serve as an oracle."""
    token = _reference_layers_forced.set(True)
    try:
        yield
    finally:
        _reference_layers_forced.reset(token)


def are_reference_layers_forced() -> bool:
    """Return whether the caller is inside ``force_reference_layers``, ``FlopCounterMode`` or ``torch.jit.trace``.

    PyTorch's FLOP counter and MMEngine's, which traces, see only PyTorch's operators and would miss a custom kernel.
    """
    if _reference_layers_forced.get() or torch.jit.is_tracing():
        return True
    return any(type(mode).__module__ == "torch.utils.flop_counter" for mode in _get_current_dispatch_mode_stack())


@contextmanager
def isolate_rng(seed: int) -> Iterator[None]:
    """Seed PyTorch's CPU generator, and restore its state on exit."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def reject_python_rng() -> Iterator[None]:
    """Raise ``ParityError`` if the body draws from the global generator of Python or NumPy, and restore both."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        was_used = random.getstate() != python_state or not all(map(np.array_equal, np.random.get_state(), numpy_state))  # type: ignore[arg-type]
        if was_used:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
    if was_used:
        raise ParityError("the forward pass draws random numbers outside PyTorch")


@torch.no_grad()
def randomize_weights(module: nn.Module) -> None:
    """Overwrite all floating-point parameters and buffers, so that no zero or inactive unit hides a difference.

    Matrices and filters get He-scaled normal values, and vectors get values in [0.5, 1.5], which are valid variances.
    """
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.is_floating_point() and tensor.ndim > 1:
            tensor.copy_(torch.randn(tensor.shape) * (2 / tensor[0].numel()) ** 0.5)
        elif tensor.is_floating_point():
            tensor.copy_(torch.rand(tensor.shape) + 0.5)


def collect_output_and_gradients(output: Tensor, leaves: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return ``output`` under the key ``OUTPUT``, and the gradients of a fixed projection of it.

    Args:
        output: A forward pass's result. Without an autograd graph, no gradient is returned.
        leaves: The inputs and parameters by name. One that ``output`` does not depend on gets a zero gradient.
    """
    results = {OUTPUT: output.detach()}
    leaves = {f"the gradient of {name}": leaf for name, leaf in leaves.items() if leaf.requires_grad}
    if output.requires_grad and leaves:
        direction = torch.arange(output.numel(), device=output.device).sin().to(output.dtype).view(output.shape)
        gradients = torch.autograd.grad(output, list(leaves.values()), direction, materialize_grads=True)
        results.update(zip(leaves, gradients, strict=True))
    return results


def find_mismatch(actual: Mapping[str, Tensor], expected: Mapping[str, Tensor], tolerance: float) -> str | None:
    """Describe the first tensor that differs, or return None if all match.

    Args:
        actual: The fast path's tensors by name.
        expected: The reference's tensors by name.
        tolerance: The maximum norm of a difference, relative to the expected tensor's norm. NaN never matches.
    """
    if unpaired := sorted(actual.keys() ^ expected.keys()):
        return f"only one path computes {unpaired[0]}"
    for name, reference in expected.items():
        if actual[name].shape != reference.shape:
            return f"{name} has shape {tuple(actual[name].shape)}, expected {tuple(reference.shape)}"
        error = float((actual[name].float() - reference.float()).norm() / reference.float().norm().clamp(min=1e-6))
        if not error <= tolerance:
            return f"{name} has a relative error of {error:.2g}"
    return None
