"""Triton kernels over the pairs of a kernel map. Products use the input dtype, and sums are float32 atomic additions.

Program axis 0 selects a row of ``spans``: a kernel offset, and a range of pairs that all belong to it.
"""

import triton
import triton.language as tl


@triton.jit
def convolve_pairs(
    features: tl.tensor,
    weight: tl.tensor,
    output: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    spans: tl.tensor,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    BLOCK_PAIRS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Compute ``output[target] += features[source] @ weight[offset]`` for a span of at most ``BLOCK_PAIRS`` pairs."""
    span = spans + 3 * tl.program_id(0)
    offset, start, stop = tl.load(span), tl.load(span + 1), tl.load(span + 2)
    if start < stop:
        pairs = start + tl.arange(0, BLOCK_PAIRS)
        is_valid = pairs < stop
        rows = features + tl.load(source + pairs, is_valid, 0).to(tl.int64)[:, None] * IN_CHANNELS
        outputs = (tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT))[None, :]
        matrix = weight + offset * IN_CHANNELS * OUT_CHANNELS
        accumulator = tl.full((BLOCK_PAIRS, BLOCK_OUT), 0, tl.float32)
        for input_start in range(0, IN_CHANNELS, BLOCK_IN):
            inputs = input_start + tl.arange(0, BLOCK_IN)
            weight_rows = inputs[:, None]
            indices = outputs * IN_CHANNELS + weight_rows if TRANSPOSED else weight_rows * OUT_CHANNELS + outputs
            left = tl.load(rows + inputs[None, :], is_valid[:, None] & (inputs[None, :] < IN_CHANNELS), 0.0)
            right = tl.load(matrix + indices, (weight_rows < IN_CHANNELS) & (outputs < OUT_CHANNELS), 0.0)
            accumulator = tl.dot(left, right, accumulator, input_precision=PRECISION)
        pointers = output + tl.load(target + pairs, is_valid, 0).to(tl.int64)[:, None] * OUT_CHANNELS + outputs
        tl.atomic_add(pointers, accumulator, is_valid[:, None] & (outputs < OUT_CHANNELS), sem="relaxed")


@triton.jit
def accumulate_weight_gradient(
    features: tl.tensor,
    grad_output: tl.tensor,
    grad_weight: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    spans: tl.tensor,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    BLOCK_PAIRS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Compute ``grad_weight[offset] += features[source].T @ grad_output[target]`` for a span of any length."""
    span = spans + 3 * tl.program_id(0)
    offset, start, stop = tl.load(span), tl.load(span + 1), tl.load(span + 2)
    if start < stop:
        outputs = (tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT))[None, :]
        inputs = (tl.program_id(2) * BLOCK_IN + tl.arange(0, BLOCK_IN))[:, None]
        accumulator = tl.full((BLOCK_IN, BLOCK_OUT), 0, tl.float32)
        for pair_start in range(start, stop, BLOCK_PAIRS):
            pairs = pair_start + tl.arange(0, BLOCK_PAIRS)
            is_valid = pairs < stop
            sources = tl.load(source + pairs, is_valid, 0).to(tl.int64)[None, :]
            targets = tl.load(target + pairs, is_valid, 0).to(tl.int64)[:, None]
            left = tl.load(features + sources * IN_CHANNELS + inputs, is_valid[None, :] & (inputs < IN_CHANNELS), 0.0)
            right_mask = is_valid[:, None] & (outputs < OUT_CHANNELS)
            right = tl.load(grad_output + targets * OUT_CHANNELS + outputs, right_mask, 0.0)
            accumulator = tl.dot(left, right, accumulator, input_precision=PRECISION)
        pointers = grad_weight + (offset * IN_CHANNELS + inputs) * OUT_CHANNELS + outputs
        tl.atomic_add(pointers, accumulator, (inputs < IN_CHANNELS) & (outputs < OUT_CHANNELS), sem="relaxed")
