"""Muon (Jordan et al., 2024) for convolution kernels, which PyTorch's Muon rejects, and AdamW for other weights.

Ta-CNN has no normalization after its first layer, and converges in far fewer epochs with orthogonalized updates.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import torch
from mmaction.registry import OPTIMIZERS

from mmskel_ext.engine.optim.precision import get_optimizer_device, has_bfloat16
from mmskel_ext.ops.orthogonal import orthogonalize_matrices

_ADAM_RMS = 0.2  # the RMS of a typical AdamW update, so that both methods share one learning rate


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon for the kernels of 2D convolutions, and AdamW for all other weights.

    Args:
        params: The parameters, or parameter groups.
        lr: The learning rate of both methods.
        weight_decay: The decoupled weight decay of both methods.
        bias_lr_scale: A factor for the learning rate of the kernels' biases, each of which directly follows its kernel
            in ``params``. Without normalization, the signal in a deep layer starts far smaller than one AdamW step.
            Biases that move at the full rate then turn off the ReLUs before the kernels have learned anything.
        **adamw_options: AdamW's other options. Its first beta is Muon's Nesterov momentum too.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.01,
        bias_lr_scale: float = 1.0,
        **adamw_options: Any,
    ) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, **adamw_options)
        self.dtype = torch.bfloat16 if has_bfloat16(get_optimizer_device(self)) else torch.float32
        weights = [weight for group in self.param_groups for weight in group["params"]]
        self.biases = [
            bias for kernel, bias in pairwise(weights) if kernel.ndim == 4 and bias.shape == kernel.shape[:1]
        ]
        self.bias_lr_scale = bias_lr_scale

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        # GradScaler expects a fused optimizer to skip a step that overflowed, and to unscale the gradients.
        if getattr(self, "found_inf", None):
            return loss
        for group in self.param_groups:
            if kernels := [weight for weight in group["params"] if weight.ndim == 4 and weight.grad is not None]:
                self._step_kernels(kernels, group)
        previous_biases = [bias.clone() for bias in self.biases if self.bias_lr_scale != 1]
        super().step()
        if previous_biases:  # a parameter group of their own would change the layout of stored optimizer states
            torch._foreach_lerp_(self.biases, previous_biases, 1 - self.bias_lr_scale)
        return loss

    def _step_kernels(self, kernels: list[Any], group: dict[str, Any]) -> None:
        """Apply the Muon update. Each ``_foreach`` call is one kernel launch on a GPU."""
        # One row for each output channel, in channels-last memory order.
        matrices = [direction.permute(0, 2, 3, 1).flatten(1) for direction in self._compute_directions(kernels, group)]
        torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
        for weight, update in zip(kernels, orthogonalize_matrices(matrices, self.dtype), strict=True):
            channels_last, step_size = weight.permute(0, 2, 3, 1), group["lr"] * _ADAM_RMS * max(update.shape) ** 0.5
            channels_last.sub_(update.reshape_as(channels_last), alpha=step_size)
            weight.grad = None  # so that AdamW skips it

    def _compute_directions(self, kernels: list[Any], group: dict[str, Any]) -> Any:
        """Update the momentum buffers, and return the Nesterov directions."""
        gradients: Any = [weight.grad for weight in kernels]
        if (loss_scale := getattr(self, "grad_scale", None)) is not None:
            gradients = torch._foreach_div(gradients, loss_scale)
        if group["maximize"]:
            gradients = torch._foreach_neg(gradients)
        for weight in kernels:
            if not self.state[weight]:
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momentum_buffers, momentum = [self.state[weight]["momentum"] for weight in kernels], group["betas"][0]
        torch._foreach_lerp_(momentum_buffers, gradients, 1 - momentum)
        return torch._foreach_lerp(gradients, momentum_buffers, momentum)
