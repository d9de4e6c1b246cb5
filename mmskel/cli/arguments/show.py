"""The arguments of ``show``."""

from pathlib import Path
from typing import Any

from mmskel.cli.arguments.common import (
    MODEL_HELP,
    add_command,
    add_device_option,
    add_fps_option,
    add_label_options,
    add_overwrite_option,
    add_read_options,
)
from mmskel.cli.arguments.training import add_config_options


def add_commands(commands: Any) -> None:
    show = commands.add_parser("show", help="draw a clip, a pipeline, saliency, attention or a timeline")
    figures = show.add_subparsers(dest="figure", required=True, metavar="FIGURE")

    def add_figure_command(name: str, help_text: str) -> Any:
        add_argument = add_command(figures, name, help_text)
        add_argument(
            "-o", "--output", type=Path, default=Path(f"{name}.png"), metavar="FILE", help="default: %(default)s"
        )
        add_overwrite_option(add_argument)
        return add_argument

    add_argument = add_command(
        figures, "clip", "animate a keypoint file, or draw on a video, with the predicted labels"
    )
    add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: clip.gif, or NAME_skeleton.mp4 for a video"
    )
    add_overwrite_option(add_argument)
    add_argument("file", type=Path, metavar="FILE")
    add_argument("--model", type=Path, metavar="MODEL", help=MODEL_HELP)
    add_argument("--layout", metavar="NAME_OR_JSON", help="the joints, if there is no --model")
    add_argument("--window", type=int, metavar="N", help="label segments, as `predict --window` does")
    add_fps_option(add_argument)
    add_argument("--each-person", action="store_true", help="videos: a label above every tracked person")
    add_read_options(add_argument)
    add_device_option(add_argument)
    add_argument = add_figure_command(
        "pipeline", "draw a config's preprocessing of a clip: SkeletonMix, augmentation, voxels"
    )
    add_config_options(add_argument)
    add_argument("--clips", nargs="+", metavar="ID", help="a clip and its SkeletonMix partner; default: random ones")
    add_argument("--seed", type=int, default=0, help="the seed of the random clips and the augmentation")
    add_argument = add_figure_command(
        "saliency", "draw which joints and time bins determine each class's score, for any model"
    )
    add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    add_argument("ann_file", type=Path, metavar="ANN_FILE")
    add_argument("--split", metavar="NAME", help="default: all clips")
    add_argument("--classes", nargs="+", metavar="NAME", help="default: the first eight")
    add_argument("--clips", type=int, default=8, metavar="N", help="clips per class; default: %(default)s")
    add_device_option(add_argument)
    add_argument = add_figure_command("attention", "draw CAG's and VAG's attention by class")
    add_argument("model", type=Path, metavar="MODEL", help="a Ta-CNN checkpoint, or a work directory (its first run)")
    add_argument("ann_file", type=Path, metavar="ANN_FILE")
    add_argument("--split", metavar="NAME", help="default: all clips")
    add_device_option(add_argument)
    add_argument = add_figure_command("timeline", "draw the events or segments of a long recording")
    add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    add_argument("file", type=Path, metavar="FILE")
    add_argument("--window", type=int, metavar="N", help="for a model trained on clips")
    add_argument("--stride", type=int, metavar="N", help="frames between windows; default: an eighth of the window")
    add_fps_option(add_argument)
    add_argument("--labels", type=Path, metavar="FILE", help="the ground-truth intervals, as for `prepare recordings`")
    add_label_options(add_argument)
    add_read_options(add_argument)
    add_device_option(add_argument)
