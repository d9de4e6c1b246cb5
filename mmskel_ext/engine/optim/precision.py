"""Mixed precision (``--amp``) in bfloat16, on CPUs too. It needs no loss scaling, and so no GPU synchronization.

A GPU without bfloat16 gets float16 and loss scaling from MMEngine's wrapper; see ``translate_amp_wrapper``.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmaction.registry import OPTIM_WRAPPERS
from mmengine.logging import print_log
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch import nn


def has_bfloat16(device: torch.device) -> bool:
    """Return whether ``device`` supports bfloat16 natively. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def get_optimizer_device(optimizer: torch.optim.Optimizer) -> torch.device:
    """Return the device of the parameters of ``optimizer``."""
    return next(weight.device for group in optimizer.param_groups for weight in group["params"])


@OPTIM_WRAPPERS.register_module()
class BFloat16OptimWrapper(OptimWrapper):
    """Runs the forward pass under autocast. Weights, gradients and the optimizer state stay in float32.

    Args:
        emulate: Use bfloat16 even on hardware without native support.
    """

    def __init__(self, *args: Any, emulate: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.enabled = emulate or has_bfloat16(get_optimizer_device(self.optimizer))
        if not self.enabled:
            print_log(
                "This hardware does not support bfloat16, so --amp trains in float32.", "current", logging.WARNING
            )

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        device_type = next(model.parameters()).device.type
        # Autocast's cache of cast weights must be disabled inside a CUDA graph.
        autocast = torch.autocast(device_type, torch.bfloat16, self.enabled, cache_enabled=device_type == "cpu")
        with super().optim_context(model), autocast:
            yield


def get_compute_dtype(wrapper: Any) -> torch.dtype:
    """Return the dtype of the matrix products in a training step under the optimizer ``wrapper``."""
    if isinstance(wrapper, AmpOptimWrapper):
        return wrapper.cast_dtype or torch.float16
    return torch.bfloat16 if isinstance(wrapper, BFloat16OptimWrapper) and wrapper.enabled else torch.float32
