"""Loading of the config that a command's arguments specify."""

import argparse

from mmskel_ext.apis.options import configure, parse_cfg_options
from mmskel_ext.config.loading import Config


def load_config_from_arguments(args: argparse.Namespace) -> Config:
    """Return the config of ``train``, ``test`` or ``show``, with the command-line overrides applied."""
    options, device = parse_cfg_options(args.cfg_options), vars(args).get("device")
    train_split = vars(args).get("train_split")
    return configure(
        args.config, args.ann_file, args.work_dir, args.dev, args.launcher, options, device, train_split, args.rater
    )
