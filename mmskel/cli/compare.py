"""``mmskel compare``"""

import argparse
from contextlib import ExitStack

from mmskel.utils.outputs import define_json_kind, reserve_output, validate_distinct_outputs, write_json
from mmskel_ext.apis.compare import compare
from mmskel_ext.visualization.comparison.files import COMPARISON_FILES, write_comparison
from mmskel_ext.visualization.comparison.tables import build_summary_table, format_text

_COMPARISON_FILE = define_json_kind("comparison", lambda contents: {"baseline", "work_dirs"} <= {*contents})


def run_command(args: argparse.Namespace) -> int:
    outputs = [(args.show_dir / name, kind) for name, kind in COMPARISON_FILES.items()]
    outputs += [(args.json, _COMPARISON_FILE)] if args.json else []
    validate_distinct_outputs(path for path, _ in outputs)
    with ExitStack() as locks:
        for path, kind in outputs:
            locks.enter_context(reserve_output(path, kind, [args.ann_file], args.overwrite))
        comparison = compare(args.work_dirs, args.ann_file, args.split, args.device)
        print(format_text(build_summary_table(comparison)))
        if args.json:
            write_json(args.json, _COMPARISON_FILE, comparison.to_dict())
        write_comparison(comparison, args.show_dir)
    print(f"The tables, the gains by class and the training curves are in {args.show_dir}.")
    return 0
