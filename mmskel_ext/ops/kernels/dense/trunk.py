"""Ta-CNN after its first pool: each branch's convolution, then the two of the trunk, on ``pooled_conv.py``."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmskel_ext.ops.kernels.cpu.threads import run_tasks, split_range
from mmskel_ext.ops.kernels.dense import pooled_conv
from mmskel_ext.ops.kernels.dense.conv_tiles import FILTERS, NO_CORNER, WINDOWS
from mmskel_ext.ops.kernels.dense.pooled_conv import BLOCK
from mmskel_ext.ops.kernels.dense.program import allocate_aligned
from mmskel_ext.ops.kernels.dense.shapes import validate_trunk_parameters

_TASK_WORK = 50_000_000  # maximum multiply-adds of the forward pass in one task


class Layer(NamedTuple):
    """Convolutions side by side, each with an input of its own: ``weights`` (O, 3, 3, I), and all their ``panels``."""

    weights: list[NDArray]
    panels: NDArray
    bias: NDArray


class _SavedActivations(NamedTuple):
    """The values of a layer's forward pass that its backward pass needs."""

    x: NDArray
    corners: NDArray
    scale: float


def pack_layers(parameters: Sequence[Tensor]) -> list[Layer]:
    """Pack ``parameters``, the weight and bias of each convolution: the two branches', then the trunk's."""
    validate_trunk_parameters(parameters)
    weights = [np.ascontiguousarray(weight.detach().numpy().transpose(0, 2, 3, 1)) for weight in parameters[::2]]
    biases, layers = [bias.detach().numpy() for bias in parameters[1::2]], []
    tasks: list[tuple] = []
    for layer_slice in (slice(0, 2), slice(2, 3), slice(3, 4)):
        bias = np.concatenate(biases[layer_slice])
        panels = allocate_aligned(
            len(weights[layer_slice]),
            len(biases[layer_slice.start]) // FILTERS,
            weights[layer_slice.start][0].size,
            FILTERS,
        )
        tasks += zip(weights[layer_slice], panels, strict=True)
        layers.append(Layer(weights[layer_slice], panels.reshape(-1, *panels.shape[2:]), bias))
    run_tasks(pooled_conv.pack_filters, reversed(tasks))
    return layers


def _forward_layer(layer: Layer, x: NDArray, relu: bool, dropout: float) -> tuple[NDArray, _SavedActivations]:
    groups, persons, height, width, channels = x.shape
    if len(layer.weights) != groups or layer.panels.shape[1] != 9 * channels or channels % 32 or width % 4 != 2:
        raise ValueError(f"The kernels cannot convolve {x.shape} with {layer.weights[0].shape}.")
    out = allocate_aligned(persons, height // 2 + 1, width // 2 + 1, len(layer.bias))
    out.fill(0)
    step = _SavedActivations(x, np.empty(out.shape, np.uint8), 1 / (1 - dropout) if dropout < 1 else 0.0)
    seed = int(torch.randint(2**32, ())) if dropout else 0
    activation = relu, seed, int(dropout * (2**32 - 1)), step.scale
    pairs, work = len(layer.panels) * persons, layer.panels[0].size * height * width
    spans = split_range(pairs, max(1, min(_TASK_WORK // work, pairs // torch.get_num_threads())))
    tasks = [
        (*span, pixels) for span, pixels in zip(spans, allocate_aligned(len(spans), 4 * WINDOWS * FILTERS), strict=True)
    ]
    run_tasks(pooled_conv.forward, tasks, x, layer.panels, layer.bias, activation, out, step.corners)
    return out, step


def run_trunk(
    x: NDArray, layers: Sequence[Layer], dropout: Sequence[float] = (0, 0)
) -> tuple[NDArray, list[_SavedActivations]]:
    """From ``run_branches`` to (P, T / 16 + 2, 4, 256), with a border. Dropout follows the first two layers."""
    steps = []
    for index, (layer, dropout_rate) in enumerate(zip(layers, (*dropout, 0), strict=True)):
        out, step = _forward_layer(layer, x, index > 0, dropout_rate)
        steps.append(step)
        x = out[None]
    return out, steps


@lru_cache(maxsize=12)
def _build_window_table(shape: tuple[int, ...], out_shape: tuple[int, ...]) -> NDArray:
    """The table ``windows`` of ``pooled_conv.backward``, for the first person."""
    (height, width, channels), (rows, columns, outputs) = shape, out_shape
    pixels = np.arange(height * width).reshape(height, width)[: 2 * rows - 4, : 2 * columns - 4]
    patches = pixels.reshape(rows - 2, 2, columns - 2, 2).swapaxes(1, 2).reshape(-1, 4)
    output_indices = np.arange(rows * columns).reshape(rows, columns)[1:-1, 1:-1].reshape(-1, 1)
    return np.concatenate([patches * channels, output_indices * outputs], 1)


def _run_backward_task(output: NDArray, for_weight: bool, windows: NDArray, left: int, right: int, *rest: Any) -> None:
    output.fill(0)
    shape = (right - left, BLOCK + 1) if for_weight else (4 * BLOCK, right - left + 1)
    lists = *np.empty((2, shape[0]), np.intp), np.empty(shape, np.intp), np.empty(shape, np.float32)
    pooled_conv.backward(for_weight, windows, left, right, *rest[:3], lists, *rest[3:])


def _backward_layer(layer: Layer, step: _SavedActivations, grad: NDArray) -> tuple[NDArray, list[NDArray]]:
    """Return the gradients of the input and of each convolution's weight and bias."""
    x, (_, persons, _, width, channels) = step.x, step.x.shape
    person_size = [x[0, 0].size] * 4 + [grad[0].size]
    first_windows = _build_window_table(x.shape[2:], grad.shape[1:])
    x_grad, grads = allocate_aligned(*x.shape), []
    tasks: list[tuple] = []
    for group, weight in enumerate(layer.weights):
        outputs = len(weight)
        windows = first_windows + np.multiply.outer(np.arange(persons), person_size)[:, None]
        windows[..., 4] += group * outputs
        weight_grad, bias_grad = allocate_aligned(*weight.shape), np.zeros(outputs, np.float32)
        grads += [weight_grad.transpose(0, 3, 1, 2), bias_grad]
        for left, right in split_range(outputs, -(-outputs * len(x) // torch.get_num_threads())):
            all_windows = windows.reshape(-1, 5)
            tasks.insert(0, (weight_grad[left:right], True, all_windows, left, right, x[group], weight_grad, bias_grad))
        for first, last in split_range(persons, max(1, min(32 * BLOCK // len(first_windows), persons // 2))):
            window_subset = windows[first:last].reshape(-1, 5)
            tasks.append(
                (x_grad[group, first:last], False, window_subset, 0, outputs, weight, x_grad[group], bias_grad)
            )
    run_tasks(_run_backward_task, tasks, grad, step.corners, step.scale, channels, width * channels)
    return x_grad, grads


class Trunk(torch.autograd.Function):
    """``run_trunk`` with gradients. It takes the maps, the dropout, and the parameters of ``pack_layers``."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, dropout: Sequence[float], *parameters: Tensor) -> Tensor:
        ctx.save_for_backward(*parameters)  # so that autograd notices if they change
        ctx.layers = pack_layers(parameters)
        out, ctx.steps = run_trunk(x.detach().contiguous().numpy(), ctx.layers, dropout)
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        _, grad = ctx.saved_tensors, out_grad.contiguous().numpy()[None]
        grads: list[NDArray] = []
        for layer, step in zip(reversed(ctx.layers), reversed(ctx.steps), strict=True):
            grad, layer_grads = _backward_layer(layer, step, grad[0])
            grads[:0] = layer_grads
        return torch.from_numpy(grad), None, *map(torch.from_numpy, grads)


def get_gradient_masks(output: Tensor) -> list[Tensor]:
    """Return, for each layer behind an ``output`` of ``Trunk``, where its ReLU and dropout passed: (P, C, H, W)."""
    steps = output.grad_fn.steps  # type: ignore[union-attr]
    return [torch.from_numpy(step.corners[:, 1:-1, 1:-1] != NO_CORNER).permute(0, 3, 1, 2) for step in steps]
