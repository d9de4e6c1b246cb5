"""The validation metric, with MMAction2's own as the oracle."""

import torch
from mmaction.evaluation import AccMetric

from mmskel_ext.engine.metrics import SkeletonAccMetric


def test_metric_equals_the_stock_metric():
    generator = torch.Generator().manual_seed(0)
    scores, labels = torch.rand(60, 8, generator=generator), torch.randint(8, (60, 1), generator=generator)
    samples = [{"pred_score": row, "gt_label": label} for row, label in zip(scores, labels, strict=True)]
    metrics = SkeletonAccMetric(), AccMetric()
    for metric in metrics:
        metric.process(None, samples[:25])
        metric.process(None, samples[25:])
    result, expected = (metric.evaluate(len(samples)) for metric in metrics)
    assert result == expected and 0 < expected["acc/top1"] < expected["acc/top5"] < 1
