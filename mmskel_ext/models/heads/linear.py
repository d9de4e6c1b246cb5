"""The heads of Ta-CNN and SC4D: dropout and one linear layer on pooled features."""

from typing import Any

from mmaction.models.heads.base import BaseHead
from mmaction.registry import MODELS
from torch import Tensor, nn, stack

from mmskel import limits
from mmskel_ext.ops.mix import make_soft_labels
from mmskel_ext.tasks.loss import compute_head_loss


class LinearHead(BaseHead):
    """(N, in_channels) -> (N, num_classes) logits.

    Unlike MMAction2's heads it averages test clips by default, keeps the scores on their device during training,
    and reports training accuracy with soft labels too.
    """

    def __init__(self, num_classes: int, in_channels: int, dropout: float, **kwargs: Any) -> None:
        limits.validate_integer_range("num_classes", num_classes, 1, limits.MAX_CLASSES)
        super().__init__(num_classes, in_channels, **{"average_clips": "prob", "topk": 1, **kwargs})
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(in_channels, num_classes)
        nn.init.xavier_uniform_(self.fc.weight)
        nn.init.zeros_(self.fc.bias)

    def forward(self, x: Tensor, **kwargs: Any) -> Tensor:
        return self.fc(self.dropout(x)).float()

    def loss_by_feat(self, cls_scores: Tensor, data_samples: list[Any]) -> dict[str, Tensor]:
        labels = stack([sample.gt_label for sample in data_samples]).to(cls_scores.device)
        labels = make_soft_labels(labels, self.num_classes)
        return compute_head_loss(self, cls_scores, labels.repeat_interleave(len(cls_scores) // len(labels), 0))


@MODELS.register_module()
class TaCNNHead(LinearHead):
    """The last row of Ta-CNN's Table 14: (N, in_channels) -> (N, num_classes) logits.

    Args:
        num_classes: The number of classes.
        in_channels: The length of a feature vector.
        dropout: The dropout probability before the linear layer.
        **kwargs: The options of MMAction2's ``BaseHead``, such as ``loss_cls`` and ``average_clips``.
    """

    def __init__(self, num_classes: int, in_channels: int = 512, dropout: float = 0.5, **kwargs: Any) -> None:
        super().__init__(num_classes, in_channels, dropout, **kwargs)


@MODELS.register_module()
class SparseVoxelHead(LinearHead):
    """SC4D's classifier, on the mean of each clip's voxels: (N, in_channels) -> (N, num_classes) logits.

    Args:
        num_classes: The number of classes.
        in_channels: 8 times the backbone's ``base_channels``.
        dropout: The dropout probability before the linear layer.
        **kwargs: The options of MMAction2's ``BaseHead``, such as ``loss_cls`` and ``average_clips``.
    """

    def __init__(self, num_classes: int, in_channels: int = 256, dropout: float = 0.2, **kwargs: Any) -> None:
        super().__init__(num_classes, in_channels, dropout, **kwargs)
