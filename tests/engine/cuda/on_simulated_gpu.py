"""Run the commands for one config on the simulated GPU, and write their results to results.json.

It requires a separate process. The arguments are the config's name, an annotation file, and the cases to run.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import simcuda
import torch
from mmengine.runner import ValLoop
from torch.utils._python_dispatch import _disable_current_modes

simcuda.install()  # before the plugin's functions are decorated with inference_mode

# ruff: noqa: E402
from helpers import NARROW_SC4D_OPTIONS, format_cfg_options, load_weights, make_clip, write_edited_pickle

from mmskel import load_model
from mmskel.cli import main
from mmskel_ext.apis import export
from mmskel_ext.engine import SkeletonTrainLoop
from mmskel_ext.engine.cuda import backend_selection, graphs
from mmskel_ext.models.recognizer import SkeletonRecognizer

CONFIG, ANN_FILE, *CASES = sys.argv[1:]
SMALL_MODEL_OPTIONS = {
    "tacnn": {},
    "sc4d": NARROW_SC4D_OPTIONS,
    "stgcnpp": {f"model.backbone.{key}": value for key, value in (("base_channels", 12), ("num_stages", 2))}
    | {"model.backbone.inflate_stages": "[2]", "model.backbone.down_stages": "[2]"},
}[CONFIG] | {"train_dataloader.batch_size": 6}
STEP_COUNTS = []


def get_counts():
    return {"operations": simcuda.LOG["op"].total(), "synchronizations": simcuda.LOG["sync"].total()}


def run_command(*arguments):
    """Run a command, and return its total counts."""
    simcuda.LOG.clear()
    assert main(list(map(str, arguments))) == 0
    return get_counts()


def train(work_dir, *flags, epochs=1, ann_file=ANN_FILE, **cfg_options):
    """Train, and return the counts of each step, with the command's cumulative counts at its end."""
    STEP_COUNTS.clear()
    data = [CONFIG, "--ann-file", ann_file, "--work-dir", work_dir, "--epochs", epochs]
    run_command("train", *data, *flags, *format_cfg_options(SMALL_MODEL_OPTIONS, cfg_options))
    return list(STEP_COUNTS)


def compute_weight_difference(first, second):
    first, second = (load_weights(f"{name}/joint/final.pth") for name in (first, second))
    return max(float((first[name].double() - second[name].double()).abs().max()) for name in first)


def check_commands():
    results = {"steps": train("run", epochs=2, **{"train_dataloader.pin_memory": True})}
    Path("resumed/joint").mkdir(parents=True)
    Path("resumed/joint/epoch_1.pth").write_bytes(Path("run/joint/epoch_1.pth").read_bytes())
    results["resumed_steps"] = train("resumed", "--resume", epochs=2)
    results["resumed_difference"] = compute_weight_difference("run", "resumed")
    np.save("clip.npy", make_clip())
    for device in ("cuda", "cpu"):
        test = ["test", CONFIG, "--work-dir", "run", "--json", f"test_{device}.json"]
        predict = ["predict", "run", "clip.npy", "--json", f"predict_{device}.json"]
        results[f"test_{device}"] = run_command(*test, "--device", device)
        results[f"predict_{device}"] = run_command(*predict, "--device", device)
    results["export"] = run_command("export", "run", "-o", "model.onnx", "--device", "cuda")
    results["show_clip"] = run_command("show", "clip", "clip.npy", "--model", "run")
    results["show_timeline"] = run_command("show", "timeline", "run", "clip.npy", "--window", 24)
    run_command("show", "pipeline", CONFIG, "--ann-file", ANN_FILE)
    if CONFIG == "tacnn":
        results["show_attention"] = run_command("show", "attention", "run", ANN_FILE)

    model, on_gpu = load_model("run"), torch.tensor(make_clip(), device="cuda")
    scores = {
        "cpu": load_model("run", "cpu").predict(make_clip()),
        "exported": load_model("model.onnx").predict(make_clip()),
    }
    scores |= {"tensor": model.predict(on_gpu), "list": model.predict(list(on_gpu))}
    torch.backends.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
    torch.backends.cudnn.conv.fp32_precision = "tf32"
    scores["with_fp32_precision"] = model.predict(make_clip())
    results["precision_afterwards"] = torch.backends.cudnn.conv.fp32_precision
    return results | {"scores": {name: prediction.scores.tolist() for name, prediction in scores.items()}}


def check_cpu_training():
    return train("cpu", "--device", "cpu")


def check_long_clip():
    """One training clip is 200 times as long as the others."""

    def extend_first_clip(data):
        first = next(
            annotation for annotation in data["annotations"] if annotation["frame_dir"] in data["split"]["train"]
        )
        first.update(keypoint=make_clip(frames=10_000), total_frames=10_000)

    file, sgd = write_edited_pickle(ANN_FILE, "long.pkl", extend_first_clip), get_sgd_options()
    steps = train("long", ann_file=file, **sgd)
    train("long_unpacked", ann_file=file, **sgd, **{"train_dataloader.dataset.device": None})
    train("long_graph", ann_file=file, **sgd, **{"train_cfg.cuda_graph": True})
    return {
        "steps": steps,
        "differences": [compute_weight_difference("long", other) for other in ("long_unpacked", "long_graph")],
    }


def get_sgd_options():
    """Return SGD without dropout, under which rounding differences between runs stay small."""
    optimizer = {"_delete_": True, "type": "SGD", "lr": 0.01}
    no_dropout = {"model.backbone.dropout": 0, "model.cls_head.dropout": 0, "param_scheduler": None}
    return {f"optim_wrapper.optimizer.{key}": value for key, value in optimizer.items()} | no_dropout


def check_amp():
    """Return the autocast dtypes on GPUs with and without bfloat16, and each run's distance from float32's."""
    results, loss = {}, SkeletonRecognizer.loss
    train("float32", **get_sgd_options())
    for name, has_bfloat16, graph in (("new", True, False), ("old", False, False), ("old_graph", False, True)):
        types = set()

        def record_dtype(*args, types=types):
            types.add(torch.is_autocast_enabled("cuda") and str(torch.get_autocast_dtype("cuda")))
            return loss(*args)

        SkeletonRecognizer.loss = record_dtype
        torch.cuda.is_bf16_supported = lambda answer=has_bfloat16, **_: answer
        train(
            name,
            "--amp",
            **get_sgd_options(),
            **({"train_cfg.cuda_graph": True} if graph and CONFIG == "tacnn" else {}),
        )
        scaler = torch.load(f"{name}/joint/epoch_1.pth")["optimizer"].get("loss_scaler", {})
        results[name] = {
            "types": list(types),
            "scale": scaler.get("scale"),
            "difference": compute_weight_difference(name, "float32"),
        }
    SkeletonRecognizer.loss = loss
    return results


def check_probe_results():
    """Return the captures of a run under each probe result, and with a step that cannot be captured."""
    results, capture = {}, graphs.GraphRecorder.capture

    def fail_capture(function):
        function()
        raise RuntimeError("called a synchronizing CUDA operation")

    for name, result, record in (
        ("slower", backend_selection.ProbeResult(ratio=0.9), None),
        ("faster", backend_selection.ProbeResult(ratio=3), lambda function: function),
        ("unrecordable", backend_selection.ProbeResult(ratio=3), fail_capture),
    ):
        captures = []
        graphs.GraphRecorder.capture = lambda _, function, calls=captures, record=record: (
            calls.append(1) or record(function)
        )
        backend_selection.get_probe_result = lambda *_, result=result: result
        train(name, **get_sgd_options())
        results[name] = {"captures": len(captures), "difference": compute_weight_difference(name, "slower")}
    graphs.GraphRecorder.capture, backend_selection.get_probe_result = capture, get_failed_probe_result
    return results


def check_validation():
    """Return the number of synchronizations in each validation batch."""
    counts, run_batch = [], ValLoop.run_iter

    def count_synchronizations(*args):
        initial_count = simcuda.LOG["sync"].total()
        run_batch(*args)
        counts.append(simcuda.LOG["sync"].total() - initial_count)

    with mock.patch.object(ValLoop, "run_iter", count_synchronizations):
        train("validation")
    return counts


def check_doctor():
    return run_command("doctor")


def get_failed_probe_result(*_):
    return backend_selection.ProbeResult("the simulated GPU has no fast paths")


def trace_without_simulation(fused, trace=export.trace_model):
    """Tracing runs on the CPU. If it saw a GPU, PyTorch would query the driver."""
    with _disable_current_modes(), mock.patch("torch.cuda.is_available", lambda: False):
        return trace(fused)


def run_iter(loop, index, batch, original=SkeletonTrainLoop.run_iter):
    before = get_counts()
    original(loop, index, batch)
    counts = {key: count - before[key] for key, count in get_counts().items()}
    STEP_COUNTS.append(counts | {"packed": torch.is_tensor(batch["inputs"]), "cumulative": get_counts()})


if __name__ == "__main__":
    SkeletonTrainLoop.run_iter, backend_selection.get_probe_result = run_iter, get_failed_probe_result
    graphs.GraphRecorder.capture = lambda _, function: function  # emulates a replay on the same input tensors
    export.trace_model = trace_without_simulation
    Path("results.json").write_text(json.dumps({case: globals()[f"check_{case}"]() for case in CASES}))
