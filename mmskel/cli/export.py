"""``mmskel export``"""

import argparse

from mmskel_ext.apis.export import export


def run_command(args: argparse.Namespace) -> int:
    difference = export(args.models, args.output, args.device, args.overwrite)
    print(f"Wrote {args.output}. On the verification clips its scores are within {difference:.1e} of PyTorch's.")
    return 0
