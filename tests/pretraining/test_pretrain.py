import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import NARROW_SC4D_OPTIONS, format_cfg_options, load_weights, make_clip

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.clip import Clip
from mmskel.data.metadata import NO_CLEANING
from mmskel.layouts import get_layout
from mmskel.layouts.ancestors import build_ancestor_mask
from mmskel_ext.pretraining.contrastive import compute_contrastive_loss
from mmskel_ext.pretraining.windows import WindowSource


def test_loss_matches_the_definition_of_info_nce():
    projections = torch.randn(6, 4, dtype=torch.float64, requires_grad=True)
    similarity = (torch.cosine_similarity(projections[:, None], projections[None], 2) / 0.2).exp()
    expected = sum(-(row[(i + 3) % 6] / (row.sum() - row[i])).log() for i, row in enumerate(similarity)) / 6
    actual = compute_contrastive_loss(projections)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, projections)[0] for loss in (actual, expected)))


def test_ancestor_matrix_sums_bones_to_joints():
    layout, joints = get_layout("coco"), torch.randn(17, 2)
    root = next(joint for joint, parent in enumerate(layout.parents) if joint == parent)
    torch.testing.assert_close(
        torch.tensor(build_ancestor_mask(layout.parents)).float() @ (joints - joints[list(layout.parents)]),
        joints - joints[root],
    )


def test_windows_have_the_requested_lengths_and_contain_a_person():
    keypoint = np.zeros((1, 5000, 25, 3), np.float32)
    keypoint[:, 3000:3040] = make_clip(frames=40)[:1]
    source = WindowSource([Clip("recording", keypoint)], Cleaner(NO_CLEANING, 3), (10, 20))
    windows = source.draw_windows(np.random.default_rng(0), 50)
    assert all(10 <= window.shape[1] <= 20 and window.any() for window in windows)


@pytest.mark.parametrize(
    "config", ["tacnn", *(pytest.param(name, marks=pytest.mark.slow) for name in ("sc4d", "stgcnpp_small"))]
)
def test_fine_tuning_starts_from_the_pretrained_backbone(config, mmskel, ann_file):
    options = format_cfg_options(NARROW_SC4D_OPTIONS) if config == "sc4d" else ["--cfg-options", "randomness.seed=1"]
    command = "pretrain", ann_file, "--config", config, "--effort", 0.04, *options
    assert "--finetune work_dirs/pretrained" in mmskel(*command)
    assert "--overwrite" in mmskel(*command, status=1)
    np.save("clip.npy", make_clip())
    assert "has no classes" in mmskel("predict", "work_dirs/pretrained", "clip.npy", status=1)
    arguments = config, "--ann-file", ann_file, "--work-dir", "tuned"
    training = "--finetune", "work_dirs/pretrained", "--epochs", 1, "--no-validate"
    assert "the head is new" in mmskel("train", *arguments, *training, *options, "optim_wrapper.optimizer.lr=1e-9")
    source, tuned = load_weights("work_dirs/pretrained/final.pth"), load_weights("tuned/joint/final.pth")
    kernels = [name for name, value in source.items() if name.startswith("backbone.") and value.ndim > 1]
    assert kernels and all(torch.allclose(source[name], tuned[name], atol=1e-5) for name in kernels)
    assert "contains a trained model" in mmskel(*command, "--work-dir", "tuned", "--overwrite", status=1)


@pytest.mark.slow
def test_directory_is_read_without_its_val_files_and_a_leak_is_reported(mmskel, ann_file):
    data = pickle.loads(ann_file.read_bytes())
    for index, record in enumerate(data["annotations"]):
        path = Path("clips", "val" if record["frame_dir"] in data["split"]["val"] else "train", f"{index}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, record["keypoint"])
    for name, status in (("split", 0), ("flat", 1)):
        output = mmskel(
            "pretrain", "clips", "--layout", "nturgb+d", "--work-dir", name, "--effort", 0.3, "--from-scratch"
        )
        first_loss, last_loss = map(float, output.partition("went from ")[2].partition(".\n")[0].split(" to "))
        assert last_loss < first_loss
        arguments = "tacnn", "--ann-file", ann_file, "--work-dir", f"{name}_tuned"
        mmskel("train", *arguments, "--finetune", name, "--epochs", 1, "--no-validate")
        assert ("16 of the 16 test clips" in mmskel("test", *arguments, status=status)) == bool(status)
        if not status:
            Path("clips/val").rename("clips/more")
