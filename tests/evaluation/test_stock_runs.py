"""Fusing the runs of stock MMAction2 configs."""

import numpy as np
import pytest
import torch
from helpers import STGCNPP, load_mmaction_config
from mmengine.runner import Runner

from mmskel_ext import InputError
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.config.runs import expand_runs


def load_stream_config(stream, ann_file, work_dir):
    cfg = load_mmaction_config(STGCNPP.replace("joint", stream), ann_file, work_dir)
    cfg.model.backbone.update(base_channels=18, num_stages=2, inflate_stages=[], down_stages=[])
    cfg.model.cls_head.update(num_classes=8, in_channels=18)
    cfg.train_dataloader.dataset.times = 1
    return cfg


@pytest.mark.parametrize("stream", ["joint", "bone", "joint-motion", "bone-motion"])
def test_stock_run_is_named_after_its_stream(stream, ann_file, tmp_path):
    (run_cfg,) = expand_runs(load_stream_config(stream, ann_file, tmp_path))
    assert run_cfg.work_dir == str(tmp_path / stream.replace("-", "_"))


@pytest.mark.slow
def test_stock_runs_are_fused_with_their_own_configs(ann_file, tmp_path):
    configs = {name: configure(load_stream_config(name, ann_file, tmp_path / "runs")) for name in ("joint", "bone")}
    paths = {name: train(cfg)[0] for name, cfg in configs.items()}
    scores = {name: evaluate(configs[name], [path]).scores for name, path in paths.items()}
    for cfg in (configs["joint"], configure("tacnn", ann_file, tmp_path / "runs")):
        result = evaluate(cfg)
        assert sorted(result.members) == ["bone", "joint"]
        np.testing.assert_allclose(result.scores, (scores["joint"] + scores["bone"]) / 2, atol=1e-6)

    contents = torch.load(paths["bone"])
    contents["meta"]["member"] = "joint"  # as release 0.3 wrote it
    torch.save(contents, paths["bone"])
    assert list(evaluate(cfg, [paths["bone"]]).members) == ["bone"]
    paths["bone"].with_name("config.py").unlink()
    with pytest.raises(InputError, match=r"has no config\.py"):
        evaluate(cfg)


@pytest.mark.slow
def test_checkpoint_of_mmengines_runner_uses_the_dumped_config(ann_file, tmp_path):
    stock_cfg = load_stream_config("bone", ann_file, tmp_path)
    Runner.from_cfg(stock_cfg).train()
    expected, actual = (evaluate(configure(cfg, ann_file), [tmp_path / "epoch_1.pth"]) for cfg in (stock_cfg, "tacnn"))
    np.testing.assert_array_equal(actual.scores, expected.scores)
