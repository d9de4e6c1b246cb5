"""MMAction2's unedited scripts and functions on our files, and our commands on MMAction2's."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import (
    NARROW_SC4D_OPTIONS,
    SMALL_BATCH_OPTIONS,
    STGCNPP,
    format_cfg_options,
    have_equal_weights,
    load_mmaction_config,
    make_clip,
    run_mmaction_tool,
    write_edited_pickle,
)
from mmaction.apis import inference_recognizer, init_recognizer
from mmengine import Config
from mmengine.runner import Runner

from mmskel_ext import InputError, load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.compat import MMACTION_DIRECTORY
from mmskel_ext.config.loading import get_shipped_configs


def load_dumped_scores(path):
    return np.stack([record["pred_score"] for record in pickle.loads(path.read_bytes())])


def test_a_bone_checkpoint_gets_bones_under_a_joint_config(trained, ann_file, tmp_path):
    name, work_dir = trained
    config, bone = work_dir / "joint/config.py", work_dir / "bone/final.pth"
    run_mmaction_tool("test.py", config, bone, "--work-dir", tmp_path, "--dump", tmp_path / "bone.pkl")
    np.testing.assert_allclose(
        load_dumped_scores(tmp_path / "bone.pkl"), evaluate(configure(name, ann_file), [bone]).scores, atol=1e-6
    )
    actual = inference_recognizer(init_recognizer(str(config), str(bone), "cpu"), {"keypoint": make_clip()})
    np.testing.assert_allclose(actual.pred_score, load_model(bone).predict(make_clip()).scores, atol=1e-6)


def test_a_checkpoint_of_another_network_is_rejected(tacnn_dir, sc4d_dir):
    config = Config.fromfile(tacnn_dir / "joint/config.py")
    config.model.backbone.vag_groups = 10
    for cfg, work_dir in ((config, tacnn_dir), (tacnn_dir / "joint/config.py", sc4d_dir)):
        with pytest.raises(InputError, match="does not fit"):
            init_recognizer(cfg, str(work_dir / "joint/final.pth"), "cpu")


def test_report_accuracy_gives_our_fused_figures(tacnn_dir, mmskel, tmp_path):
    for stream in ("joint", "bone", "joint_motion"):
        mmskel("test", "tacnn", tacnn_dir / stream, "--dump", f"{stream}.pkl", "--json", "one.json")
    mmskel("test", "tacnn", tacnn_dir, "--json", "fused.json")
    script = MMACTION_DIRECTORY / ".mim/tools/analysis_tools/report_accuracy.py"
    command = [
        sys.executable,
        script,
        "--preds",
        "joint.pkl",
        "bone.pkl",
        "joint_motion.pkl",
        "--coefficients",
        "2",
        "2",
        "1",
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ours = json.loads((tmp_path / "fused.json").read_text())["fused"]
    assert re.findall(r"\d\.\d+", output) == [f"{ours[name]:.4f}" for name in ("mean_class", "top1", "top5")]


@pytest.mark.parametrize("name", ["tacnn", "sc4d"])
def test_mmaction2s_train_script_trains_and_resumes_exactly(name, ann_file, tmp_path):
    files = {f"{phase}_dataloader.dataset.ann_file": ann_file for phase in ("train", "val", "test")}
    overrides = {
        "train_cfg.max_epochs": 2,
        "model.data_preprocessor.stream": "bone",
        **(NARROW_SC4D_OPTIONS if name == "sc4d" else {}),
    }
    arguments = [
        get_shipped_configs()[name],
        "--work-dir",
        tmp_path,
        *format_cfg_options(files, SMALL_BATCH_OPTIONS, overrides),
    ]
    run_mmaction_tool("train.py", *arguments)
    with pytest.raises(InputError, match="already contains a run"):
        run_mmaction_tool("train.py", *arguments)
    (tmp_path / "final.pth").rename(tmp_path / "unbroken")
    (tmp_path / "epoch_2.pth").unlink()
    run_mmaction_tool("train.py", *arguments, "--resume")
    assert have_equal_weights(tmp_path / "final.pth", tmp_path / "unbroken")


def test_the_stock_data_set_and_loop_train_the_same_weights(ann_file, tmp_path):
    stock = configure("tacnn", ann_file, tmp_path / "stock", cfg_options=SMALL_BATCH_OPTIONS)
    stock.train_dataloader.dataset.update(type="PoseDataset", pipeline=[dict(type="PackSkeleton")])
    stock.train_cfg.type = "EpochBasedTrainLoop"
    ours = configure("tacnn", ann_file, tmp_path / "ours", cfg_options=SMALL_BATCH_OPTIONS)
    assert have_equal_weights(*train(stock, epochs=2), *train(ours, epochs=2))


def test_sc4d_with_the_mix_transform_on_the_stock_data_set(ann_file, tmp_path):
    cfg = configure("sc4d", ann_file, tmp_path, cfg_options=SMALL_BATCH_OPTIONS | NARROW_SC4D_OPTIONS)
    pipeline = [dict(type="SkeletonMix", num_classes=8, ratio=0.5), dict(type="PackSkeleton")]
    cfg.train_dataloader.dataset.update(type="PoseDataset", pipeline=pipeline)
    assert load_model(*train(cfg, epochs=1)).predict(make_clip()).scores.sum() == pytest.approx(1)


@pytest.mark.parametrize("model", ["TaCNN", "SC4D"])
def test_our_networks_and_transforms_in_mmaction2s_stgcnpp_config(model, ann_file, tmp_path):
    cfg = load_mmaction_config(STGCNPP, ann_file, tmp_path)
    for dataset in (cfg.train_dataloader.dataset.dataset, cfg.test_dataloader.dataset):
        steps = dataset.pipeline
        assert steps[-2].type == "FormatGCNInput"
        if model == "SC4D":
            steps[-2:-1] = [dict(type="BoneInterpolate"), dict(type="Voxelize", grid=16), dict(type="Dilate")]
        else:
            steps.insert(-2, dict(type="BoneInterpolate", points=1))
    cfg.model.backbone = dict(
        type=model, **({"in_channels": 50, "base_channels": 2, "grid": 16} if model == "SC4D" else {"num_joints": 49})
    )
    cfg.model.cls_head = dict(
        num_classes=8, **({"type": "SparseVoxelHead", "in_channels": 16} if model == "SC4D" else {"type": "TaCNNHead"})
    )
    cfg.train_dataloader.dataset.dataset.pipeline.insert(0, dict(type="SkeletonMix", num_classes=8))
    cfg.default_hooks.checkpoint = None
    runner = Runner.from_cfg(cfg)
    before = runner.model.cls_head.fc.weight.clone()
    runner.train()
    assert not torch.equal(before, runner.model.cls_head.fc.weight)
    actual = runner.model.eval().test_step(next(iter(runner.test_dataloader)))  # two clips each
    assert [float(sample.pred_score.detach().sum()) for sample in actual] == pytest.approx([1] * 4)


def test_bone_points_in_a_shipped_tacnn_config(ann_file, tmp_path):
    cfg = configure("tacnn", ann_file, tmp_path, cfg_options={"model.data_preprocessor.bone_points": 1})
    assert load_model(*train(cfg, epochs=1)).backend.descriptions[0].backbone["num_joints"] == 49


def test_a_stock_checkpoint_and_dump_fuse_with_ours(tacnn_dir, ann_file, tmp_path):
    cfg = load_mmaction_config(STGCNPP, ann_file, tmp_path)
    cfg.model.cls_head.update(num_classes=8, in_channels=72)
    cfg.model.backbone.base_channels = 18
    cfg.test_evaluator = dict(type="DumpResults", out_file_path=str(tmp_path / "stock.pkl"))
    runner = Runner.from_cfg(cfg)
    runner.train()
    runner.test()
    bone = tacnn_dir / "bone"
    ours = evaluate(configure("tacnn", ann_file), [bone]).scores
    expected = (load_dumped_scores(tmp_path / "stock.pkl") + ours) / 2
    for config, member in (("tacnn", "stock.pkl"), (cfg, "epoch_1.pth")):
        np.testing.assert_allclose(
            evaluate(configure(config, ann_file), [bone, tmp_path / member]).scores, expected, atol=1e-6
        )
    cfg.test_dataloader.dataset.pipeline[1].feats = ["b"]
    with pytest.raises(InputError, match="feats=b"):
        evaluate(configure(cfg, ann_file), [tmp_path / "epoch_1.pth"])


def test_mmaction2s_config_takes_malformed_clips_through_our_commands(ann_file, tmp_path):
    def corrupt_clips(data):
        for index in (0, 24):
            a, b, c, d = data["annotations"][index : index + 4]
            a.update(total_frames=999, label=np.int64(a["label"]))
            b["keypoint"] = b["keypoint"][:, :0]
            c["keypoint"] = np.concatenate([c["keypoint"] + shift for shift in range(3)])
            d["keypoint"][0, 3, 7] = np.nan

    cfg = load_mmaction_config(
        STGCNPP, write_edited_pickle(ann_file, tmp_path / "malformed.pkl", corrupt_clips), tmp_path
    )
    cfg.model.backbone.base_channels, cfg.model.cls_head.in_channels = 18, 72
    train(configure(cfg))
    scores = evaluate(configure(cfg)).scores
    assert scores.shape == (16, 60) and np.isfinite(scores).all()
