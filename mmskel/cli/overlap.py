"""``mmskel overlap``"""

import argparse

from mmskel.cli.config import load_config_from_arguments
from mmskel_ext.apis.overlap import measure_overlap


def run_command(args: argparse.Namespace) -> int:
    overlaps = measure_overlap(load_config_from_arguments(args), args.split)
    print(
        f"Overlap (voxels over points): {overlaps.mean():.1%}, the mean of {len(overlaps):,} clips. "
        f"The lowest is {overlaps.min():.1%}."
    )
    return 0
