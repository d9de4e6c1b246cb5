"""The sparse interface with Triton convolutions. Kernel maps, pooling and the embedding are the batched engine's."""

from math import prod
from typing import Any

import torch
import triton
from torch import Tensor

from mmskel.errors import InputError
from mmskel_ext.ops.sparse.batched import BatchedLevel
from mmskel_ext.ops.sparse.gpu import kernels
from mmskel_ext.ops.sparse.keys import Shape

DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def get_launch_config(in_channels: int, out_channels: int, dtype: torch.dtype, for_weight: bool) -> dict[str, Any]:
    """Return a kernel's compile-time arguments.

    Args:
        in_channels: The channel count of the gathered features.
        out_channels: The channel count of the output, or of its gradient.
        dtype: The dtype of the operands.
        for_weight: Whether the kernel is ``accumulate_weight_gradient`` instead of ``convolve_pairs``.
    """

    def get_block_size(channels: int, max_size: int) -> int:
        return min(max(triton.next_power_of_2(channels), 16), max_size)

    tile_size, depth = (64, 32) if dtype == torch.float32 else (128, 64)
    block_pairs = depth if for_weight else tile_size
    block_in = get_block_size(in_channels, tile_size if for_weight else depth)
    block_out = get_block_size(out_channels, tile_size)
    return {
        "IN_CHANNELS": in_channels,
        "OUT_CHANNELS": out_channels,
        "BLOCK_PAIRS": block_pairs,
        "BLOCK_IN": block_in,
        "BLOCK_OUT": block_out,
        "PRECISION": "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee",
        "num_warps": 8 if (block_in if for_weight else block_pairs) * block_out >= 128 * 128 else 4,
    }


class TritonLevel(BatchedLevel):
    """Sums are atomic additions, so results on a GPU are not bitwise reproducible."""

    engine_name = "triton"

    def _get_spans(self, kernel_size: Shape, max_length: int) -> Tensor:
        return self._get_cached(
            ("spans", kernel_size, max_length), lambda: self._get_kernel_map(kernel_size).split_into_spans(max_length)
        )

    def _compute_convolution(self, features: Tensor, weight: Tensor, kernel_size: Shape, transposed: bool) -> Tensor:
        _validate_operands(features, weight)
        source, target, *_ = self._get_kernel_map(kernel_size)
        pairs, out_channels = ((target, source), weight.shape[1]) if transposed else ((source, target), weight.shape[2])
        config = get_launch_config(features.shape[1], out_channels, features.dtype, for_weight=False)
        spans = self._get_spans(kernel_size, config["BLOCK_PAIRS"])
        output = features.new_zeros(len(features), out_channels, dtype=torch.float32)
        with torch.cuda.device_of(features):
            kernels.convolve_pairs[len(spans), triton.cdiv(out_channels, config["BLOCK_OUT"])](
                features.contiguous(), weight.contiguous(), output, *pairs, spans, TRANSPOSED=transposed, **config
            )
        return output.to(features.dtype)

    def _compute_weight_gradient(self, features: Tensor, grad_output: Tensor, kernel_size: Shape) -> Tensor:
        _validate_operands(features, grad_output)
        source, target, *_ = self._get_kernel_map(kernel_size)
        in_channels, out_channels = features.shape[1], grad_output.shape[1]
        config = get_launch_config(in_channels, out_channels, features.dtype, for_weight=True)
        # Narrow layers need more programs to fill the GPU.
        spans = self._get_spans(kernel_size, 1024 if in_channels * out_channels <= 128 * 128 else 8192)
        grad_weight = features.new_zeros(prod(kernel_size), in_channels, out_channels, dtype=torch.float32)
        grid = len(spans), triton.cdiv(out_channels, config["BLOCK_OUT"]), triton.cdiv(in_channels, config["BLOCK_IN"])
        with torch.cuda.device_of(features):
            kernels.accumulate_weight_gradient[grid](
                features.contiguous(), grad_output, grad_weight, source, target, spans, **config
            )
        return grad_weight.to(features.dtype)


def _validate_operands(first: Tensor, second: Tensor) -> None:
    if first.dtype not in DTYPES or (first.dtype, first.device) != (second.dtype, second.device):
        raise InputError(
            f"engine='triton' needs float32, float16 or bfloat16 operands of one dtype and device, got {first.dtype} "
            f"on {first.device} and {second.dtype} on {second.device}. Use engine='reference'."
        )
    if not first.is_cuda and isinstance(kernels.convolve_pairs, triton.JITFunction):
        raise InputError(f"engine='triton' needs a GPU, but the model is on {first.device}. Use engine='native'.")
