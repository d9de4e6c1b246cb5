"""Single-pass kernels over feature rows: embedding and max pooling. Each task processes rows ``start:stop``."""

import numpy as np
from numpy import ndarray

from mmskel_ext.ops.kernels.cpu.jit import compile_kernel


@compile_kernel
def embed_rows(start: int, stop: int, index: ndarray, weight: ndarray, table: ndarray, output: ndarray) -> None:
    """Write ``output[row] = sum_k weight[row, k] * table[index[row, k]]``."""
    for row in range(start, stop):
        for channel in range(output.shape[1]):
            output[row, channel] = 0
        for term in range(index.shape[1]):
            entry, coefficient = index[row, term], weight[row, term]
            if coefficient != 0:
                for channel in range(output.shape[1]):
                    output[row, channel] += coefficient * table[entry, channel]


@compile_kernel
def compute_embedding_gradient(
    start: int, stop: int, index: ndarray, weight: ndarray, grad_output: ndarray, entry_count: int
) -> ndarray:
    """Return the contribution (entry_count, C) of these rows to the gradient of the table."""
    grad_table = np.zeros((entry_count, grad_output.shape[1]), np.float32)
    for row in range(start, stop):
        for term in range(index.shape[1]):
            entry, coefficient = index[row, term], weight[row, term]
            if coefficient != 0:
                for channel in range(grad_output.shape[1]):
                    grad_table[entry, channel] += coefficient * grad_output[row, channel]
    return grad_table


@compile_kernel
def pool_rows(
    start: int, stop: int, child_starts: ndarray, children: ndarray, features: ndarray, output: ndarray, argmax: ndarray
) -> None:
    """Write to row r the maximum and first argmax of rows ``children[child_starts[r] : child_starts[r + 1]]``."""
    for row in range(start, stop):
        child = children[child_starts[row]]
        for channel in range(output.shape[1]):
            output[row, channel], argmax[row, channel] = features[child, channel], 0
        for position in range(1, child_starts[row + 1] - child_starts[row]):
            child = children[child_starts[row] + position]
            for channel in range(output.shape[1]):
                value, maximum, max_position = features[child, channel], output[row, channel], argmax[row, channel]
                is_greater = (value > maximum) | (value != value)  # NaN propagates
                output[row, channel] = value if is_greater else maximum
                argmax[row, channel] = np.uint8(position) if is_greater else max_position


@compile_kernel
def compute_pooling_gradient(
    start: int,
    stop: int,
    child_starts: ndarray,
    children: ndarray,
    grad_output: ndarray,
    argmax: ndarray,
    grad_features: ndarray,
) -> None:
    """Write ``grad_output`` to the children that ``argmax`` names, and zero to the others."""
    for row in range(start, stop):
        for position in range(child_starts[row + 1] - child_starts[row]):
            child = children[child_starts[row] + position]
            for channel in range(grad_features.shape[1]):
                value = grad_output[row, channel]
                grad_features[child, channel] = value if argmax[row, channel] == np.uint8(position) else np.float32(0)
