"""Binds Ta-CNN's weights to the fused CPU kernels of ``ops/kernels/dense``. Numba is imported on first use."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mmskel_ext.models.layers.stem import compute_inference_stems

# (poses, motion, present) -> the trunk's feature maps, as in ``TaCNN.compute_maps``
MapsFunction = Callable[[Tensor, Tensor, Tensor], Tensor]


def _collect_branch_weights(network: Any, stems: list[Tensor]) -> tuple[list[str], list[Tensor]]:
    """Return the weight names of one branch, and the weights of both."""
    pose, motion = (
        dict([("stem", stem), *branch.cag.named_parameters("cag"), *branch.vag.named_parameters("vag")])
        for branch, stem in zip((network.pose, network.motion), stems, strict=True)
    )
    if list(pose) != list(motion):
        raise ValueError("the fused kernels need branches with the same parameters")
    return list(pose), [*pose.values(), *motion.values()]


def _collect_trunk_parameters(network: Any) -> list[Tensor]:
    convs = network.pose.conv, network.motion.conv, network.trunk[1], network.trunk[5]
    return [parameter for conv in convs for parameter in (conv.weight, conv.bias)]


def get_dropout_rates(network: Any) -> list[float]:
    """Return the rates that the kernels apply before each of the trunk's two convolutions."""
    return [layer.p * layer.training for layer in network.trunk if isinstance(layer, nn.Dropout)]


def remove_border(maps: Tensor) -> Tensor:
    """The kernels' layout (P, H + 2, W + 2, C) -> (P, C, H, W)."""
    return maps[:, 1:-1, 1:-1].permute(0, 3, 1, 2)


def run_kernels(network: Any, poses: Tensor, motion: Tensor, present: Tensor) -> Tensor:
    """Compute ``TaCNN.compute_maps`` with gradients, in the kernels' layout, and in float32 under autocast too."""
    from mmskel_ext.ops.kernels.dense.branches import Branches
    from mmskel_ext.ops.kernels.dense.trunk import Trunk

    stems = [network.pose.stem(poses, present), network.motion.stem(motion, present)]
    names, weights = _collect_branch_weights(network, stems)
    maps = Branches.apply(torch.stack([poses, motion]), names, *weights)
    return Trunk.apply(maps, get_dropout_rates(network), *_collect_trunk_parameters(network))


def build_packed_kernels(network: Any) -> MapsFunction:
    """Return ``TaCNN.compute_maps`` for inference, on a packed copy of ``network``'s current weights."""
    from mmskel_ext.ops.kernels.dense.branches import pack_branches, run_branches
    from mmskel_ext.ops.kernels.dense.trunk import pack_layers, run_trunk

    branches = pack_branches(*_collect_branch_weights(network, compute_inference_stems(network)))
    layers = pack_layers(_collect_trunk_parameters(network))

    def compute_maps(poses: Tensor, motion: Tensor, present: Tensor) -> Tensor:
        maps = run_branches(torch.stack([poses, motion]).numpy(), branches)
        return remove_border(torch.from_numpy(run_trunk(maps, layers)[0]))

    return compute_maps
