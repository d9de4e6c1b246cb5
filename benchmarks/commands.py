"""The other commands and the Python API, beside MMAction2's ST-GCN++ where that does the same job."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from mmaction.apis import inference_recognizer, init_recognizer
from mmengine import Config
from mmengine.dataset import Compose
from tacnn import CONFIG, export_joint_stream, measure_epoch_rate, measure_latency, train_four_streams
from timing import SCRATCH_DIRECTORY, call_in_subprocess, make_comparison, measure_seconds

from mmskel.io.annotations.storage import load_annotations
from mmskel_ext import LiveRecognizer, load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.compat import MMACTION_DIRECTORY
from mmskel_ext.config.overrides import NO_VALIDATION
from mmskel_ext.engine import SkeletonRunner

STGCNPP = MMACTION_DIRECTORY / ".mim/configs/skeleton/stgcnpp/stgcnpp_8xb16-joint-u100-80e_ntu60-xsub-keypoint-3d.py"
SMALL_SC4D = {
    "model.backbone": {"base_channels": 32, "kernel_size": 3},
    "model.data_preprocessor": {"grid": 32, "bone_points": 0},
    "model.cls_head.num_classes": 120,
    "train_dataloader.dataset.split": "xset_val",
    "test_dataloader.dataset.split": "xset_val",
    **NO_VALIDATION,
}


def make_result_without_peer(ours: float, unit: str) -> dict[str, Any]:
    """A figure that has no peer."""
    return {"ours": ours, "peer": None, "ratio": None, "unit": unit}


def load_raw_clips(ann_file: Path) -> list[np.ndarray]:
    return [clip.keypoint.astype(np.float32) for clip in load_annotations(ann_file).clips]


@cache
def measure_stgcnpp(ann_file: Path) -> dict[str, float]:
    """MMAction2's own config, with one test clip in place of ten. Training is timed on 48 clips."""
    cfg = Config.fromfile(STGCNPP)
    cfg.model.cls_head.num_classes, cfg.test_pipeline[2].num_clips = 120, 1
    cfg.train_dataloader.dataset = {**cfg.train_dataloader.dataset.dataset, "split": "xset_train", "indices": 48}
    cfg.test_dataloader.dataset.split, cfg.default_hooks.checkpoint = "xset_val", None
    rate = measure_epoch_rate(cfg, ann_file, {}, repeats=1)
    model, pipeline, clips = (
        init_recognizer(cfg, device="cpu"),
        Compose(cfg.test_pipeline),
        iter(load_raw_clips(ann_file)),
    )

    def predict() -> None:
        clip = next(clips)
        inference_recognizer(model, {"keypoint": clip, "total_frames": clip.shape[1]}, pipeline)

    return {"train": rate, "one_clip": 1e3 * measure_seconds(predict, 30)}


@cache
def train_small_sc4d(ann_file: Path) -> Path:
    return train(configure("sc4d_ntu60_xsub", ann_file, SCRATCH_DIRECTORY / "sc4d", cfg_options=SMALL_SC4D), epochs=1)[
        0
    ]


def get_model_path(name: str, ann_file: Path) -> Path:
    return train_small_sc4d(ann_file) if name == "sc4d" else train_four_streams(ann_file) / "joint"


def compare_training_with_stgcnpp(name: str, ann_file: Path) -> dict[str, Any]:
    config, options = ("sc4d_ntu60_xsub", SMALL_SC4D) if name == "sc4d" else (CONFIG, {})
    return make_comparison(
        measure_epoch_rate(config, ann_file, options, repeats=1), measure_stgcnpp(ann_file)["train"], "clips/s"
    )


def compare_latency_with_stgcnpp(name: str, ann_file: Path) -> dict[str, Any]:
    ours = call_in_subprocess(measure_latency, get_model_path(name, ann_file), ann_file)
    return make_comparison(ours, measure_stgcnpp(ann_file)["one_clip"], "ms")


def measure_sc4d_testing(ann_file: Path) -> dict[str, Any]:
    cfg, run = configure("sc4d_ntu60_xsub", ann_file, cfg_options=SMALL_SC4D), train_small_sc4d(ann_file)
    test = partial(evaluate, cfg, [run], allow_seen=True)
    return make_result_without_peer(
        len(load_annotations(ann_file).splits["xset_val"]) / measure_seconds(test, 1), "clips/s"
    )


def measure_voxelization(ann_file: Path, **enhancements: int) -> dict[str, Any]:
    """All preprocessing of a batch, beside the network's training step on its voxels. Above 10 it is under a tenth."""
    options = SMALL_SC4D | {f"model.data_preprocessor.{key}": value for key, value in enhancements.items()}
    runner = SkeletonRunner.from_cfg(
        configure("sc4d_ntu60_xsub", ann_file, SCRATCH_DIRECTORY / "voxels", cfg_options=options)
    )
    model, batches, inputs = runner.model.train(), iter(runner.train_dataloader), []
    ours = measure_seconds(lambda: inputs.append(model.data_preprocessor(next(batches), True)["inputs"]))
    step = measure_seconds(lambda: model.loss(inputs.pop(0))["loss_cls"].backward())
    return make_comparison(1e3 * ours, 1e3 * step, "ms/batch")


def run_api_case(case: Callable[..., Any], name: str, ann_file: Path, **options: Any) -> dict[str, Any]:
    return call_in_subprocess(partial(case, **options), get_model_path(name, ann_file), ann_file)


def measure_predict_many(path: Path, ann_file: Path) -> dict[str, Any]:
    model, clips = load_model(path), load_raw_clips(ann_file)[:256]
    return make_result_without_peer(len(clips) / measure_seconds(lambda: list(model.predict_many(clips)), 1), "clips/s")


def measure_recording(path: Path, ann_file: Path, frames: int, live: bool = False) -> dict[str, Any]:
    model = load_model(path)
    joined = np.concatenate([clip[0] for clip in load_raw_clips(ann_file)])[:frames]
    push = LiveRecognizer(model, 64).push
    job = (lambda: [push(frame) for frame in joined]) if live else (lambda: list(model.segments(joined, 64)))
    return make_result_without_peer(len(joined) / measure_seconds(job, 1, warm_up=int(frames < 10_000)), "frames/s")


def measure_command(line: str, ann_file: Path) -> dict[str, Any]:
    """The wall time of a whole command, imports included."""
    np.save(SCRATCH_DIRECTORY / "clip.npy", load_raw_clips(ann_file)[0])
    files = {
        "DATA": lambda: ann_file,
        "MODEL": lambda: train_four_streams(ann_file) / "joint",
        "ONNX": lambda: export_joint_stream(ann_file),
    }
    words = [str(files[word]()) if word in files else word for word in line.split()]
    run = partial(subprocess.run, [sys.executable, "-m", "mmskel", *words], cwd=SCRATCH_DIRECTORY, capture_output=True)
    return make_result_without_peer(measure_seconds(partial(run, check=True), 1, warm_up=0), "s")


CASES = {
    **{f"stgcnpp_vs_{name}_train": partial(compare_training_with_stgcnpp, name) for name in ("tacnn", "sc4d")},
    **{f"stgcnpp_vs_{name}_one_clip": partial(compare_latency_with_stgcnpp, name) for name in ("tacnn", "sc4d")},
    "voxelize_joints": measure_voxelization,
    "voxelize_bone_points": partial(measure_voxelization, bone_points=4),
    "voxelize_dilated": partial(measure_voxelization, bone_points=4, dilation=1),
    "api_sc4d_test": measure_sc4d_testing,
    **{f"api_{name}_predict_many": partial(run_api_case, measure_predict_many, name) for name in ("tacnn", "sc4d")},
    "api_segments_3000_frames": partial(run_api_case, measure_recording, "tacnn", frames=3000),
    "api_segments_30000_frames": partial(run_api_case, measure_recording, "tacnn", frames=30_000),
    "api_live": partial(run_api_case, measure_recording, "tacnn", frames=3000, live=True),
    "command_help": partial(measure_command, "--help"),
    "command_check": partial(measure_command, "check DATA"),
    "command_train_one_epoch": partial(measure_command, f"train {CONFIG} --ann-file DATA --epochs 1 --no-validate"),
    "command_test": partial(measure_command, f"test {CONFIG} MODEL --ann-file DATA --allow-seen"),
    "command_predict": partial(measure_command, "predict MODEL clip.npy"),
    "command_predict_onnx": partial(measure_command, "predict ONNX clip.npy"),
    "command_export": partial(measure_command, "export MODEL -o command.onnx"),
    "command_show_clip": partial(measure_command, "show clip clip.npy --model MODEL"),
}
