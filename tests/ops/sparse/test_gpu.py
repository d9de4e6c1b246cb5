"""The Triton engine: on CUDA where there is one, and otherwise in Triton's interpreter."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ops.sparse.sparse_cases import (
    GPU,
    check_convolution,
    make_level,
    make_voxels,
    needs_cuda,
    needs_triton,
    one_thread,  # noqa: F401
    run_python,
    voxel_batches,
)

from mmskel.errors import InputError

pytestmark = needs_triton


@settings(max_examples=8)
@given(voxel_batches(60), st.tuples(*[st.integers(1, 3)] * 4), st.integers(1, 9), st.integers(1, 19))
@example(make_voxels([0]), (1, 1, 3, 1), 2, 3)
@example(make_voxels([1], -1), (2, 1, 1, 2), 1, 1)
@example(make_voxels([1100, 0, 9], -3), (1, 1, 2, 1), 2, 3)
def test_convolution(voxels, kernel_size, in_channels, out_channels):
    check_convolution("triton", voxels.to(GPU), kernel_size, in_channels, out_channels)


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float32, 1e-5), (torch.float16, 2e-3), pytest.param(torch.bfloat16, 2e-2, marks=needs_cuda)],
)
@pytest.mark.parametrize(("in_channels", "out_channels"), [(32, 64), (131, 150)])
def test_wide_layers_in_each_precision(dtype, tolerance, in_channels, out_channels):
    voxels = make_voxels([70, 75], cube_size=3).to(GPU)
    check_convolution("triton", voxels, (1, 1, 1, 3), in_channels, out_channels, dtype, tolerance)


def test_autocast_multiplies_in_half_and_keeps_float32_gradients():
    level = make_level("triton", make_voxels([9]).to(GPU))
    weight = torch.ones(1, 4, 2, device=GPU, requires_grad=True)
    with torch.autocast(GPU, torch.float16):
        output = level.convolve(torch.ones(9, 4, device=GPU), weight, (1, 1, 1, 1))
    output.sum().backward()
    assert output.dtype == torch.float16 and (output == 4).all()
    assert weight.grad.dtype == torch.float32 and (weight.grad == 9).all()


def test_float64_is_rejected():
    with pytest.raises(InputError, match="engine='reference'"):
        check_convolution("triton", make_voxels([2]).to(GPU), (1, 1, 1, 1), 1, 1, torch.float64)


COMPILE_SCRIPT = """
import pytest, torch, triton
from triton.backends.compiler import GPUTarget
from ops.sparse.sparse_cases import check_convolution, make_voxels
from mmskel_ext.ops.sparse.gpu import kernels, level

with pytest.raises(ValueError, match="needs a GPU"):
    check_convolution("triton", make_voxels([2]), (1, 1, 1, 1), 1, 1)

for name, dtype, in_channels, out_channels in (
    ("fp16", torch.float16, 512, 512), ("bf16", torch.bfloat16, 32, 64), ("fp32", torch.float32, 50, 7)
):
    for function, extra in (
        (kernels.convolve_pairs, {"TRANSPOSED": False}), (kernels.convolve_pairs, {"TRANSPOSED": True}),
        (kernels.accumulate_weight_gradient, {}),
    ):
        constants = level.get_launch_config(in_channels, out_channels, dtype, for_weight=not extra) | extra
        options = {"num_warps": constants.pop("num_warps")}
        pointers = [f"*{name}", f"*{name}", "*fp32", "*i32", "*i32", "*i64"]
        signature = dict(zip(function.arg_names, pointers + ["constexpr"] * len(constants), strict=True))
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(pointers))}
        source = triton.compiler.ASTSource(function, signature, constants, aligned)
        binary = triton.compile(source, GPUTarget("cuda", 90, 32), options)
        assert binary.asm["cubin"] and binary.metadata.shared <= 227 * 1024
        print("mma" in binary.asm["ptx"])
"""


def test_kernels_compile_for_sm_90_with_tensor_cores_for_half_types_only():
    assert run_python(COMPILE_SCRIPT, TRITON_INTERPRET="0") == ["True"] * 6 + ["False"] * 3
