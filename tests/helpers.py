"""Helpers shared by the tests of several packages."""

import pickle
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from mmengine import Config

from mmskel.tasks.uncertainty import Uncertainty
from mmskel_ext.compat import MMACTION_DIRECTORY
from mmskel_ext.config.datasets import iter_dataset_configs
from mmskel_ext.datasets.synthetic import synthetic_clip

ROOT = Path(__file__).parents[1]
SMALL_BATCH_OPTIONS = {"train_dataloader.batch_size": 8}
NARROW_SC4D_OPTIONS = {"model.backbone.base_channels": 4}
STGCNPP = "stgcnpp/stgcnpp_8xb16-joint-u100-80e_ntu60-xsub-keypoint-3d.py"
POSEC3D = "posec3d/slowonly_r50_8xb16-u48-240e_ntu60-xsub-keypoint.py"


def make_clip(action="wave", seed=0, frames=None):
    return synthetic_clip(action, np.random.default_rng(seed), frames)


def make_invalid_clips(valid_clip):
    """Return an invalid clip for each uncertainty code about the input."""
    return {
        Uncertainty.OUT_OF_DISTRIBUTION: np.random.default_rng(0).normal(size=valid_clip.shape).astype(np.float32),
        Uncertainty.ROTATED_AXES: valid_clip[..., [0, 2, 1]] * np.float32([1, -1, 1]),
        Uncertainty.FEW_JOINTS: valid_clip * (np.arange(25) == 3)[:, None],
        Uncertainty.NO_PERSON: 0 * valid_clip,
    }


def format_cfg_options(*dicts):
    """``--cfg-options`` for a command line."""
    return ["--cfg-options", *(f"{key}={value}" for overrides in dicts for key, value in overrides.items())]


def write_edited_pickle(source, target, change):
    """Write a copy of a pickle that ``change`` has altered."""
    data = pickle.loads(Path(source).read_bytes())
    change(data)
    Path(target).write_bytes(pickle.dumps(data))
    return target


def load_weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def have_equal_weights(first, second, ignored_key=None):
    first, second = load_weights(first), load_weights(second)
    return first.keys() == second.keys() and all(
        first[name].equal(second[name]) for name in first if name != ignored_key
    )


def run_mmaction_tool(name, *arguments):
    """Run one of MMAction2's unedited scripts."""
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]), mock.patch.dict("os.environ"):
        runpy.run_path(str(MMACTION_DIRECTORY / ".mim/tools" / name), run_name="__main__")


def load_mmaction_config(name, ann_file, work_dir):
    """One of MMAction2's own skeleton configs, on a small file, for one short epoch."""
    cfg = Config.fromfile(MMACTION_DIRECTORY / ".mim/configs/skeleton" / name)
    cfg.work_dir, cfg.log_level, cfg.train_cfg.max_epochs = str(work_dir), "ERROR", 1
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    cfg.train_dataloader.dataset.times = 2
    for phase, split in (("train", "train"), ("test", "val")):
        cfg[f"{phase}_dataloader"].update(batch_size=4, num_workers=0, persistent_workers=False)
        (dataset,) = iter_dataset_configs(cfg, phase)
        dataset.update(ann_file=str(ann_file), split=split)
        for step in dataset.pipeline:
            if step.type == "UniformSampleFrames":
                step.update(clip_len=16, num_clips=min(2, step.get("num_clips", 1)))
    return cfg


def read_guide_file(name):
    """Return the source of a file that ``docs/tasks/extending.md`` shows."""
    return re.search(rf"(?s)```python\n# {name}\n(.*?)```", (ROOT / "docs/tasks/extending.md").read_text())[1]
