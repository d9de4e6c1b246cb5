"""The metric of validation during training."""

from collections.abc import Sequence
from typing import Any

from mmaction.evaluation import AccMetric
from mmaction.registry import METRICS


@METRICS.register_module()
class SkeletonAccMetric(AccMetric):
    """``AccMetric`` for one label a clip, without its deep copy of each sample, which outlasts a GPU's forward pass."""

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results += [{"pred": x["pred_score"].cpu().numpy(), "label": x["gt_label"].item()} for x in data_samples]
