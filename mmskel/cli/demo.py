"""``mmskel demo``"""

import argparse
from importlib.util import find_spec

from mmskel.cli.result_table import print_result
from mmskel.utils.optional_dependencies import INSTALL_HINTS
from mmskel.utils.shell import format_command_line
from mmskel_ext.apis.demo import (
    DETECTION_DIRECTORY_NAME,
    SAMPLE_CLIP_NAME,
    SAMPLE_RECORDING_NAME,
    run_classification_demo,
    run_detection_demo,
)


def run_command(args: argparse.Namespace) -> int:
    """Run both parts of the demo, and print their results."""
    print("Training two streams on synthetic actions. The metrics do not predict performance on real data.", flush=True)
    print_result(run_classification_demo(args.work_dir, args.model, args.device, args.overwrite))
    print("\nTraining on synthetic recordings, which are mostly idle, to find the actions in them.", flush=True)
    print_result(run_detection_demo(args.work_dir, args.device, args.overwrite))
    print("\nNext, label a new clip, and list the events of a new recording:")
    for model, file in (
        (args.work_dir, SAMPLE_CLIP_NAME),
        (args.work_dir / DETECTION_DIRECTORY_NAME, SAMPLE_RECORDING_NAME),
    ):
        print(" ", format_command_line("predict", model, args.work_dir / file))
    if find_spec("onnxruntime"):
        print("Export the model as one ONNX file:")
        print(" ", format_command_line("export", args.work_dir, "-o", args.work_dir / "model.onnx"))
    else:
        print(f"Skipping the export, which {INSTALL_HINTS['onnxruntime']}")
    return 0
