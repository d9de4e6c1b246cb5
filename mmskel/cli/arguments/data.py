"""The arguments of ``prepare`` and ``check``."""

from pathlib import Path
from typing import Any

from mmskel.cli.arguments.common import add_command, add_label_options, add_overwrite_option, add_read_options


def add_commands(commands: Any) -> None:
    add_argument = add_command(
        commands, "prepare", "convert a benchmark's raw files, or your own keypoint files, to an annotation file"
    )
    add_argument("dataset", choices=["ntu60", "ntu120", "nucla", "sbu", "shrec", "files", "recordings"])
    add_argument(
        "raw",
        nargs="+",
        type=Path,
        metavar="RAW",
        help="directories or NTU zip files; for files: DIR/[{train,val}/]<class>/<clip>, or files with labels; "
        "for recordings: DIR/[{train,val}/]<file>",
    )
    add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default for a benchmark: data/skeleton/<name>_3d.pkl"
    )
    add_argument("--layout", metavar="NAME_OR_JSON", help="own data: the joints; optional for tables that name them")
    add_read_options(add_argument)
    add_argument(
        "--val-fraction",
        type=float,
        default=0.2,
        help="own data: the fraction to test on, if there are no train and val directories; 0 trains on all",
    )
    add_argument(
        "--subject",
        metavar="REGEX",
        help="own data: one group that captures the subject id in a path; each subject stays in one split",
    )
    add_argument("--seed", type=int, default=0, help="own data: the seed of the split")
    add_argument(
        "--labels",
        type=Path,
        metavar="FILE",
        help="recordings: a table of file,label,start,end, or a directory of tables",
    )
    add_argument("--fps", type=float, help="recordings: the frame rate of files that have none")
    add_argument(
        "--idle", action="append", metavar="LABEL", help="recordings: a label that means no action (background)"
    )
    add_label_options(add_argument)
    add_argument(
        "--missing",
        type=Path,
        metavar="FILE",
        help="NTU: the clips to skip; default: the authors' list of missing skeletons",
    )
    add_argument("--keep-missing", action="store_true", help="NTU: keep the clips on the authors' list")
    add_argument("--workers", type=int, help="default: one per CPU core")
    add_overwrite_option(add_argument)
    add_argument = add_command(
        commands, "check", "summarize an annotation file and find clips shared by train and test"
    )
    add_argument("ann_file", type=Path, metavar="ANN_FILE")
    add_argument("--write-labels", type=Path, metavar="FILE", help="write the stored labels as a labels file")
    add_overwrite_option(add_argument)
