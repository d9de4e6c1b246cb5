"""``mmskel train``"""

import argparse
from pathlib import Path

from mmskel.cli.common import select_arguments
from mmskel.cli.config import load_config_from_arguments
from mmskel.errors import InputError
from mmskel.utils.shell import format_command_line
from mmskel_ext.apis.train import train
from mmskel_ext.config.datasets import iter_dataset_configs
from mmskel_ext.config.loading import Config
from mmskel_ext.config.overrides import NO_VALIDATION
from mmskel_ext.config.runs import get_work_dir
from mmskel_ext.engine.distributed import is_main_process

# Flags, most of them MMAction2's, and the config values that they set.
_FLAG_OVERRIDES: dict[str, dict[str, bool | None]] = {
    "no_validate": NO_VALIDATION,
    "from_scratch": {"pretrained": None},
    "auto_scale_lr": {"auto_scale_lr.enable": True},
    "deterministic": {"randomness.deterministic": True},
    "diff_rank_seed": {"randomness.diff_rank_seed": True},
}


def run_command(args: argparse.Namespace) -> int:
    if args.from_scratch and args.finetune:
        raise InputError("--from-scratch and --finetune both choose the initial weights. Pass only one of them.")
    cfg = load_config_from_arguments(args)
    for flag, overrides in _FLAG_OVERRIDES.items():
        if getattr(args, flag):
            cfg.merge_from_dict(overrides)
    options = select_arguments(
        args, "epochs", "effort", "seed", "folds", "resume", "overwrite", "finetune", "amp", "jobs"
    )
    final_checkpoints = train(cfg, args.stream, **options)
    if is_main_process(cfg.launcher):
        print("Training is done. The final weights:", *final_checkpoints, sep="\n  ")
        print("Next, test and fuse them:\n ", _format_test_command(args, cfg))
    return 0


def _format_test_command(args: argparse.Namespace, cfg: Config) -> str:
    work_dir = get_work_dir(cfg)
    if work_dir.is_relative_to(Path.cwd()):
        work_dir = work_dir.relative_to(Path.cwd())
    arguments = ["test", args.config, "--work-dir", work_dir]
    if args.ann_file:
        arguments += ["--ann-file", args.ann_file]
    if args.train_split and (test_split := next(iter_dataset_configs(cfg, "test")).get("split")):
        arguments += ["--split", test_split]
    for rater in args.rater or ():
        arguments += ["--rater", rater]
    if args.dev:
        arguments += ["--dev"]
    if args.cfg_options:
        arguments += ["--cfg-options", *args.cfg_options]
    return format_command_line(*arguments)
