"""The layers of CAG and VAG for one person, recorded into a ``Program``.

Each channel is a plane of its own, and vectors run along its pixels. A group of three channels then fills them as
well as any other, and a convolution is a matrix product with shifted planes for rows. Planes are zero-padded.

A layer records its forward pass, and returns its output with a function that records its backward pass. Planes that
are no longer needed are the next to be written, so that the work stays in the cache.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel_ext.ops.kernels.dense.program import Program, round_to_cache_lines
from mmskel_ext.ops.kernels.dense.tiles import Formula

Backward = Callable[[NDArray], NDArray]  # from the output's gradient, which it consumes, to the input's


class Weight(NamedTuple):
    """The address of each element of a parameter, and of its gradient."""

    values: NDArray
    grads: NDArray


class Planes:
    """Maps of ``frames`` x ``width`` pixels, and the layers on them.

    Args:
        program: The program to record into.
        frames: The height of a map.
        width: The width of a map.
        gap: The zero padding after each frame, for kernels wider than one pixel.
        training: Whether a backward pass follows, which needs the maps of the forward pass.
    """

    def __init__(self, program: Program, frames: int, width: int, gap: int, training: bool) -> None:
        self.program, self.training, self.pitch = program, training, width + gap
        self.pixels = np.arange(frames)[:, None] * self.pitch + np.arange(width)
        self.length = round_to_cache_lines(frames * self.pitch)
        self._free: list[int] = []

    def allocate_planes(self, channels: int) -> NDArray:
        """Return the addresses of ``channels`` uninitialized planes."""
        margin = round_to_cache_lines(self.pitch + 1)
        missing = range(channels - len(self._free))
        self._free[:0] = [self.program.allocate(self.length + 2 * margin) + margin for _ in missing]
        self._free, planes = self._free[:-channels], self._free[-channels:]
        return np.array(planes)

    def allocate_zeros(self, channels: int) -> NDArray:
        planes = self.allocate_planes(channels)
        self.program.clear(planes, self.length)
        return planes

    def free_planes(self, planes: NDArray) -> None:
        self._free += planes.tolist()

    def release_after_forward(self, planes: NDArray) -> None:
        """Free ``planes``, unless the backward pass needs them."""
        if not self.training:
            self.free_planes(planes)

    def convolve(
        self, x: NDArray, weight: Weight, bias: Weight | None = None, relu: bool = True
    ) -> tuple[NDArray, Callable[..., NDArray]]:
        """Record a same-size grouped convolution with a bias or a ReLU. The padding of ``x`` must be zero.

        The backward pass leaves the output's gradient to its caller, and adds to ``accumulator`` if one is given.
        """
        program, length = self.program, self.length
        outputs, inputs, height, width = (*weight.values.shape, 1, 1)[:4]
        groups, y = len(x) // inputs, self.allocate_planes(outputs)
        taps = np.add.outer((np.arange(height) - height // 2) * self.pitch, np.arange(width) - width // 2).ravel()
        values, grads = (array.reshape(groups, outputs // groups, inputs, len(taps)) for array in weight)

        def get_patches(planes: NDArray, shifts: NDArray) -> NDArray:
            return np.add.outer(planes, shifts).reshape(groups, -1)

        for target, matrix, source in zip(y.reshape(groups, -1), values, get_patches(x, taps), strict=True):
            program.multiply(target, matrix.reshape(len(target), -1), source, length, relu=relu)
        if bias is not None:
            ones = program.add_constant(1, length)
            program.multiply(y, bias.values[:, None], ones, length, add=True)

        def backward(grad: NDArray, accumulator: NDArray | None = None, needs_input_grad: bool = True) -> NDArray:
            if relu:
                program.map(Formula.WHERE_GREATER, y, length, grad, y)
                grad = y
            if bias is not None:
                program.add_dots(bias.grads[:, None], grad, ones, length)
            x_grad = self.allocate_planes(len(x)) if accumulator is None else accumulator
            for group, (target, source) in enumerate(zip(grad.reshape(groups, -1), get_patches(x, taps), strict=True)):
                program.add_dots(grads[group].reshape(len(target), -1), target, source, length)
                if needs_input_grad:
                    rows, matrix = x_grad.reshape(groups, -1)[group], values[group].swapaxes(0, 1).reshape(inputs, -1)
                    program.multiply(rows, matrix, get_patches(grad, -taps)[group], length, add=accumulator is not None)
            self.free_planes(y)
            return x_grad

        return y, backward

    def convolve_sum(self, x: NDArray, *weights: Weight, bias: Weight | None = None) -> tuple[NDArray, Backward]:
        """Record one convolution, or the sum of two. Each has a ReLU unless there is a bias."""
        parts = [self.convolve(x, weight, bias, relu=bias is None) for weight in weights]
        self.release_after_forward(x)
        y = parts[0][0]
        if len(parts) == 2:
            y = self.allocate_planes(len(y)) if self.training else y
            self.program.map(Formula.SUM, y, self.length, parts[0][0], parts[1][0])
            self.release_after_forward(parts[1][0])

        def backward(grad: NDArray) -> NDArray:
            if len(parts) == 2:
                self.free_planes(y)
            x_grad = parts[0][1](grad)
            for _, part_backward in parts[1:]:
                part_backward(grad, accumulator=x_grad)
            self.free_planes(grad)
            return x_grad

        return y, backward

    def apply_attention(self, x: NDArray, squeeze: Weight, excite: Weight) -> tuple[NDArray, Backward]:
        """Record channel attention. Its two linear layers are convolutions on maps of one pixel."""
        program, length = self.program, self.length
        point, mean_weight = Planes(program, 1, 1, 0, training=True), program.add_constant(1 / self.pixels.size, length)
        mean = point.allocate_zeros(len(x))
        program.add_dots(mean[None], mean_weight, x, length)
        hidden, squeeze_backward = point.convolve(mean, squeeze)
        gate, excite_backward = point.convolve(hidden, excite, relu=False)
        program.sigmoid(gate)
        y = self.allocate_planes(len(x)) if self.training else x
        program.map(Formula.AFFINE, y, length, x, gate)

        def backward(grad: NDArray) -> NDArray:
            self.free_planes(y)
            gate_grad, gate_copy = point.allocate_zeros(len(x)), point.allocate_planes(len(x))
            program.map(Formula.SUM, gate_copy, point.length, gate)  # the convolution's backward pass frees the gate
            for channel in np.arange(len(x))[:, None]:
                program.add_dots(gate_grad[channel, None], grad[channel], x[channel], length)
            program.map(Formula.SIGMOID_GRADIENT, gate_grad, point.length, gate_grad, gate)
            mean_grad = squeeze_backward(excite_backward(gate_grad))
            program.map(Formula.AFFINE, mean_grad, point.length, mean_grad, mean_weight.repeat(len(x)))
            program.map(Formula.AFFINE, grad, length, grad, gate_copy, mean_grad)
            return grad

        return y, backward

    def to_channels_last(self, x: NDArray, addresses: NDArray) -> Backward:
        """Write each pixel's channels side by side at ``addresses`` (frames, width); the last frames may be omitted.

        The backward pass takes the addresses of the gradient.
        """
        program = self.program

        def build_row_table(addresses: NDArray, default_address: int) -> NDArray:
            table = np.full(self.length, default_address)
            table[self.pixels[: len(addresses)]] = addresses
            return table

        program.transpose(build_row_table(addresses, program.allocate(len(x))), x)

        def backward(grad_addresses: NDArray) -> NDArray:
            grad = self.allocate_planes(len(x))
            program.transpose(grad, build_row_table(grad_addresses, program.zeros))
            return grad

        return backward
