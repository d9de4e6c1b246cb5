"""Options that several commands share."""

from pathlib import Path
from typing import Any

MODEL_HELP = "a checkpoint, a work directory (its runs, fused) or an exported .onnx file"


def add_command(commands: Any, name: str, help_text: str) -> Any:
    """Add the subcommand ``name`` to ``commands``, and return its ``add_argument`` method."""
    return commands.add_parser(name, help=help_text, description=f"{help_text[0].upper()}{help_text[1:]}.").add_argument


def add_device_option(add_argument: Any, help_text: str = "default: a CUDA GPU if there is one, else the CPU") -> None:
    """Add ``--device``, for a command that runs a model."""
    add_argument("--device", metavar="NAME", help=f"cpu, cuda, cuda:N or mps; {help_text}")


def add_cfg_options(add_argument: Any) -> None:
    """Add ``--cfg-options``, for a command that loads a config."""
    add_argument(
        "--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="override the config"
    )


def add_overwrite_option(add_argument: Any) -> None:
    """Add ``--overwrite``, for a command that writes files."""
    add_argument(
        "--overwrite",
        action="store_true",
        help="allow replacing an input, an edited output, or a file not written by mmskel",
    )


def add_fps_option(add_argument: Any) -> None:
    """Add ``--fps``, for a command that predicts events or segments."""
    add_argument("--fps", type=float, help="recordings: frame numbers per second, for files without a frame rate")


def add_label_options(add_argument: Any) -> None:
    """Add the options that say how to interpret the tables of ``--labels``."""
    add_argument(
        "--actors",
        type=lambda text: text.split(","),
        metavar="NAME=TRACK,...",
        help="recordings: the track of each actor in the labels; for unnamed tracks also NAME,NAME in their order",
    )
    add_argument(
        "--elan-offset",
        choices=["add", "included"],
        help="recordings: whether the media offset of an ELAN export must be added to its times",
    )


def add_read_options(add_argument: Any) -> None:
    """Add the options of a command that reads keypoint files or videos."""
    add_argument(
        "--axes", type=str.upper, help="array axes, such as TMVC: N clips, M persons, T frames, V joints, C values"
    )
    add_argument(
        "--channels",
        type=str.lower,
        help="the channels of a joint in the file's order, such as xyz or yxc (c is confidence)",
    )
    add_argument(
        "--columns",
        metavar="ROLES",
        help="the meaning of a table's other columns, in order (frame,person,keypoints) or by name (id=person)",
    )
    add_argument(
        "--joint-order",
        metavar="ORDER",
        help="the files' joints, if not the layout's: a layout, or parts such as face,left_hand,body,right_hand",
    )
    add_argument("--pose-model", type=Path, metavar="FILE", help="videos: MediaPipe's weights")
