"""A config's hooks, pipeline and metrics take part in a test."""

import numpy as np
import pytest
from mmaction.registry import HOOKS
from mmengine.hooks import Hook

from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.engine import SkeletonRunner


@HOOKS.register_module(force=True)
class CountTestClips(Hook):
    count = 0

    def after_test_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        CountTestClips.count += len(outputs)


def test_runner_is_built_only_for_hooks_and_gives_the_same_scores(tacnn_dir, sc4d_dir, ann_file, tmp_path, monkeypatch):
    cfg, members = configure("tacnn", ann_file, tmp_path), [tacnn_dir / "bone", sc4d_dir / "joint"]
    with monkeypatch.context() as patch:
        patch.setattr(SkeletonRunner, "from_cfg", None)
        default_scores = evaluate(cfg, members, num_clips=2).scores
    cfg.custom_hooks = [dict(type="CountTestClips")]
    np.testing.assert_allclose(evaluate(cfg, members, num_clips=2).scores, default_scores, atol=1e-5)
    assert CountTestClips.count == 2 * 16


def test_config_pipeline_changes_the_scores(tacnn_dir, ann_file):
    cfg = configure("tacnn", ann_file)
    default_scores = evaluate(cfg, [tacnn_dir / "joint"]).scores
    pipeline = [dict(type="UniformSampleFrames", clip_len=2, test_mode=True), dict(type="PoseDecode")]
    cfg.test_dataloader.dataset.update(type="CheckedPoseDataset", pipeline=[*pipeline, dict(type="PackSkeleton")])
    assert np.abs(evaluate(cfg, [tacnn_dir / "joint"]).scores - default_scores).max() > 0.05


def test_config_metrics_are_computed_on_the_fused_scores(tacnn_dir, ann_file):
    cfg = configure("tacnn", ann_file)
    cfg.test_evaluator = [dict(type="AccMetric", metric_options=dict(top_k_accuracy=dict(topk=(1, 2))))]
    result = evaluate(cfg, [tacnn_dir])
    top2 = np.mean([clip.label in row.argsort()[-2:] for clip, row in zip(result.clips, result.scores, strict=True)])
    assert result.custom_metrics["acc/top2"] == pytest.approx(top2)
