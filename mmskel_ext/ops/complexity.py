"""Counting a network's parameters and multiply-adds by layer, with the formulas of PyTorch's FLOP counter.

Convolutions, matrix products, attention and recurrent layers are counted. Normalization, activations, pooling, biases
and embedding lookups are not. A sparse convolution counts the pairs of occupied voxels that its kernel connects.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from mmskel_ext.ops.parity import force_reference_layers

_FLOPS_PER_MULTIPLY_ADD = 2


def _count_recurrent_layer(sequence: Tensor, input_weight: Tensor, hidden_weight: Tensor, *_: Any) -> int:
    return sequence.shape[:-1].numel() * (input_weight.numel() + hidden_weight.numel())


# The multiply-adds of the operators for which PyTorch has no formula, from their positional arguments.
_EXTRA_FORMULAS: dict[Any, Callable[..., int]] = {
    torch.ops.aten.dot: lambda vector, _: vector.numel(),
    torch.ops.aten.mv: lambda matrix, _: matrix.numel(),
    torch.ops.aten.addmv: lambda _, matrix, vector: matrix.numel(),
    torch.ops.aten.mkldnn_rnn_layer: _count_recurrent_layer,
}


class _CountingMode(TorchDispatchMode):
    """Applies the formulas of ``FlopCounterMode``, which is several times slower on a sparse network's many operators.

    Attributes:
        counts: The multiply-adds by module name.
        call_stack: The names of the running modules. An operator counts for the last one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self.call_stack = [""]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports Dynamo, which takes seconds

    def enter_module(self, name: str, *_: Any) -> None:
        self.call_stack.append(name)

    def exit_module(self, *_: Any) -> None:
        self.call_stack.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        output, operator = func(*args, **kwargs or {}), func.overloadpacket
        if operator in flop_registry:
            flops = flop_registry[operator](*args, **kwargs or {}, out_val=output)
            self.counts[self.call_stack[-1]] += flops // _FLOPS_PER_MULTIPLY_ADD
        elif operator in _EXTRA_FORMULAS:
            self.counts[self.call_stack[-1]] += _EXTRA_FORMULAS[operator](*args)
        return output


@dataclass(frozen=True)
class LayerCost:
    """The cost of a module, including its submodules.

    Attributes:
        name: Its path, as in ``named_modules``. That of the root is empty.
        type: The name of its class.
        parameters: Its number of weights. A shared weight is counted under its first name only.
        multiply_adds: Their number in a forward pass.
    """

    name: str
    type: str
    parameters: int
    multiply_adds: int


@contextmanager
def record_multiply_adds(network: nn.Module) -> Iterator[Counter[str]]:
    """Count the multiply-adds in this context, by the name of the innermost running module of ``network``.

    The reference layers run, without gradients. The result's ``total()`` is the sum over all modules.
    """
    mode = _CountingMode()
    with ExitStack() as stack:
        for name, module in network.named_modules():
            stack.enter_context(module.register_forward_pre_hook(partial(mode.enter_module, name)))
            stack.enter_context(module.register_forward_hook(mode.exit_module))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)  # the fused attention operators have no formula
        # In inference mode, composite operators such as linear are not decomposed into those that have a formula.
        with force_reference_layers(), torch.inference_mode(False), torch.no_grad(), mode:
            yield mode.counts


def _sum_over_submodules(counts: Mapping[str, int]) -> Counter[str]:
    """Add each of ``counts``, by dotted name, to that name and all its prefixes."""
    totals: Counter[str] = Counter()
    for name, count in counts.items():
        parts = name.split(".") if name else []
        totals.update({".".join(parts[:depth]): count for depth in range(len(parts) + 1)})
    return totals


def list_layer_costs(network: nn.Module, counts: Mapping[str, int], pass_count: int = 1) -> list[LayerCost]:
    """Return the cost of ``network``, followed by that of each submodule with parameters or multiply-adds.

    Args:
        network: The network.
        counts: The result of ``record_multiply_adds``.
        pass_count: The number of forward passes in ``counts``, over which the multiply-adds are averaged.
    """
    parameters = _sum_over_submodules({name: weight.numel() for name, weight in network.named_parameters()})
    multiply_adds = _sum_over_submodules(counts)
    return [
        LayerCost(name, type(module).__name__, parameters[name], round(multiply_adds[name] / pass_count))
        for name, module in network.named_modules()
        if not name or parameters[name] or multiply_adds[name]
    ]
