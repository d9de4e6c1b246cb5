"""The GPU code path: packed clips, fixed shapes and graph replay. Without a GPU it runs on the CPU."""

import pytest
import torch
from helpers import SMALL_BATCH_OPTIONS, load_weights

from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.engine.cuda import graphs

HAS_GPU = torch.cuda.is_available()


def emulate_capture(recorder, function):
    """Warm up like a capture, then rerun on the same input tensors."""
    function()
    return function


@pytest.mark.parametrize("graph", [False, True])
def test_packed_training_gives_the_reference_weights(graph, ann_file, tmp_path, monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(graphs.GraphRecorder, "capture", emulate_capture)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def train_weights(name, **options):
        no_dropout = {"model.backbone.dropout": 0, "model.cls_head.dropout": 0}
        cfg = configure("tacnn", ann_file, tmp_path / name, cfg_options=SMALL_BATCH_OPTIONS | no_dropout | options)
        cfg.optim_wrapper.optimizer, cfg.param_scheduler = dict(type="SGD", lr=0.01, momentum=0.9, fused=True), None
        return load_weights(*train(cfg, epochs=2))

    device = "train_dataloader.dataset.device"
    fast = train_weights("fast", **{device: "cuda" if HAS_GPU else "cpu", "train_cfg.cuda_graph": graph})
    torch.testing.assert_close(fast, train_weights("reference", **{device: None}), atol=1e-4, rtol=1e-3)
