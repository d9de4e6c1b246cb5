"""A branch of Ta-CNN from its input to its first pool: the stem, CAG, VAG and a 2x2 maximum.

Layer by layer over a batch, these narrow maps would be bound by memory. Here each person passes through all the
layers while the maps are in the cache. Nothing is kept for the backward pass, which computes the maps again.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmskel_ext.ops.kernels.cpu.threads import run_tasks
from mmskel_ext.ops.kernels.dense.planes import Backward, Planes, Weight
from mmskel_ext.ops.kernels.dense.program import Program, allocate_aligned, round_to_cache_lines
from mmskel_ext.ops.kernels.dense.shapes import WIDTH, validate_branch_shapes
from mmskel_ext.ops.kernels.dense.tiles import Formula

_TASK_PIXELS = 6400  # frames x joints in one task, independent of the thread count, since task gradients are summed
_EMPTY = np.empty(0, np.float32)

Parameters = tuple[tuple[str, tuple[int, ...]], ...]  # the name and shape of each


class PackedWeights(NamedTuple):
    """The parameters of several branches, each branch's in one row of ``values``."""

    parameters: Parameters
    values: NDArray


def pack_branches(names: Sequence[str], weights: Sequence[Tensor]) -> PackedWeights:
    """``weights`` are those that ``names`` lists, for one branch after another.

    They are ``stem``, a matrix with the bias as its last column, and the parameters of ``cag`` and ``vag``.
    """
    arrays = [weight.detach().numpy() for weight in weights]
    shapes, branch_count = [array.shape for array in arrays], len(weights) // len(names)
    if shapes != shapes[: len(names)] * branch_count:
        raise ValueError("the fused kernels need branches with equal weight shapes")
    values = np.concatenate([array.ravel() for array in arrays], dtype=np.float32)
    parameters = tuple(zip(names, shapes, strict=False))
    return PackedWeights(parameters, values.reshape(branch_count, -1))


def _record_grouping_module(
    planes: Planes, x: NDArray, weights: dict[str, Weight], name: str
) -> tuple[NDArray, Backward]:
    """Record the layers of CAG or VAG for which ``weights`` has entries under ``name``."""
    module_weights = {key.removeprefix(f"{name}."): weight for key, weight in weights.items()}
    passes = []

    def record_layer(output: NDArray, backward: Backward) -> NDArray:
        passes.append(backward)
        return output

    if "lift.weight" in module_weights:
        x = record_layer(*planes.convolve_sum(x, module_weights["lift.weight"]))
    if "attention.gate.0.weight" in module_weights:
        x = record_layer(
            *planes.apply_attention(
                x, module_weights["attention.gate.0.weight"], module_weights["attention.gate.2.weight"]
            )
        )
    grouped = [module_weights[key] for key in ("fine.weight", "coarse.weight") if key in module_weights]
    x = record_layer(*planes.convolve_sum(x, *grouped, bias=module_weights.get("fine.bias")))
    if "project.weight" in module_weights:
        x = record_layer(*planes.convolve_sum(x, module_weights["project.weight"]))

    def backward(grad: NDArray) -> NDArray:
        for layer_backward in reversed(passes):
            grad = layer_backward(grad)
        return grad

    return x, backward


class _Branch:
    """The program for one shape of input (T, V, C): the forward pass or, in ``training``, both passes."""

    def __init__(self, parameters: Parameters, shape: tuple[int, ...], training: bool, input_grad: bool) -> None:
        frames, joints, coords = shape
        validate_branch_shapes(dict(parameters), frames, joints, coords)
        program = self.program = Program(round_to_cache_lines(frames * max(joints, WIDTH + 1)))
        cag, vag = Planes(program, frames, joints, 0, training), Planes(program, frames, WIDTH, 1, training)
        weights = self._allocate_weights(parameters)
        source = self._allocate_block(*shape)
        self.out_shape = frames // 2 + 2, WIDTH // 2 + 2, WIDTH
        out, out_grad = self._allocate_block(*self.out_shape), self._allocate_block(*self.out_shape)

        x = np.array([program.allocate(cag.length) for _ in range(coords)])
        program.move(cag.pixels[..., None] + x, source)
        ones = program.add_constant(1, frames * joints)
        stem, stem_backward = cag.convolve(np.concatenate([x, ones]), weights["stem"])
        y, cag_backward = _record_grouping_module(cag, stem, weights, "cag")

        by_joint, frame_starts = vag.allocate_zeros(joints), vag.pixels[:, :1]
        swap_backward = cag.to_channels_last(y, frame_starts + by_joint)
        y, vag_backward = _record_grouping_module(vag, by_joint, weights, "vag")

        pixels = self._allocate_block(frames // 2 * 2, WIDTH, WIDTH)[..., 0]
        unpool = vag.to_channels_last(y, pixels)
        pool_backward = self._record_pooling(pixels, out[1:-1, 1:-1, 0])
        if not training:
            self.ports = source.item(0), out_grad.item(0), out.item(0)
            return

        grad = vag_backward(unpool(pool_backward(out_grad[1:-1, 1:-1, 0])))
        grad = stem_backward(cag_backward(swap_backward(frame_starts + grad)), needs_input_grad=input_grad)
        if input_grad:
            program.move(source, cag.pixels[..., None] + grad[:coords])
        self.ports = source.item(0), out_grad.item(0), source.item(0)

    def _allocate_block(self, *shape: int) -> NDArray:
        return self.program.allocate(math.prod(shape)) + np.arange(math.prod(shape)).reshape(shape)

    def _allocate_weights(self, parameters: Parameters) -> dict[str, Weight]:
        sizes = [math.prod(shape) for _, shape in parameters]
        block = self._allocate_block(2, sum(sizes))
        self.values, self.grads = (slice(row[0], row[-1] + 1) for row in block)
        parts = np.split(block, np.cumsum(sizes[:-1]), axis=1)
        return {name: Weight(*part.reshape(2, *shape)) for (name, shape), part in zip(parameters, parts, strict=True)}

    def _record_pooling(self, pixels: NDArray, out: NDArray) -> Backward:
        """The maximum of neighboring pixels, then of neighboring frames. Gradients replace the maps."""
        program, halved = self.program, self._allocate_block(len(pixels), WIDTH // 2, WIDTH)[..., 0]
        across = pixels[:, ::2].ravel(), pixels[:, 1::2].ravel(), WIDTH
        down = halved[::2, 0], halved[1::2, 0], WIDTH // 2 * WIDTH
        for target, (first, second, columns) in ((halved.ravel(), across), (out[:, 0], down)):
            program.map(Formula.MAXIMUM, target, columns, first, second)

        def backward(out_grad: NDArray) -> NDArray:
            for grad, (first, second, columns) in ((out_grad[:, 0], down), (halved.ravel(), across)):
                program.map(Formula.WHERE_GREATER, second, columns, grad, second, first)
                program.map(Formula.DIFFERENCE, first, columns, grad, second)
            return pixels

        return backward

    def run(self, weights: NDArray, inputs: NDArray, grads: NDArray, out: NDArray) -> NDArray:
        """Run one person for each row of ``inputs``, and return the sum of their gradients for ``weights``."""
        with self.program.borrow_memory() as memory:
            memory[self.values], memory[self.grads] = weights, 0
            self.program.run(memory, inputs, grads, out, self.ports)
            return memory[self.grads].copy()


_get_branch = lru_cache(maxsize=8)(_Branch)


def _run_tasks(branch: _Branch, weights: PackedWeights, inputs: NDArray, *other_arrays: NDArray) -> list[NDArray]:
    branches, persons, frames, joints, _ = inputs.shape
    arrays = [np.ascontiguousarray(array).reshape(branches, persons, -1) for array in (inputs, *other_arrays)]
    count = max(1, min(_TASK_PIXELS // (frames * joints), persons // 4))
    tasks = [
        (weights.values[index], *(array[index, first : first + count] for array in arrays))
        for index in range(branches)
        for first in range(0, persons, count)
    ]
    return run_tasks(branch.run, tasks)


def run_branches(inputs: NDArray, weights: PackedWeights) -> NDArray:
    """(branches, P, T, V, C) -> (branches, P, T / 2 + 2, 18, 32): channels last, with a border of zeros."""
    if inputs.dtype != np.float32 or len(inputs) != len(weights.values):
        raise ValueError(f"the fused kernels need one float32 input for each branch, got {inputs.dtype} {inputs.shape}")
    branch = _get_branch(weights.parameters, inputs.shape[2:], False, False)
    out = allocate_aligned(*inputs.shape[:2], *branch.out_shape)
    _run_tasks(branch, weights, inputs, _EMPTY, out)
    return out


class Branches(torch.autograd.Function):
    """``run_branches`` with gradients. It takes the inputs, then the arguments of ``pack_branches``, unpacked."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, names: Sequence[str], *weights: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, *weights)
        ctx.packed = pack_branches(names, weights)
        return torch.from_numpy(run_branches(inputs.detach().numpy(), ctx.packed))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, *weights), needs_input_grad = ctx.saved_tensors, ctx.needs_input_grad[0]
        branch = _get_branch(ctx.packed.parameters, tuple(inputs.shape[2:]), True, needs_input_grad)
        input_grad = allocate_aligned(*inputs.shape) if needs_input_grad else _EMPTY
        partial_grads = np.stack(_run_tasks(branch, ctx.packed, inputs.detach().numpy(), grad.numpy(), input_grad))
        totals = torch.from_numpy(partial_grads.reshape(len(inputs), -1, partial_grads.shape[1]).sum(1).ravel())
        parts = totals.split([weight.numel() for weight in weights])
        grads = [torch.empty_like(w).copy_(part.view(w.shape)) for w, part in zip(weights, parts, strict=True)]
        return torch.from_numpy(input_grad) if needs_input_grad else None, None, *grads
