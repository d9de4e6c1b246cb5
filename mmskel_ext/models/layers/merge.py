"""Rewrites trained layers for export and for inference on a GPU. ``probe.py`` checks that the results are equal.

Corresponding layers of the two branches become one grouped layer, which halves the calls. A module's 30 hidden
channels in groups of 3 or 5 become two blocks of 16, which fill a CPU's vectors and use onnxruntime's blocked kernels.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmskel_ext.models.layers.conv import Conv
from mmskel_ext.models.layers.grouping import WIDTH, ChannelAttention, MapAttendGroupMap
from mmskel_ext.models.layers.kernels import MapsFunction
from mmskel_ext.models.layers.stem import compute_inference_stems


def _pad_width(channel_count: int) -> int:
    """Round ``channel_count`` up to a multiple of ``WIDTH``."""
    return channel_count + -channel_count % WIDTH


def _scatter_channels(weight: Tensor, axis: int, indices: Tensor | None) -> Tensor:
    """Move the channels of ``axis`` to ``indices`` among the padded width, and fill the rest with zeros."""
    if indices is None:
        return weight
    shape = *weight.shape[:axis], _pad_width(len(indices)), *weight.shape[axis + 1 :]
    return weight.new_zeros(shape).index_copy(axis, indices, weight)


def _expand_groups(conv: Conv) -> Tensor:
    """Return the block-diagonal weight of the equivalent convolution without groups."""
    blocks = conv.weight.unflatten(0, (conv.groups, -1)).unsqueeze(2)
    diagonal = torch.eye(conv.groups, device=blocks.device, dtype=blocks.dtype)[:, None, :, None, None, None]
    return (blocks * diagonal).flatten(2, 3).flatten(0, 1)


def _merge_convs(
    convs: Sequence[Conv],
    input_indices: Tensor | None = None,
    output_indices: Tensor | None = None,
    block_count: int = 1,
) -> Conv:
    """Return one convolution of the concatenated inputs of ``convs``, with ``block_count`` groups for each."""
    blocks = []
    for conv in convs:
        dense = _scatter_channels(_scatter_channels(_expand_groups(conv), 0, output_indices), 1, input_indices)
        blocks += [rows.chunk(block_count, 1)[index] for index, rows in enumerate(dense.chunk(block_count))]
    weight, first = torch.cat(blocks), convs[0]
    kernel_size = weight.shape[2], weight.shape[3]
    merged = Conv(len(blocks) * weight.shape[1], len(weight), kernel_size, len(blocks), relu=first.relu)
    merged.weight = nn.Parameter(weight.contiguous(memory_format=torch.channels_last))
    if first.bias is not None:
        merged.bias = nn.Parameter(torch.cat([conv.get_parameter("bias") for conv in convs]))
    return merged


def _merge_grouping_modules(modules: Sequence[MapAttendGroupMap]) -> MapAttendGroupMap:
    """Return one CAG or VAG of the concatenated inputs of ``modules``."""
    merged = copy.deepcopy(modules[0])
    hidden_indices, block_count = None, 1
    if merged.lift is not None:
        block_count = 1 if merged.fine.groups % 2 else 2
        channels = torch.arange(_pad_width(merged.fine.in_channels), device=merged.fine.weight.device)
        hidden_indices = channels.view(block_count, -1)[:, : merged.fine.in_channels // block_count].flatten()
    arguments_by_layer = {
        "lift": (None, hidden_indices, 1),
        "fine": (hidden_indices, hidden_indices, block_count),
        "coarse": (hidden_indices, hidden_indices, 1),
        "project": (hidden_indices, None, 1),
    }
    for name, arguments in arguments_by_layer.items():
        if getattr(merged, name) is not None:
            setattr(merged, name, _merge_convs([getattr(module, name) for module in modules], *arguments))
    if merged.attention is not None:
        merged.attention = ChannelAttention(merged.fine.in_channels)
        for name, _ in list(merged.attention.named_parameters()):
            matrices = (module.get_parameter(f"attention.{name}") for module in modules)
            blocks = (_scatter_channels(_scatter_channels(x, 0, hidden_indices), 1, hidden_indices) for x in matrices)
            layer_path, _, parameter_name = name.rpartition(".")
            setattr(merged.attention.get_submodule(layer_path), parameter_name, nn.Parameter(torch.block_diag(*blocks)))
    return merged


@torch.no_grad()
def build_merged_layers(network: Any) -> MapsFunction:
    """Return ``TaCNN.compute_maps`` for inference, with a merged copy of both branches' current weights."""
    branches = network.pose, network.motion
    merged = copy.deepcopy(network.pose)
    with torch.random.fork_rng([]):
        merged.cag = _merge_grouping_modules([branch.cag for branch in branches])
        merged.vag = _merge_grouping_modules([branch.vag for branch in branches])
        merged.conv = _merge_convs([branch.conv for branch in branches])
    merged.eval().requires_grad_(False)
    stems = compute_inference_stems(network)
    stem_matrix = torch.cat([torch.block_diag(*(stem[:, :-1] for stem in stems)), torch.cat(stems)[:, -1:]], 1)
    trunk = network.trunk

    def compute_maps(poses: Tensor, motion: Tensor, present: Tensor) -> Tensor:
        return trunk(merged(torch.cat([poses, motion], -1), stem_matrix))

    return compute_maps
