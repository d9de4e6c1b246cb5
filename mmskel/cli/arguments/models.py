"""The arguments of the commands that use a trained model."""

from pathlib import Path
from typing import Any

from mmskel.cli.arguments.common import (
    MODEL_HELP,
    add_cfg_options,
    add_command,
    add_device_option,
    add_fps_option,
    add_overwrite_option,
    add_read_options,
)


def add_commands(commands: Any) -> None:
    add_argument = add_command(commands, "predict", "label clips, or detect events in long recordings")
    add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    add_argument("files", nargs="+", type=Path, metavar="FILE", help="keypoint files, or directories of them")
    _add_prediction_options(add_argument)
    add_argument("--json", type=Path, metavar="FILE", help="write the predictions")
    add_argument("--csv", type=Path, metavar="FILE", help="write them as a labels file, to correct and train on")
    add_argument("--summary", type=Path, metavar="FILE", help="write counts, durations and latency by file and label")
    add_overwrite_option(add_argument)
    add_argument = add_command(commands, "live", "detect events in real time, from a camera or a video")
    add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    add_argument("source", metavar="SOURCE", help="a camera index, such as 0, a video, or a keypoint file to replay")
    _add_prediction_options(add_argument)
    add_argument = add_command(commands, "export", "write a model, with its preprocessing, as one ONNX file")
    add_argument(
        "models",
        nargs="+",
        type=Path,
        metavar="MODEL",
        help="checkpoints or work directories; all their runs are fused",
    )
    add_argument("-o", "--output", type=Path, required=True, metavar="FILE.onnx")
    add_overwrite_option(add_argument)
    add_device_option(add_argument, "where PyTorch computes the scores that the file must match; default: cpu")
    _add_flops_command(commands)


def _add_flops_command(commands: Any) -> None:
    add_argument = add_command(commands, "flops", "count parameters and multiply-adds by layer")
    add_argument("source", metavar="CONFIG_OR_MODEL", help=f"a config or a shipped config's name, or {MODEL_HELP}")
    add_argument("--ann-file", metavar="FILE", help="the clips to average over; default: the config's or the model's")
    add_argument("--max-clips", type=int, default=64, metavar="N", help="the size of the random sample; default: 64")
    add_argument("--depth", type=int, default=3, metavar="N", help="the levels of modules to print; default: 3")
    add_cfg_options(add_argument)
    add_argument("--json", type=Path, metavar="FILE", help="write the counts of all levels")
    add_overwrite_option(add_argument)


def _add_prediction_options(add_argument: Any) -> None:
    add_argument(
        "--window",
        type=int,
        metavar="N",
        help="models trained on clips: slide a window of N frames, about one action long",
    )
    add_argument("--stride", type=int, metavar="N", help="frames between windows; default: an eighth of the window")
    add_fps_option(add_argument)
    add_argument("--each-person", action="store_true", help="label each tracked person separately")
    add_read_options(add_argument)
    add_device_option(add_argument)
