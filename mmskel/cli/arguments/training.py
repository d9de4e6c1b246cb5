"""The arguments of ``train``, ``test`` and ``overlap``."""

import argparse
from pathlib import Path
from typing import Any

from mmskel.cli.arguments.common import add_cfg_options, add_command, add_device_option, add_overwrite_option


def add_config_options(add_argument: Any) -> None:
    add_argument(
        "config",
        metavar="CONFIG",
        help="a path, or a shipped config's name, such as tacnn or tacnn_ntu120_xset; CONFIG:NAME is an ablation",
    )
    add_argument("--ann-file", metavar="FILE", help="the annotation file; overrides the config's")
    add_argument("--work-dir", metavar="DIR", help="default: work_dirs/<config name>")
    add_argument(
        "--rater", action="append", metavar="NAME", help="recordings: whose labels to use; repeat it for a fallback"
    )
    add_argument(
        "--dev",
        action="store_true",
        help="use the development split, held out from the training data, to tune hyperparameters",
    )
    add_cfg_options(add_argument)
    add_argument(
        "--launcher", choices=["none", "pytorch", "slurm", "mpi"], help="default: pytorch under torchrun, else none"
    )
    add_argument("--local-rank", "--local_rank", type=int, help=argparse.SUPPRESS)


def add_commands(commands: Any) -> None:
    add_argument = add_command(commands, "train", "train one run for each seed, stream, variant and fold")
    add_config_options(add_argument)
    add_device_option(add_argument)
    add_argument(
        "--stream", nargs="+", metavar="NAME", help="joint (the default), bone, joint_motion, bone_motion, or all"
    )
    add_argument(
        "--effort", type=float, metavar="X", help="train X times as long: 0.25 for a quick trial, 4 for the best model"
    )
    add_argument("--epochs", type=int, metavar="N", help="the learning rate schedule is scaled to match")
    add_argument(
        "--seed", nargs="+", type=int, metavar="N", help="default: 0; with several, test reports the mean over them"
    )
    add_argument(
        "--split",
        dest="train_split",
        metavar="NAME",
        help="the split to train on; overrides the config's. X_train is validated on X_val, if the file has it",
    )
    add_argument(
        "--folds",
        type=int,
        metavar="N",
        help="cross-validate: by subject, or stratified by class if there are no subjects",
    )
    add_argument(
        "--resume", nargs="?", const=True, default=False, metavar="CHECKPOINT", help="continue where each run stopped"
    )
    add_argument(
        "--overwrite",
        action="store_true",
        help="replace these runs, those of any other experiment in the work directory, and edited run files",
    )
    add_argument(
        "--finetune",
        type=Path,
        metavar="MODEL",
        help="start from a checkpoint or work directory, whose classes may differ",
    )
    add_argument("--from-scratch", action="store_true", help="do not start from the shipped body weights")
    add_argument(
        "--jobs", type=int, metavar="N", help="runs to train in parallel; default: up to four per GPU, or one per core"
    )
    add_argument("--amp", action="store_true", help="train in bfloat16, or in float16 on a GPU without it")
    for flag in ("--no-validate", "--auto-scale-lr", "--deterministic", "--diff-rank-seed"):
        add_argument(flag, action="store_true", help="as in MMAction2's train.py")
    add_argument = add_command(commands, "test", "test models and score dumps, and fuse them")
    add_config_options(add_argument)
    add_device_option(add_argument)
    add_argument(
        "members",
        nargs="*",
        metavar="MEMBER",
        help="checkpoints, work directories, exported files, score dumps; default: the work directory",
    )
    add_argument(
        "--weights", nargs="+", type=float, metavar="W", help="one per member; default: the config's stream weights"
    )
    add_argument("--split", metavar="NAME", help="the split to test on; overrides the config's")
    add_argument("--allow-seen", action="store_true", help="test on clips that a member was trained on")
    add_argument("--clips", type=int, metavar="N", help="average over N crops of each clip")
    add_argument("--dump", type=Path, metavar="FILE", help="write the fused scores (.pkl)")
    add_argument("--json", type=Path, metavar="FILE", help="write the metrics")
    add_argument(
        "--show-dir",
        type=Path,
        metavar="DIR",
        help="the report's directory; default: <work directory>/report",
    )
    add_overwrite_option(add_argument)
    add_argument = add_command(commands, "overlap", "measure the fraction of points that SC4D's voxel grid keeps apart")
    add_config_options(add_argument)
    add_argument("--split", metavar="NAME", help="default: the config's training split")
