"""A registered subclass of an adapted network, without an adapter of its own."""

import json
import sys

import numpy as np
import pytest
import torch
from helpers import make_clip, read_guide_file
from mmaction.models.backbones import STGCN
from mmaction.registry import MODELS
from mmengine.registry import init_default_scope
from torch import nn

from mmskel_ext import InputError, load_model
from mmskel_ext.apis.flops import count_flops
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.models import SC4D, BackboneAdapter, SkeletonRecognizer, TaCNN, TaCNNHead
from mmskel_ext.models.ensemble import Ensemble
from mmskel_ext.ops.parity import force_reference_layers


class ActivationTaCNN(TaCNN):
    """It changes no weight's name or shape, so only the results can show the edit."""

    def __init__(self, slope=0.5, mode="leaky", sizes=(1, 2), norm_type=nn.BatchNorm2d, **kwargs):
        kwargs.setdefault("attention", False)
        super().__init__(**kwargs)
        self.trunk[3] = nn.LeakyReLU(slope)


class ScaledSC4D(SC4D):
    def __init__(self, scale, **kwargs):
        super().__init__(**kwargs)
        self.blocks[0].conv.register_forward_hook(lambda _, inputs, output: scale * output)


class ShallowSTGCN(STGCN):
    def __init__(self, **kwargs):
        super().__init__(num_stages=1, **kwargs)


class ScaledHead(TaCNNHead):
    def forward(self, x, **kwargs):
        return 2 * super().forward(x)


class OneArgumentTaCNN(TaCNN):
    def forward(self, clips):
        return super().forward(clips)


@pytest.fixture(autouse=True)
def register_subclasses(monkeypatch):
    init_default_scope("mmaction")
    subclasses = (ActivationTaCNN, ScaledSC4D, ShallowSTGCN, ScaledHead, OneArgumentTaCNN)
    modules = {network.__name__: network for network in subclasses} | {"OtherName": ActivationTaCNN}
    monkeypatch.setattr(MODELS, "_module_dict", MODELS.module_dict | modules)


def build_recognizer(head="TaCNNHead", grid=None, **backbone):
    torch.manual_seed(0)
    preprocessing = {"layout": "nturgb+d", "clip_len": 16, "grid": grid}
    return SkeletonRecognizer(backbone, {"type": head, "num_classes": 4}, preprocessing).eval()


def compute_logits(model):
    return model(model.data_preprocessor({"inputs": [make_clip()]})["inputs"], stage="head")


def reload_recognizer(model):
    return Checkpoint("stored.pth", {"state_dict": model.state_dict(), "meta": {}}).build_model()


@pytest.mark.parametrize(
    ("edited", "original"),
    [
        ({"type": "ActivationTaCNN", "slope": 0.9}, {"type": "TaCNN", "attention": False}),
        (
            {"type": "ScaledSC4D", "scale": -3, "base_channels": 4, "grid": 8},
            {"type": "SC4D", "base_channels": 4, "grid": 8},
        ),
        ({"type": "TaCNN", "head": "ScaledHead"}, {"type": "TaCNN"}),
    ],
)
def test_edits_take_effect_in_a_reloaded_and_frozen_model(edited, original):
    model = build_recognizer(**edited)
    with force_reference_layers():
        expected = compute_logits(model)
        assert not torch.allclose(expected, compute_logits(build_recognizer(**original)), rtol=1e-3)
    torch.testing.assert_close(compute_logits(model), expected)
    (frozen,) = Ensemble([reload_recognizer(model)]).members
    with torch.inference_mode():
        torch.testing.assert_close(compute_logits(frozen), expected)


def test_added_options_are_stored_and_inherited_defaults_are_not_passed():
    model = build_recognizer(type="ActivationTaCNN", sizes=[3])
    stored = {key: model.metadata.backbone.get(key) for key in ("slope", "mode", "sizes", "norm_type")}
    assert stored == {"slope": 0.5, "mode": "leaky", "sizes": [3], "norm_type": None}
    assert model.backbone.pose.cag.attention is None
    assert not model.backbone_adapter.replayable and BackboneAdapter.find({"type": "TaCNN"}).replayable
    assert len(reload_recognizer(build_recognizer(type="ShallowSTGCN")).backbone.gcn) == 1


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ({"type": "ActivationTaCNN", "mode": "../weights.pth"}, "mode cannot be"),
        ({"type": "ActivationTaCNN", "sizes": [10**6]}, "sizes cannot be"),
        ({"type": "ActivationTaCNN", "norm_type": "GN"}, "no option 'norm_type'"),
        ({"type": "OneArgumentTaCNN"}, r"forward\(self, clips, present, slots\)"),
        ({"type": "OtherName"}, "without name="),
        ({"type": "UnregisteredTaCNN"}, "register_module.*custom_imports"),
    ],
)
def test_invalid_subclass_or_option_gives_a_message(backbone, message):
    with pytest.raises(InputError, match=message):
        build_recognizer(**backbone)


@pytest.mark.slow
def test_documented_subclass_works_in_every_command(ann_file, mmskel, tmp_path, monkeypatch):
    for name in ("gated_tacnn.py", "gated_config.py"):
        (tmp_path / name).write_text(read_guide_file(name))
    monkeypatch.syspath_prepend(tmp_path)
    np.save("clip.npy", make_clip())
    work_dir = "work_dirs/gated_config"
    mmskel("train", "gated_config.py", "--ann-file", ann_file, "--epochs", 2)
    assert "fused" in mmskel("test", "gated_config.py")
    expected = load_model(work_dir).predict(make_clip())
    added_count = count_flops(work_dir, max_clips=1).parameters - count_flops("tacnn", ann_file, 1).parameters
    assert added_count == 2 * (32 * 9 + 1) * 64

    del MODELS.module_dict["GatedTaCNN"], sys.modules["gated_tacnn"]
    for arguments in (["predict", work_dir, "clip.npy"], ["export", work_dir, "-o", "model.onnx"], ["flops", work_dir]):
        assert "MMSKEL_IMPORTS=gated_tacnn" in mmskel(*arguments, status=1)
    assert "gated_tacnn" not in sys.modules
    monkeypatch.setenv("MMSKEL_IMPORTS", "absent")
    assert "PYTHONPATH" in mmskel("predict", work_dir, "clip.npy", status=1)

    monkeypatch.setenv("MMSKEL_IMPORTS", "json, gated_tacnn")
    mmskel("predict", work_dir, "clip.npy", "--json", "result.json")
    assert json.loads((tmp_path / "result.json").read_text())[0]["score"] == pytest.approx(expected.score, abs=1e-3)
    mmskel("export", work_dir, "-o", "model.onnx")
    np.testing.assert_allclose(load_model("model.onnx").predict(make_clip()).scores, expected.scores, atol=1e-5)
    del sys.modules["gated_tacnn"]
