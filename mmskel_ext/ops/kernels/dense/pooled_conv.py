"""Kernels for a dense 3x3 convolution with the 2x2 max pool, ReLU and dropout after it.

The pool passes a gradient to one pixel in four, and the ReLU and dropout to fewer still. The backward pass lists
those entries and multiplies only them, which is at most a quarter of a dense convolution's work.

Maps are (P, H + 2, W + 2, C): channels last, with a border of zeros. C is a multiple of 32, and W of 4.
"""

import numpy as np
from numpy import ndarray

from mmskel_ext.ops.kernels.cpu.jit import compile_kernel
from mmskel_ext.ops.kernels.cpu.simd import get_pointer, transpose_square
from mmskel_ext.ops.kernels.cpu.vectors import LANES
from mmskel_ext.ops.kernels.dense.conv_tiles import (
    FILTERS,
    NO_CORNER,
    STRIP,
    WINDOWS,
    add_rows,
    convolve_windows,
    pool_window,
)

BLOCK = 32  # windows whose gradients are listed at a time, so that their patches stay in the first-level cache


@compile_kernel
def pack_filters(weight: ndarray, panels: ndarray) -> None:
    """(O, 3, 3, I) -> (O / FILTERS, 9 * I, FILTERS)."""
    depth = panels.shape[1]
    for channel in range(0, len(weight), LANES):
        panel = channel // FILTERS * depth * FILTERS + channel % FILTERS
        for tap in range(0, depth, LANES):
            transpose_square(
                get_pointer(weight, channel * depth + tap),
                depth,
                get_pointer(panels, panel + tap * FILTERS),
                FILTERS,
                False,
            )


@compile_kernel
def forward(
    first: int,
    last: int,
    pixels: ndarray,
    x: ndarray,
    panels: ndarray,
    bias: ndarray,
    activation: tuple,
    out: ndarray,
    corners: ndarray,
) -> None:
    """Compute pairs ``first:last`` of (panel of filters, person). ``x`` has a leading axis, for groups of filters."""
    groups, persons, height, width, channels = x.shape
    _, out_height, out_width, outputs = out.shape
    relu, seed, drop_threshold, scale = activation
    for pair in range(first, last):
        panel, person = divmod(pair, persons)
        top = (panel * groups // len(panels) * persons + person) * height
        filters = get_pointer(panels, panel * panels.shape[1] * FILTERS)
        for row in range(out_height - 2):
            for column in range(0, out_width - 2, WINDOWS):
                patch = get_pointer(x, ((top + 2 * row) * width + 2 * column) * channels)
                convolve_windows(patch, channels, width * channels, filters, get_pointer(pixels, 0))
                pixel = (person * out_height + row + 1) * out_width + column + 1
                for window in range(WINDOWS):
                    for lane in range(0, FILTERS, LANES):
                        window_pixels, channel = (
                            get_pointer(pixels, 4 * window * FILTERS + lane),
                            panel * FILTERS + lane,
                        )
                        offset = (pixel + window) * outputs + channel
                        pool_window(
                            window_pixels,
                            get_pointer(bias, channel),
                            relu,
                            seed,
                            drop_threshold,
                            scale,
                            get_pointer(out, 0),
                            get_pointer(corners, 0),
                            offset,
                        )


@compile_kernel
def backward(
    for_weight: bool,
    windows: ndarray,
    left: int,
    right: int,
    dense: ndarray,
    out: ndarray,
    bias_grad: ndarray,
    lists: tuple,
    grad: ndarray,
    corners: ndarray,
    scale: float,
    channels: int,
    pitch: int,
) -> None:
    """Add the contribution of some windows and the output channels ``left:right`` to the gradient ``out``.

    A row of ``windows`` holds the offsets of its four patches in the input, and then its own in ``grad``. Each entry of
    ``grad`` links a filter and the argmax patch. For the weight's gradient, a filter lists the patches that it sums;
    for the input's, a patch lists filters. ``dense`` holds what is listed: the input, or the weight.
    """
    counts, targets, sources, factors = lists
    span, capacity = 3 * channels, factors.shape[1]
    source_pitch, target_pitch = (pitch, span) if for_weight else (span, pitch)
    for first in range(0, len(windows), BLOCK):
        size = min(BLOCK, len(windows) - first)
        list_count = right - left if for_weight else 4 * size
        for index in range(list_count):
            counts[index] = 0
            targets[index] = (left + index) * 3 * span if for_weight else windows[first + index // 4, index % 4]
        for window in range(size):
            offsets = get_pointer(windows, 5 * (first + window))
            argmaxes, values = get_pointer(corners, offsets[4]), get_pointer(grad, offsets[4])
            for channel in range(left, right):
                corner = argmaxes[channel] % NO_CORNER
                factor = values[channel] * (np.float32(scale) * np.float32(argmaxes[channel] != NO_CORNER))
                if for_weight:
                    index, source = channel - left, offsets[corner]
                    get_pointer(bias_grad, 0)[channel] += factor
                else:
                    index, source = 4 * window + corner, channel * 3 * span
                count = get_pointer(counts, 0)[index]
                get_pointer(sources, index * capacity)[count], get_pointer(factors, index * capacity)[count] = (
                    source,
                    factor,
                )
                get_pointer(counts, 0)[index] = count + (factor != 0)
        for row in range(3):
            for column in range(0, span, STRIP):
                strip = get_pointer(dense, row * source_pitch + column)
                for index in range(list_count):
                    target = get_pointer(out, targets[index] + row * target_pitch + column)
                    add_rows(
                        target,
                        strip,
                        get_pointer(sources, index * capacity),
                        get_pointer(factors, index * capacity),
                        counts[index],
                    )
