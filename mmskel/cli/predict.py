"""``mmskel predict``"""

import argparse

from mmskel.cleaning.counts import CleaningCounts
from mmskel.cli.common import get_read_options, select_arguments
from mmskel.errors import InputError
from mmskel.inference.file_prediction import PERSON_ROLES, TOO_LONG_REASON, Entry, predict_files
from mmskel.inference.model import load_model
from mmskel.inference.prediction_tables import SUMMARY_FILE, PredictionTables
from mmskel.io.labels.writing import LABELS_FILE
from mmskel.utils.logging import logger
from mmskel.utils.outputs import define_json_kind, validate_distinct_outputs, validate_output, write_json
from mmskel.utils.system import disable_malloc_trim
from mmskel.utils.text import escape_control_characters

_PREDICTIONS = define_json_kind(
    "predictions file",
    lambda entries: isinstance(entries, list) and all({"file", "label", "uncertain"} <= {*entry} for entry in entries),
)


def run_command(args: argparse.Namespace) -> int:
    """Print a line for each prediction, and at least one for each file. Read errors are reported at the end."""
    if args.stride is not None and args.window is None:
        raise InputError("--stride is the step of a sliding window. Pass --window too.")
    kinds = ((args.json, _PREDICTIONS), (args.csv, LABELS_FILE), (args.summary, SUMMARY_FILE))
    outputs = [(path, kind) for path, kind in kinds if path]
    validate_distinct_outputs(path for path, _ in outputs)
    for path, kind in outputs:
        validate_output(path, kind, [args.model, args.pose_model, *args.files], args.overwrite)
    disable_malloc_trim()
    model = load_model(args.model, args.device).reading(**get_read_options(args))
    entries: list[Entry] = []
    errors: list[str] = []
    counts = CleaningCounts()
    tables = PredictionTables(model.classes, args.fps) if args.csv or args.summary else None
    options = select_arguments(args, "window", "stride", "each_person", "fps")
    on_input = tables.add_input if tables else None
    for entry in predict_files(model, args.files, errors, cleaning_counts=counts, on_input=on_input, **options):
        print_entry(entry)
        if args.json:
            entries.append(entry)
        if tables:
            tables.add_entry(entry)
    if counts.changed_joints or counts.changed_persons:
        logger.info("Cleaning changed %s.", counts.format_changes())
    if args.json:
        write_json(args.json, _PREDICTIONS, entries)
    if tables and args.csv:
        tables.write_labels(args.csv)
    if tables and args.summary:
        tables.write_summary(args.summary)
    if errors:
        summary = [f"{len(errors)} files were skipped:"] if len(errors) > 1 else []
        raise InputError("\n  ".join(summary + errors))
    return 0


def print_entry(entry: Entry) -> None:
    """Print one line: the location, the label, its score and the reason for any uncertainty."""
    location = [entry["file"]] if "file" in entry else []
    location += [f"{key} {entry[key]}" for key in ("clip", "person", "track") if key in entry]
    location += [f"{role} {entry.get(f'{role}_name') or entry[role]}" for role in PERSON_ROLES if role in entry]
    location += [f"frames {entry['start']}-{entry['end']}"] if entry.get("start") != entry.get("end") else []
    location += [f"{entry['start_seconds']:.2f}-{entry['end_seconds']:.2f} s"] if "end_seconds" in entry else []
    if entry["label"] is not None:
        prediction = f"{entry['label']}  {entry['score']:.3f}"
    elif "error" in entry:
        prediction = "(too long)" if entry["reason"] == TOO_LONG_REASON else "(unreadable)"
    else:
        prediction = "(nobody)" if entry["uncertain"] or entry.get("start") != entry.get("end") else "(no events)"
    warning = [f"uncertain: {entry['reason']}"] if entry["uncertain"] and entry["label"] is not None else []
    print(escape_control_characters("  ".join([*location, prediction, *warning])), flush=True)
