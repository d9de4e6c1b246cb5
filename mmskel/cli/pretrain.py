"""``mmskel pretrain``"""

import argparse

from mmskel.cli.common import get_read_options, select_arguments
from mmskel.utils.shell import format_command_line
from mmskel_ext.apis.options import parse_cfg_options
from mmskel_ext.apis.pretrain import pretrain


def run_command(args: argparse.Namespace) -> int:
    names = "config", "layout", "split", "window", "effort", "seed", "from_scratch", "device", "overwrite"
    options = select_arguments(args, *names) | get_read_options(args)
    path = pretrain(args.data, args.work_dir, cfg_options=parse_cfg_options(args.cfg_options), **options)
    arguments = ["train", args.config, "--ann-file", "FILE", "--finetune", args.work_dir]
    arguments += ["--cfg-options", *args.cfg_options] if args.cfg_options else []
    print(f"Wrote {path}. Next, train on labeled data:\n ", format_command_line(*arguments))
    return 0
