"""``mmskel test``"""

import argparse
from contextlib import ExitStack
from pathlib import Path

from mmskel.cli.config import load_config_from_arguments
from mmskel.cli.result_table import print_result
from mmskel.data.annotations import Annotations
from mmskel.errors import InputError
from mmskel.utils.locks import lock_output
from mmskel.utils.outputs import define_json_kind, validate_distinct_outputs, validate_output, write_json
from mmskel.utils.text import error_context
from mmskel_ext.apis.options import parse_cfg_options
from mmskel_ext.apis.report import validate_report, write_report
from mmskel_ext.apis.test import evaluate
from mmskel_ext.config.overrides import override_datasets
from mmskel_ext.engine.distributed import is_main_process
from mmskel_ext.evaluation.score_files import DUMP_SUFFIXES, SCORE_DUMP, write_dump
from mmskel_ext.tasks.metrics.base import EvaluationResult

_METRICS_FILE = define_json_kind("metrics file", lambda metrics: {*metrics} == {"members", "fused"})
_PREPROCESSOR_PREFIX = "model.data_preprocessor."


def run_command(args: argparse.Namespace) -> int:
    if args.dump and args.dump.suffix not in DUMP_SUFFIXES:
        raise InputError(f"--dump must end in .pkl, but is {args.dump}.")
    outputs = [(path, kind) for path, kind in ((args.dump, SCORE_DUMP), (args.json, _METRICS_FILE)) if path]
    inputs = [args.config, args.ann_file, *args.members]
    for path, kind in outputs:
        validate_output(path, kind, inputs, args.overwrite)
    cfg = load_config_from_arguments(args)
    if args.split:
        cfg = override_datasets(cfg, "test", split=args.split)
    options = parse_cfg_options(args.cfg_options)
    num_clips = options.pop(f"{_PREPROCESSOR_PREFIX}num_clips", None)
    if any(option.startswith(_PREPROCESSOR_PREFIX) for option in options):
        print("Each checkpoint keeps the preprocessing that it was trained with.")
    report_directory = args.show_dir or Path(cfg.work_dir) / "report"
    with ExitStack() as locks:

        def reserve_outputs(annotations: Annotations) -> None:
            report_files = validate_report(report_directory, annotations, inputs, args.overwrite)
            validate_distinct_outputs([*report_files, *(path for path, _ in outputs)])
            for path, _ in outputs if is_main_process(cfg.launcher) else ():
                locks.enter_context(lock_output(path))

        num_clips = num_clips if args.clips is None else args.clips
        result = evaluate(cfg, args.members, args.weights, num_clips, args.allow_seen, before_scoring=reserve_outputs)
        if is_main_process(cfg.launcher):
            _write_outputs(result, args, report_directory)
    return 0


def _write_outputs(result: EvaluationResult, args: argparse.Namespace, report_directory: Path) -> None:
    print_result(result)
    if args.json:
        write_json(args.json, _METRICS_FILE, {"members": result.members, "fused": result.fused})
    if result.seed_results:
        print(f"The {'dump and the report are' if args.dump else 'report is'} of seed {min(result.seed_results)} only.")
    try:
        if args.dump:
            with error_context(args.dump):
                clip_scores = result.get_clip_scores()
            write_dump(args.dump, clip_scores)
    finally:  # a dump that fails must not cost the report
        page = write_report(result, report_directory, args.overwrite)
        print(f"Open {page} for the results by class and the worst mistakes.")
