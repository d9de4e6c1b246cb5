"""The learning rate scheduler of the short recipes."""

from typing import Any

from mmaction.registry import PARAM_SCHEDULERS
from mmengine.optim import OneCycleLR

from mmskel_ext.compat.runner import get_peak_learning_rates


@PARAM_SCHEDULERS.register_module()
class PeakOneCycleLR(OneCycleLR):
    """A one-cycle schedule that peaks at the optimizer's ``lr``.

    Args:
        optimizer: The optimizer or its wrapper.
        **options: The options of ``OneCycleLR``, except ``eta_max``.
    """

    def __init__(self, optimizer: Any, **options: Any) -> None:
        super().__init__(optimizer, eta_max=get_peak_learning_rates(optimizer), **options)
