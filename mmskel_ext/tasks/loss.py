"""The loss of any head on soft labels, without the copy to the CPU that MMAction2 makes at every step."""

from typing import Any

from mmaction.models.losses import CBFocalLoss
from torch import Tensor

from mmskel.errors import InputError


def compute_head_loss(head: Any, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Compute the losses and the top-k training accuracies that a head is configured with.

    Args:
        head: An MMAction2 ``BaseHead``, for its ``loss_cls``, ``label_smooth_eps`` and ``topk``.
        logits: (N, classes).
        labels: Soft labels (N, classes).
    """
    class_count = logits.shape[1]
    hard_labels = labels.argmax(1, keepdim=True)
    hits = logits.detach().topk(min(max(head.topk), class_count)).indices == hard_labels
    accuracies = {f"top{k}_acc": hits[:, :k].any(1).float().mean() for k in head.topk}
    target = (1 - head.label_smooth_eps) * labels + head.label_smooth_eps / class_count
    if isinstance(head.loss_cls, CBFocalLoss):
        if target.amax(1).lt(1).any():
            raise InputError("CBFocalLoss takes one class a clip. Set label_smooth_eps and mix_ratio to 0.")
        target = hard_labels[:, 0]
    loss = head.loss_cls(logits, target)
    return (loss if isinstance(loss, dict) else {"loss_cls": loss}) | accuracies
