"""An exported file beside its checkpoints, and its start beside the imports that it cannot avoid."""

import os
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from commands import load_raw_clips, make_result_without_peer, train_small_sc4d
from tacnn import DEFAULT_SPLITS, train_four_streams
from timing import SCRATCH_DIRECTORY, make_comparison, measure_seconds, run_python

from mmskel import load_model
from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.config.overrides import NO_VALIDATION

MODELS = {
    "tacnn": lambda ann_file: train_four_streams(ann_file) / "joint",
    "tacnn_four_streams": train_four_streams,
    "sc4d": train_small_sc4d,
}


@cache
def export_model(name: str, ann_file: Path) -> tuple[Path, Path]:
    checkpoint, file = MODELS[name](ann_file), SCRATCH_DIRECTORY / f"{name}.onnx"
    export(checkpoint, file)
    return checkpoint, file


def measure_throughput(name: str, ann_file: Path) -> dict[str, Any]:
    clips = load_raw_clips(ann_file)[:256]

    def measure_rate(path: Path) -> float:
        model = load_model(path, "cpu")
        return len(clips) / measure_seconds(lambda: list(model.predict_many(clips)))

    peer, ours = map(measure_rate, export_model(name, ann_file))
    return make_comparison(ours, peer, "clips/s")


def measure_latency(name: str, ann_file: Path) -> dict[str, Any]:
    def measure_milliseconds(path: Path) -> float:
        model, clips = load_model(path, "cpu"), iter(load_raw_clips(ann_file))
        return 1e3 * measure_seconds(lambda: model.predict(next(clips)), 100, warm_up=10)

    peer, ours = map(measure_milliseconds, export_model(name, ann_file))
    return make_comparison(ours, peer, "ms")


def measure_startup(name: str, ann_file: Path) -> dict[str, Any]:
    """All of ``mmskel predict`` for one file, beside importing numpy and onnxruntime. The aim is a ratio of 1/3."""
    np.save(SCRATCH_DIRECTORY / "one.npy", load_raw_clips(ann_file)[0])
    _, file = export_model(name, ann_file)
    ours = measure_seconds(partial(run_python, "-m", "mmskel", "predict", file, SCRATCH_DIRECTORY / "one.npy"), 7)
    return make_comparison(ours, measure_seconds(partial(run_python, "-c", "import numpy, onnxruntime"), 7), "s")


def measure_first_export(config: str, ann_file: Path) -> dict[str, Any]:
    """All of ``mmskel export`` with an empty cache, for a default config, which has every cleaning rule."""
    work_dir = SCRATCH_DIRECTORY / f"first_export_{config}"
    options = {**NO_VALIDATION, **DEFAULT_SPLITS}
    train(configure(config, ann_file, work_dir, cfg_options=options), ["joint"], epochs=1)
    command = partial(run_python, "-m", "mmskel", "export", work_dir, "-o", work_dir / "model.onnx")
    with mock.patch.dict(os.environ, MMSKEL_CACHE=str(work_dir / "cache")):
        return make_result_without_peer(measure_seconds(command, 1, warm_up=0), "s")


CASES = {
    f"exported_{name}_{case}": partial(function, name)
    for name in MODELS
    for case, function in (
        ("many_clips", measure_throughput),
        ("one_clip", measure_latency),
        ("start", measure_startup),
    )
} | {f"exported_{config}_first_export": partial(measure_first_export, config) for config in ("tacnn", "sc4d")}
