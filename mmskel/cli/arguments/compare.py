"""The arguments of ``compare``."""

from pathlib import Path
from typing import Any

from mmskel.cli.arguments.common import add_command, add_device_option, add_overwrite_option


def add_commands(commands: Any) -> None:
    add_argument = add_command(commands, "compare", "tabulate work directories, and test their differences")
    add_argument("work_dirs", nargs="+", type=Path, metavar="WORK_DIR", help="the first is the baseline")
    add_argument("--ann-file", metavar="FILE", help="the annotation file to test on; default: each one's own")
    add_argument("--split", metavar="NAME", help="the split to test on; default: each one's own")
    add_argument("--json", type=Path, metavar="FILE", help="write the metrics, differences and curves")
    add_argument(
        "--show-dir",
        type=Path,
        default=Path("work_dirs/comparison"),
        metavar="DIR",
        help="the directory for the tables and figures; default: work_dirs/comparison",
    )
    add_device_option(add_argument)
    add_overwrite_option(add_argument)
