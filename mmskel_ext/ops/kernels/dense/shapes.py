"""The shapes that Ta-CNN's kernels support. The kernels check no index, so their entry points call these first."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

WIDTH = 32  # output channels of CAG and VAG
MIN_FRAMES = 16  # four pools halve the time axis

_KERNEL_SIZES = {"cag": ((1, 1), (3, 1)), "vag": ((1, 1), (3, 1), (1, 3), (3, 3))}  # limited by the planes' padding
_TRUNK_WEIGHT_SHAPES = ((64, WIDTH, 3, 3), (64, WIDTH, 3, 3), (128, 128, 3, 3), (256, 128, 3, 3))
_TRUNK_SHAPES = [shape for weight_shape in _TRUNK_WEIGHT_SHAPES for shape in (weight_shape, weight_shape[:1])]

Shape = tuple[int, ...]


def _require_shape(is_supported: bool, name: str, shape: Shape) -> None:
    if not is_supported:
        problem = f"do not support {name} of shape {shape}" if shape else f"need {name}, which the network lacks"
        raise ValueError(f"the fused kernels {problem}")


def _validate_grouping_module(shapes: dict[str, Shape], module: str, channel_count: int) -> None:
    """Check the weights of ``module``, 'cag' or 'vag', and remove them from ``shapes``."""

    def pop_convolution(layer: str, input_count: int) -> int:
        name = f"{module}.{layer}.weight"
        shape = shapes.pop(name, ())
        _require_shape(shape[2:] in _KERNEL_SIZES[module] and min(shape) > 0, name, shape)
        _require_shape(input_count % shape[1] == 0 and shape[0] % (input_count // shape[1]) == 0, name, shape)
        return shape[0]

    def pop_exact(suffix: str, expected: Shape) -> None:
        shape = shapes.pop(f"{module}.{suffix}", ())
        _require_shape(shape == expected, f"{module}.{suffix}", shape)

    if f"{module}.lift.weight" in shapes:
        channel_count = pop_convolution("lift", channel_count)
    if f"{module}.attention.gate.0.weight" in shapes:
        pop_exact("attention.gate.0.weight", (channel_count, channel_count))
        pop_exact("attention.gate.2.weight", (channel_count, channel_count))
    output_count = pop_convolution("fine", channel_count)
    if f"{module}.fine.bias" in shapes:
        pop_exact("fine.bias", (output_count,))
    if shape := shapes.get(f"{module}.coarse.weight"):
        _require_shape(pop_convolution("coarse", channel_count) == output_count, f"{module}.coarse.weight", shape)
    if f"{module}.project.weight" in shapes:
        output_count = pop_convolution("project", output_count)
    _require_shape(output_count == WIDTH, f"a {module} output", (output_count,))


def validate_branch_shapes(shapes: Mapping[str, Shape], frame_count: int, joint_count: int, channel_count: int) -> None:
    """Raise ``ValueError`` unless the kernels can run a branch.

    Args:
        shapes: The shape of each weight, by the names of ``pack_branches``.
        frame_count: T of the input.
        joint_count: V of the input.
        channel_count: C of the input.
    """
    input_shape, remaining = (frame_count, joint_count, channel_count), dict(shapes)
    _require_shape(frame_count >= MIN_FRAMES and min(input_shape) > 0, "an input", input_shape)
    stem_shape = remaining.pop("stem")
    _require_shape(stem_shape[1:] == (channel_count + 1,), "a stem", stem_shape)
    _validate_grouping_module(remaining, "cag", stem_shape[0])
    _validate_grouping_module(remaining, "vag", joint_count)
    for name, shape in remaining.items():
        _require_shape(False, name, shape)


def validate_trunk_parameters(parameters: Sequence[Tensor]) -> None:
    """Raise ``ValueError`` unless the kernels can run the convolutions with the ``parameters`` of ``pack_layers``."""
    for parameter, expected in zip(parameters, _TRUNK_SHAPES, strict=True):
        if parameter.shape != expected or parameter.dtype != torch.float32:
            _require_shape(False, f"a {parameter.dtype} convolution parameter", tuple(parameter.shape))
