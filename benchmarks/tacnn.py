"""Ta-CNN's shipped configs compared with the variants of ``baselines/tacnn_stock.py``, end to end."""

import json
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import (
    SCRATCH_DIRECTORY,
    call_in_subprocess,
    make_comparison,
    measure_multiply_add_rate,
    measure_seconds,
    run_python,
)

from mmskel.io.annotations.storage import load_annotations
from mmskel.utils.system import get_cpu_count
from mmskel_ext import load_model
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.config.overrides import NO_VALIDATION
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.engine import SkeletonRunner

CONFIG, DEFAULT = "tacnn_ntu120_xset", "tacnn"
DEFAULT_SPLITS = {"train_dataloader.dataset.split": "xset_train", "test_dataloader.dataset.split": "xset_val"}
MULTIPLY_ADDS = 0.074e9  # for each person
# The flags of the peer's variants. The fastest one is the peer, for each figure.
CPU_PEERS = (("--tuned",),)
GPU_PEERS = (*CPU_PEERS, ("--tuned", "--amp"), ("--tuned", "--amp", "--compile"))


def get_default_size(ann_file: Path) -> tuple[int, int]:
    """Return the frame count and the batch size of the config for users' own data."""
    cfg = configure(DEFAULT, ann_file, cfg_options=DEFAULT_SPLITS | NO_VALIDATION)
    cfg = resolve_config(cfg)
    return cfg.model.data_preprocessor.clip_len, cfg.train_dataloader.batch_size


@cache
def measure_port(ann_file: Path, flags: tuple[str, ...]) -> dict[str, Any]:
    """Return the figures of the baseline with ``flags``, each at its best worker count."""
    script, workers = Path(__file__).parent / "baselines/tacnn_stock.py", {0, get_cpu_count() // 2, get_cpu_count()}
    options = ["--workers", *workers, "--short", *get_default_size(ann_file), *flags]
    return json.loads(run_python(script, ann_file, "xset_train", "xset_val", *options).splitlines()[-1])


def compare_with_ports(ours: float, ann_file: Path, figure: str, unit: str, **extra_fields: Any) -> dict[str, Any]:
    """Compare ``ours`` with ``figure`` of the fastest tuned port. The stock port's figure and ratio are included."""
    variants = GPU_PEERS if torch.cuda.is_available() else CPU_PEERS
    select_best = max if unit.endswith("/s") else min
    flags = select_best(variants, key=lambda flags: measure_port(ann_file, flags)[figure])
    tuned, stock = measure_port(ann_file, flags), measure_port(ann_file, ())
    workers = {"peer": tuned["workers"].get(figure), "stock": stock["workers"].get(figure)}
    extra_fields |= {
        "stock": stock[figure],
        "stock_ratio": make_comparison(ours, stock[figure], unit)["ratio"],
        "workers": workers,
    }
    return make_comparison(ours, tuned[figure], unit, peer_flags=flags, **extra_fields)


def compute_floor_rate(ann_file: Path, passes: int) -> float:
    """Return the clips per second that ``passes`` times the multiply-adds alone would allow."""
    persons = np.mean([len(clip.keypoint) for clip in load_annotations(ann_file).clips])
    return float(measure_multiply_add_rate() / (passes * MULTIPLY_ADDS * persons))


def measure_epoch_rate(config: Any, ann_file: Path, options: dict[str, Any], repeats: int = 3) -> float:
    """Return the clips per second of complete epochs after the first, with every hook and the checkpoint."""
    directory = SCRATCH_DIRECTORY / f"epochs_{len(list(SCRATCH_DIRECTORY.iterdir()))}"
    options = {"train_cfg.max_epochs": 1, **NO_VALIDATION, **options}
    runner = SkeletonRunner.from_cfg(configure(config, ann_file, directory, cfg_options=options))
    runner.train()
    return len(runner.train_dataloader.dataset) / measure_seconds(runner.train_loop.run_epoch, repeats, warm_up=0)


def measure_training(ann_file: Path, amp: bool = False) -> dict[str, Any]:
    options = {"optim_wrapper.type": "AmpOptimWrapper" if amp else "OptimWrapper"}
    floor = {} if amp else {"floor": compute_floor_rate(ann_file, 3)}
    return compare_with_ports(measure_epoch_rate(CONFIG, ann_file, options), ann_file, "train", "clips/s", **floor)


def measure_default_training(ann_file: Path) -> dict[str, Any]:
    """Time the default recipe, with Muon and augmentation. The port uses the same frame count and batch size."""
    return compare_with_ports(measure_epoch_rate(DEFAULT, ann_file, DEFAULT_SPLITS), ann_file, "train_short", "clips/s")


@cache
def train_four_streams(ann_file: Path) -> Path:
    """Return a work directory with four streams, one short epoch each."""
    options = {**NO_VALIDATION, "train_dataloader.dataset.split": "xset_val"}
    train(configure(CONFIG, ann_file, SCRATCH_DIRECTORY / "trained", cfg_options=options), ["all"], epochs=1)
    return SCRATCH_DIRECTORY / "trained"


def measure_testing(ann_file: Path, streams: int = 1) -> dict[str, Any]:
    """Time all of ``evaluate``, including checkpoint loading. The baseline's figure covers only its loop."""
    cfg = configure(CONFIG, ann_file, train_four_streams(ann_file), cfg_options={"test_dataloader.dataset.split": None})
    members = [train_four_streams(ann_file) / "joint"] if streams == 1 else []
    test = partial(evaluate, cfg, members, allow_seen=True)
    rate = len(load_annotations(ann_file).clips) / measure_seconds(test, 3 if streams == 1 else 1)
    figure = "test" if streams == 1 else "test_four_streams"
    return compare_with_ports(rate, ann_file, figure, "clips/s", floor=compute_floor_rate(ann_file, streams))


@cache
def export_joint_stream(ann_file: Path) -> Path:
    export(train_four_streams(ann_file) / "joint", SCRATCH_DIRECTORY / "joint.onnx")
    return SCRATCH_DIRECTORY / "joint.onnx"


def measure_latency(model_path: Path, ann_file: Path) -> float:
    """Return the milliseconds of ``predict``, with a different raw clip of one person at each call."""
    model = load_model(model_path)
    clips = cycle(clip.keypoint for clip in load_annotations(ann_file).clips if len(clip.keypoint) == 1)
    return 1e3 * measure_seconds(lambda: model.predict(next(clips)), 300, warm_up=20)


def measure_one_clip(ann_file: Path, onnx: bool = False) -> dict[str, Any]:
    """Time one prediction with its preprocessing. The baseline's figure covers only its network."""
    ours = call_in_subprocess(
        measure_latency, export_joint_stream(ann_file) if onnx else train_four_streams(ann_file) / "joint", ann_file
    )
    return compare_with_ports(ours, ann_file, "one_clip", "ms", floor=1e3 * MULTIPLY_ADDS / measure_multiply_add_rate())


CASES = {
    "tacnn_train": measure_training,
    "tacnn_train_amp": partial(measure_training, amp=True),
    "tacnn_train_default": measure_default_training,
    "tacnn_test": measure_testing,
    "tacnn_test_four_streams": partial(measure_testing, streams=4),
    "tacnn_one_clip": measure_one_clip,
    "tacnn_one_clip_onnx": partial(measure_one_clip, onnx=True),
}
GPU_CASES = {"gpu_tacnn_default": measure_default_training, "gpu_tacnn_test": measure_testing}
