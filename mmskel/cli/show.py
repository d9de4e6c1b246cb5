"""``mmskel show``"""

import argparse

from mmskel.cli.common import get_read_options, select_arguments
from mmskel.visualization.show_clip import show_clip


def run_command(args: argparse.Namespace) -> int:
    if args.figure == "clip":
        options = select_arguments(
            args, "model", "layout", "window", "each_person", "device", "fps", "overwrite"
        ) | get_read_options(args)
        args.output = show_clip(args.file, args.output, **options)
    else:
        _draw_plugin_figure(args)
    print(f"Wrote {args.output}.")
    return 0


def _draw_plugin_figure(args: argparse.Namespace) -> None:
    """Draw a figure that needs ``mmskel_ext``, which is imported late because ``show clip`` works without it."""
    from mmskel.cli.config import load_config_from_arguments
    from mmskel_ext.apis import saliency, show

    if args.figure == "pipeline":
        show.show_pipeline(load_config_from_arguments(args), args.output, args.clips, args.seed, args.overwrite)
    elif args.figure == "attention":
        show.show_attention(args.model, args.ann_file, args.output, args.split, args.device, args.overwrite)
    elif args.figure == "saliency":
        options = select_arguments(args, "split", "classes", "clips", "device", "overwrite")
        for warning in saliency.show_saliency(args.model, args.ann_file, args.output, **options):
            print(warning)
    else:
        options = select_arguments(
            args, "window", "output", "stride", "labels", "actors", "elan_offset", "device", "fps", "overwrite"
        ) | get_read_options(args)
        for warning in show.show_timeline(args.model, args.file, **options):
            print(warning)
