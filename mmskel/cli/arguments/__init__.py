"""The arguments of every command, separate from the commands so that ``--help`` imports none of them."""

import argparse
from pathlib import Path

from mmskel.cli.arguments import compare, data, models, pretraining, show, training
from mmskel.cli.arguments.common import add_command, add_device_option, add_overwrite_option


def build_parser() -> argparse.ArgumentParser:
    """Return the parser with all commands."""
    parser = argparse.ArgumentParser(
        prog="mmskel", description="Recognize actions from skeletons with Ta-CNN and SC4D."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    add_argument = add_command(commands, "demo", "train and fuse two streams on synthetic actions")
    add_argument("--work-dir", type=Path, default=Path("work_dirs/demo"), metavar="DIR")
    add_argument("--model", choices=["tacnn", "sc4d"], default="tacnn")
    add_device_option(add_argument)
    add_overwrite_option(add_argument)
    for group in (data, pretraining, training, compare, models, show):
        group.add_commands(commands)
    add_argument = add_command(commands, "doctor", "print versions, devices and their fast paths, for a bug report")
    add_argument("--recheck", action="store_true", help="probe a GPU's fast paths again, ignoring the cached results")
    return parser
