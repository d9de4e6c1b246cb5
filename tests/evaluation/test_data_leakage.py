"""Data leakage: a test rejects train-test overlap unless the user allows it."""

import json

import numpy as np
import pytest
import torch
from helpers import format_cfg_options, run_mmaction_tool, write_edited_pickle

from mmskel import InputError
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train


def make_duplicating_edit(count):
    """Return an edit that makes ``count`` test clips duplicates of training clips, padded and in another dtype."""

    def duplicate_clips(data):
        for source, target in zip(data["annotations"][:count], data["annotations"][24:], strict=False):
            target["keypoint"] = np.pad(source["keypoint"], ((0, 1), (0, 2), (0, 0), (0, 0))).astype(np.float64)

    return duplicate_clips


def test_one_leaked_clip_is_rejected_under_any_name(trained, ann_file, mmskel):
    command = ["test", *trained, "--ann-file", write_edited_pickle(ann_file, "other.pkl", make_duplicating_edit(1))]
    assert "trained on 1 of the 16 test clips (val_wave_0)" in mmskel(*command, status=1)
    assert "1 of the clips equal a training clip" in mmskel(*command, "--allow-seen", "--dump", "dump.pkl")
    assert "trained on 1 of" in mmskel("test", "tacnn", "dump.pkl", "--ann-file", "other.pkl", status=1)


def test_mmaction_test_script_rejects_leaked_clips(tacnn_dir, tmp_path):
    run, split = tacnn_dir / "joint", {"test_dataloader.dataset.split": "train"}
    with pytest.raises(InputError, match="trained on 24 of the 24"):
        run_mmaction_tool(
            "test.py", run / "config.py", run / "final.pth", "--work-dir", tmp_path, *format_cfg_options(split)
        )


@pytest.mark.parametrize(("duplicate_count", "status"), [(3, 0), (8, 1)])
def test_few_duplicates_in_a_published_split_are_allowed_and_counted(duplicate_count, status, ann_file, mmskel):
    mmskel(
        "train",
        "tacnn",
        "--ann-file",
        write_edited_pickle(ann_file, "published.pkl", make_duplicating_edit(duplicate_count)),
        "--epochs",
        1,
    )
    output = mmskel("test", "tacnn", status=status)
    assert f"{duplicate_count} of the" in output and ("the 13 clips not also in training" in output) == (status == 0)


def test_fine_tuning_and_resuming_keep_the_pretrained_models_fingerprints(tacnn_dir, ann_file, tmp_path):
    cfg = configure("tacnn", ann_file, tmp_path, cfg_options={"train_dataloader.dataset.split": "val"})
    train(cfg, epochs=1, finetune=tacnn_dir)
    train(cfg, epochs=2, resume=True)
    for split, count in (("train", 24), ("val", 16)):
        cfg.test_dataloader.dataset.split = split
        with pytest.raises(InputError, match=f"trained on {count} of"):
            evaluate(cfg)


def test_checkpoint_without_fingerprints_is_checked_by_file_and_split_name(tacnn_dir, mmskel, tmp_path):
    contents = torch.load(tacnn_dir / "joint/final.pth", weights_only=True)
    del contents["meta"]["trained_on"]
    torch.save(contents, "old.pth")
    assert "trained on 24 of" in mmskel("test", "tacnn", "old.pth", "--split", "train", status=1)
    mmskel("test", "tacnn", "old.pth", "--json", "result.json")
    assert json.loads((tmp_path / "result.json").read_text())["fused"]["top1"] > 0.25
