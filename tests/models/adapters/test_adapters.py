"""Third-party and MMAction2 backbones and heads in ``SkeletonRecognizer``."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import (
    SMALL_BATCH_OPTIONS,
    STGCNPP,
    have_equal_weights,
    load_mmaction_config,
    load_weights,
    make_clip,
    read_guide_file,
    write_edited_pickle,
)
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmengine import Config
from mmengine.registry import init_default_scope

from mmskel.errors import InputError
from mmskel.io.annotations.storage import load_annotations
from mmskel.layouts import get_layout
from mmskel_ext import load_model
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.compat import MMACTION_DIRECTORY
from mmskel_ext.evaluation.fusion import fuse_probabilities
from mmskel_ext.evaluation.sources.checkpoint import get_model_key
from mmskel_ext.models import BackboneAdapter, HeadAdapter, SkeletonRecognizer
from mmskel_ext.models.data_preprocessor import Inputs
from mmskel_ext.models.ensemble import Ensemble

SMALL = {"base_channels": 8, "num_stages": 2, "inflate_stages": [2], "down_stages": [2]}
SMALL_OPTIONS = SMALL_BATCH_OPTIONS | {f"model.backbone.{key}": value for key, value in SMALL.items()}
STOCK_CONFIGS = sorted(
    (MMACTION_DIRECTORY / ".mim/configs/skeleton").glob("*/*-joint-u100-80e_ntu60-xsub-keypoint-?d.py")
)
DISCONNECTED_LAYOUT = {"joints": list("abcdef"), "bones": [["a", "b"], ["b", "c"], ["d", "e"]], "channels": "xy"}


def build_recognizer(backbone=None, head=None, preprocessing=None, **options):
    init_default_scope("mmaction")
    torch.manual_seed(0)
    return SkeletonRecognizer(
        {"type": "STGCN", **SMALL, **(backbone or {})},
        {"type": "GCNHead", "num_classes": 4, **(head or {})},
        {"layout": DISCONNECTED_LAYOUT, "clip_len": 8, "num_clips": 2, "max_persons": 3, **(preprocessing or {})},
        **options,
    )


def make_random_walk(persons, frames, seed=0):
    return (5 + np.random.default_rng(seed).normal(size=(persons, frames, 6, 2)).cumsum(1)).astype(np.float32)


def predict_probabilities(model, *clips):
    ensemble = Ensemble([model])
    return ensemble(ensemble.collate_batch(list(clips)))[0][:, 0].detach()


def make_checkpoint(model, change=lambda metadata: None):
    metadata = model.metadata.to_dict()
    change(metadata)
    state = model.state_dict() | {"description": torch.tensor(list(json.dumps(metadata).encode())).byte()}
    return Checkpoint(Path("stored.pth"), {"state_dict": state, "meta": {}})


def test_documented_transform_changes_the_weights(ann_file, tmp_path, monkeypatch):
    (tmp_path / "drop_joints.py").write_text(read_guide_file("drop_joints.py"))
    (tmp_path / "mine.py").write_text(read_guide_file("drop_config.py"))
    monkeypatch.syspath_prepend(tmp_path)
    configs = [
        configure(name, ann_file, tmp_path / f"run{index}")
        for index, name in enumerate([tmp_path / "mine.py", "tacnn"])
    ]
    assert not have_equal_weights(*(train(cfg, epochs=1)[0] for cfg in configs))


@pytest.mark.slow
def test_third_party_network_trains_exports_and_loads_by_entry_point(ann_file, tmp_path, monkeypatch):
    monkeypatch.setattr(BackboneAdapter, "registered", dict(BackboneAdapter.registered))
    (tmp_path / "frame_mlp.py").write_text(read_guide_file("frame_mlp.py"))
    (tmp_path / "mine.py").write_text(read_guide_file("mlp_config.py"))
    monkeypatch.syspath_prepend(tmp_path)
    (final,) = train(configure(tmp_path / "mine.py", ann_file, tmp_path / "run"), epochs=2)
    export(final, tmp_path / "mine.onnx")
    expected = load_model(final).predict(make_clip()).scores

    del BackboneAdapter.registered["FrameMLP"], sys.modules["frame_mlp"]
    np.testing.assert_allclose(load_model(tmp_path / "mine.onnx").predict(make_clip()).scores, expected, atol=1e-5)
    with pytest.raises(InputError, match="`import frame_mlp`"):
        load_model(final)
    assert "frame_mlp" not in sys.modules

    installed = tmp_path / "site/outside-1.0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: outside\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[mmskel_ext.adapters]\nFrameMLP = frame_mlp\n")
    monkeypatch.syspath_prepend(installed.parent)
    np.testing.assert_array_equal(load_model(final).predict(make_clip()).scores, expected)


@pytest.mark.slow
def test_stgcnpp_trains_fuses_with_tacnn_and_exports(ann_file, tacnn_dir, tmp_path):
    cfg = configure("stgcnpp", ann_file, tmp_path / "run", cfg_options=SMALL_OPTIONS)
    (final,) = train(cfg, epochs=2)
    export(final, tmp_path / "graph.onnx")
    data = load_annotations(ann_file)
    clips = [data.clips[index] for index in data.get_split_indices("val")]
    members = [tmp_path / "graph.onnx", tacnn_dir / "joint"]
    single_scores = [[prediction.scores for prediction in load_model(path).predict_many(clips)] for path in members]
    expected = fuse_probabilities(np.stack(single_scores, 1), np.full(2, 0.5), is_calibrated=True)
    np.testing.assert_allclose(evaluate(cfg, [final, members[1]]).scores, expected, atol=1e-4)


def test_mmaction_checkpoint_predicts_after_fine_tuning(ann_file, tmp_path):
    init_default_scope("mmaction")
    stock = load_mmaction_config(STGCNPP, ann_file, tmp_path).model
    stock.backbone.update(SMALL)
    stock.cls_head.in_channels = 16
    torch.save({"state_dict": MODELS.build(stock).state_dict()}, tmp_path / "stock.pth")
    with pytest.raises(InputError, match="--finetune"):
        load_model(tmp_path / "stock.pth")
    options = SMALL_OPTIONS | {"optim_wrapper.optimizer.lr": 1e-9}
    cfg = configure("stgcnpp", ann_file, tmp_path / "run", cfg_options=options)
    (final,) = train(cfg, epochs=1, finetune=tmp_path / "stock.pth")
    name = "backbone.gcn.1.gcn.conv.weight"
    torch.testing.assert_close(load_weights(final)[name], load_weights(tmp_path / "stock.pth")[name])
    assert load_model(final).predict(make_clip()).label is not None


@pytest.mark.parametrize("path", STOCK_CONFIGS, ids=lambda path: f"{path.parent.name}-{path.stem[-2:]}")
def test_graph_logits_match_mmaction_without_padding(path):
    stock = Config.fromfile(path).model
    stock.backbone.update(SMALL)
    stock.cls_head.in_channels = 16
    name = stock.backbone.graph_cfg.layout
    layout = get_layout(name).to_dict() | {"channels": "xy" if name == "coco" else "xyz"}
    stock.backbone.in_channels = 3
    model = build_recognizer(stock.backbone, stock.cls_head, {"layout": layout, "max_persons": 2})
    reference = MODELS.build(stock).eval()
    torch.nn.ModuleDict({"backbone": model.backbone, "cls_head": model.cls_head}).load_state_dict(
        reference.state_dict()
    )
    clips = torch.randn(3, 2, 8, len(layout["joints"]), model.metadata.layout.dims)
    actual = (
        make_checkpoint(model).build_model().extract_feat(Inputs(clips, torch.ones(3, 2, dtype=torch.bool)), "head")[0]
    )
    with_confidence = F.pad(clips, (0, 3 - clips.shape[4]), value=1)
    torch.testing.assert_close(actual, reference(with_confidence.unsqueeze(1), stage="head"))


def test_graph_edges_are_the_bones_and_bone_points():
    inward = build_recognizer(preprocessing={"bone_points": (1, 0, 0)}).backbone.graph.A[1]
    assert np.argwhere(inward).tolist() == [[0, 1], [0, 6], [1, 2], [3, 4], [6, 1]]


@pytest.mark.parametrize(
    "backbone",
    [
        {"tcn_type": "mstcn", "tcn_ms_cfg": [(3, 2), ("max", 3), "1x1"], "gcn_with_res": [False, True]},
        {"data_bn_type": "MVC", "graph_cfg": {"mode": "stgcn_spatial"}, "in_channels": 3},
        {"type": "AAGCN", "gcn_attention": (True, False)},
        {"type": "AAGCN", "data_bn_type": "VC"},
    ],
)
def test_scores_are_invariant_to_padding_and_batching(backbone):
    model, one = build_recognizer(backbone), make_random_walk(1, 12)
    single_scores = predict_probabilities(model, one)
    padded = np.concatenate([np.zeros_like(one), one])
    batch_scores = predict_probabilities(
        make_checkpoint(model).build_model(), one, padded, make_random_walk(4, 20, seed=1), np.zeros_like(one)
    )
    torch.testing.assert_close(batch_scores[:2], single_scores.expand(2, -1))
    assert batch_scores.isfinite().all() and not torch.allclose(batch_scores[2], single_scores[0], atol=1e-4)


def test_padding_affects_no_statistic_or_gradient():
    clips, labels, results = torch.randn(2, 1, 8, 6, 2), torch.eye(4)[:2], []
    for absent in (0, 2):
        model, present = build_recognizer(), torch.tensor([[True] + [False] * absent] * 2)
        model.loss(Inputs(F.pad(clips, (0, 0) * 3 + (0, absent)), present, labels))["loss_cls"].backward()
        results.append([*model.buffers(), *(weight.grad for weight in model.parameters())])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", HeadAdapter.registered)
def test_every_head_accepts_soft_labels_and_round_trips(name):
    loss = {"type": "CrossEntropyLoss", "loss_weight": 2}
    model = build_recognizer(head={"type": name, "loss_cls": loss, "label_smooth_eps": 0.2, "topk": (1, 2, 9)}).eval()
    inputs = Inputs(torch.randn(6, 1, 8, 6, 2), torch.ones(6, 1, dtype=torch.bool), torch.randn(6, 4).softmax(1))
    logits, losses = model(inputs, stage="head"), model(inputs, mode="loss")
    torch.testing.assert_close(losses["loss_cls"], 2 * F.cross_entropy(logits, inputs.labels, label_smoothing=0.2))
    ranks = (logits > logits.gather(1, inputs.labels.argmax(1, keepdim=True))).sum(1)
    assert [losses[f"top{k}_acc"] for k in (1, 2, 9)] == [(ranks < k).float().mean() for k in (1, 2, 9)]
    torch.testing.assert_close(make_checkpoint(model).build_model()(inputs, stage="head"), logits)


def test_hard_label_loss_rejects_soft_labels():
    model = build_recognizer(head={"loss_cls": {"type": "CBFocalLoss", "samples_per_cls": [1, 2, 3, 4]}}).eval()
    inputs = Inputs(torch.randn(4, 1, 8, 6, 2), torch.ones(4, 1, dtype=torch.bool), torch.eye(4))
    expected = model.cls_head.loss_cls(model(inputs, stage="head"), torch.arange(4))
    torch.testing.assert_close(model.loss(inputs)["loss_cls"], expected)
    with pytest.raises(InputError, match="one class a clip"):
        model.loss(inputs._replace(labels=torch.full((4, 4), 0.25)))


def test_average_clips_round_trips_and_matches_mmaction():
    scores = {}
    for mode in ("prob", "score"):
        model = build_recognizer(head={"average_clips": mode}).eval()
        model.cls_head.fc.weight.data *= 30
        (sample,) = model.test_step({"inputs": [make_random_walk(1, 30)], "data_samples": [ActionDataSample()]})
        scores[mode] = predict_probabilities(make_checkpoint(model).build_model(), make_random_walk(1, 30))[0]
        torch.testing.assert_close(scores[mode], sample.pred_score if mode == "prob" else sample.pred_score.softmax(0))
    assert not torch.allclose(*scores.values(), atol=1e-4)


@pytest.mark.parametrize("hooks", [[], [{"type": "EmptyCacheHook"}]], ids=["plain", "runner"])
def test_evaluation_config_overrides_average_clips(hooks, ann_file, tacnn_dir, tmp_path):
    final, data = tacnn_dir / "joint/final.pth", load_annotations(ann_file)
    model = Checkpoint.read(final).build_model()
    inputs = model.data_preprocessor(
        {"inputs": [data.clips[index].keypoint for index in data.get_split_indices("val")]}
    )["inputs"]
    logits = model.statistics_classifier(inputs, model(inputs, stage="head")).detach()
    logits = logits.unflatten(0, (-1, model.metadata.preprocessing.num_clips))
    options = {"model.cls_head.average_clips": "score", "custom_hooks": hooks}
    actual = evaluate(configure("tacnn", ann_file, tmp_path, cfg_options=options), [final]).scores
    np.testing.assert_allclose(actual, (logits.mean(1) / model.metadata.temperature).softmax(1), atol=1e-5)


def test_training_options_do_not_change_the_metadata():
    baseline, with_dropout = (
        build_recognizer(),
        build_recognizer({"tcn_dropout": 0.3}, {"dropout": 0.5, "label_smooth_eps": 0.1}),
    )
    assert baseline.metadata == with_dropout.metadata
    assert get_model_key(baseline.metadata.backbone) != get_model_key(
        build_recognizer({"down_stages": []}).metadata.backbone
    )
    with pytest.raises(InputError, match="but the config has"):
        build_recognizer({"down_stages": []}).load_state_dict(baseline.state_dict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": {"multi_class": True}}, "multi_class"),
        ({"head": {"average_clips": None}}, "average_clips cannot be None. Choose from prob, score"),
        ({"head": {"in_channels": 256}}, "makes its in_channels 16"),
        ({"head": {"type": "TSNHead"}}, "'TSNHead' is not registered"),
        ({"neck": {"type": "TPN"}}, "model.neck"),
        ({"test_cfg": {"max_testing_views": 1}}, "model.test_cfg"),
        ({"train_cfg": {"aux_info": []}}, "model.train_cfg"),
        ({"preprocessing": {"blending": {"type": "MixupBlending"}}}, "mix_ratio"),
        ({"preprocessing": {"type": "ActionDataPreprocessor"}}, "Leave its type out"),
        ({"preprocessing": {"grid": 8}}, "no grid"),
        ({"backbone": {"graph_cfg": {"layout": "coco"}}}, "17 joints, but the input has 6"),
        ({"backbone": {"gcn_adaptiv": "init"}}, "no option 'gcn_adaptiv'"),
    ],
)
def test_unsupported_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        build_recognizer(**options)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("backbone", {"type": "this.s"}, "not registered"),
        ("backbone", {"init_cfg": {"type": "Pretrained", "checkpoint": "other.pth"}}, "no option 'init_cfg'"),
        ("backbone", {"gcn_act": "this.s"}, "gcn_act"),
        ("backbone", {"graph_cfg": {"mode": "__init__"}}, "graph_cfg"),
        ("backbone", {"graph_cfg": {"max_hop": 10**6}}, "graph_cfg"),
        ("backbone", {"num_stages": 10**6}, "num_stages"),
        ("backbone", {"tcn_dilation": 10**9}, "tcn_dilation"),
        ("backbone", {"ch_ratio": 4, "inflate_stages": list(range(1, 30))}, "2,048 channels"),
        ("backbone", {"base_channels": 256}, "does not fit"),
        ("preprocessing", {"max_persons": 100, "clip_len": 1024}, "500,000"),
        ("head", {"loss_cls": {"type": "this.s"}}, "no option 'loss_cls'"),
        (None, {"modules": {"STGCN": "a; b"}}, "modules"),
        (None, {"from_a_later_release": 1}, "Upgrade"),
    ],
)
def test_checkpoint_options_must_be_registered_and_in_range(part, change, message):
    with pytest.raises(InputError, match=rf"stored\.pth.*{message}"):
        make_checkpoint(build_recognizer(), lambda data: (data[part] if part else data).update(change)).build_model()
    assert "this" not in sys.modules


def test_training_rejects_a_single_class(ann_file, tmp_path):
    def keep_one_class(data):
        names = {record["frame_dir"] for record in data["annotations"] if record["label"] == 3}
        data["split"]["train"] = [name for name in data["split"]["train"] if name in names]

    with pytest.raises(InputError, match=r"one\.pkl: every training clip is of one class"):
        train(configure("tacnn", write_edited_pickle(ann_file, tmp_path / "one.pkl", keep_one_class), tmp_path / "run"))


def test_network_of_another_scope_is_rejected():
    assert type(BackboneAdapter.find({"type": "mmaction.STGCN"})) is type(BackboneAdapter.find({"type": "STGCN"}))
    with pytest.raises(InputError, match="is not registered"):
        BackboneAdapter.find({"type": "mmpose.STGCN"})
