"""The arguments of ``pretrain``."""

from pathlib import Path
from typing import Any

from mmskel.cli.arguments.common import add_cfg_options, add_command, add_device_option, add_read_options


def add_commands(commands: Any) -> None:
    add_argument = add_command(commands, "pretrain", "train a backbone on unlabeled data, for train --finetune")
    add_argument("data", type=Path, metavar="DIR_OR_ANN_FILE", help="clips or recordings; val and test are left out")
    add_argument("--layout", metavar="NAME_OR_JSON", help="default: the file's, or detected from the joint names")
    add_argument("--work-dir", type=Path, default=Path("work_dirs/pretrained"), metavar="DIR")
    add_argument("--config", default="tacnn", help="the backbone and its input: tacnn (the default), sc4d or another")
    add_argument("--split", metavar="NAME", help="the split of an annotation file; default: train")
    add_argument(
        "--window", nargs=2, type=int, metavar=("MIN", "MAX"), help="the frames of one action; default: 1.5 to 4 s"
    )
    add_argument("--effort", type=float, default=1.0, metavar="X", help="train X times as long")
    add_argument("--seed", type=int, metavar="N", help="default: 0")
    add_argument("--from-scratch", action="store_true", help="do not start from the shipped body weights")
    add_cfg_options(add_argument)
    add_argument("--overwrite", action="store_true", help="replace the result of an earlier pretraining")
    add_read_options(add_argument)
    add_device_option(add_argument)
