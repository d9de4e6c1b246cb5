"""A replayed step follows changes to the model, or is not captured. ``make_fx`` emulates a capture on the CPU."""

import copy
import random

import numpy as np
import pytest
import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import init_default_scope
from torch.fx.experimental.proxy_tensor import make_fx

from mmskel.errors import InputError
from mmskel_ext.datasets.synthetic import CLASSES, LAYOUT, synthetic_clip
from mmskel_ext.engine.cuda.graphs import GraphedStep, GraphRecorder
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.augmentation_samples import draw_uniform_table
from mmskel_ext.ops.batching import pad_clips


@pytest.fixture
def model():
    init_default_scope("mmaction")
    torch.manual_seed(0)
    return SkeletonRecognizer(
        backbone={"type": "TaCNN", "dropout": 0, "engine": "reference"},
        cls_head={"type": "TaCNNHead", "num_classes": 2, "dropout": 0},
        data_preprocessor={"layout": LAYOUT.to_dict() | {"channels": "xyz"}, "clip_len": 16},
    )


def take_step(model, step):
    clips = [synthetic_clip(action, np.random.default_rng(0), 16) for action in CLASSES[:2]]
    data = {"inputs": pad_clips(clips), "is_cleaned": True, "persons": np.ones(2), "labels": torch.arange(2)}
    step(
        data | {"augmentation_samples": draw_uniform_table(0, 0, range(2))},
        OptimWrapper(torch.optim.SGD(model.parameters(), lr=0.1)),
    )


def trace_operations(recorder, function):
    """Like a graph, the result repeats the traced operations and runs none of the model's Python."""
    return make_fx(function, _error_on_data_dependent_ops=False)()


@pytest.mark.slow
def test_changes_between_steps_take_effect(model, monkeypatch):
    monkeypatch.setattr(GraphRecorder, "capture", trace_operations)
    reference = copy.deepcopy(model)
    for network, step in ((model, GraphedStep(model)), (reference, reference.train_step)):
        take_step(network, step)
        network.backbone.trunk[7] = torch.nn.Tanh()
        take_step(network, step)
        network.cls_head.fc.requires_grad_(False)
        take_step(network, step)
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


def test_unchanged_model_is_captured_once(model, monkeypatch):
    captures = []
    monkeypatch.setattr(GraphRecorder, "capture", lambda _, function: captures.append(function) or function)
    step = GraphedStep(model)
    for _ in range(3):
        take_step(model.eval().train(), step)
    assert len(captures) == 1


class RandomLayer(torch.nn.Module):
    def forward(self, x):
        return x * random.random()


class CountingLayer(torch.nn.Module):
    call_count = 0

    def forward(self, x):
        self.call_count += 1
        return x


@pytest.mark.parametrize(
    ("edit_model", "expected_reason"),
    [
        (lambda model: model.backbone.trunk.append(RandomLayer()), "random numbers"),
        (lambda model: model.backbone.trunk.append(CountingLayer()), "assigns module attributes"),
        (lambda model: model.cls_head.register_forward_hook(print), "hook"),
        (lambda model: model.cls_head.fc.bias.register_post_accumulate_grad_hook(print), "hook"),
        (lambda model: setattr(model, "train_step", print), "train_step is overridden"),
    ],
)
def test_step_with_python_side_effects_is_not_captured(model, edit_model, expected_reason, monkeypatch):
    monkeypatch.setattr(GraphRecorder, "capture", lambda _, function: function() and function)
    edit_model(model)
    with pytest.raises(InputError, match=expected_reason):
        take_step(model, GraphedStep(model))
