"""``mmskel prepare``: conversion of raw files to an annotation file."""

import argparse
import sys
from collections import Counter

from mmskel.cli.check import format_headline, print_contents, print_train_test_overlap
from mmskel.cli.common import get_read_options, select_arguments
from mmskel.data.clip import Clip
from mmskel.io.formats.stacks import format_stack_hint
from mmskel.prepare.prepare import prepare
from mmskel.utils.text import escape_control_characters, format_name_list
from mmskel.visualization.contact_sheet import write_dataset_sheet

_OPTIONS = (
    "layout",
    "missing",
    "keep_missing",
    "val_fraction",
    "seed",
    "subject",
    "labels",
    "fps",
    "idle",
    "workers",
    "overwrite",
)


def run_command(args: argparse.Namespace) -> int:
    """Convert the files, and report what was written and skipped. The status is 1 if a file could not be read."""
    options = select_arguments(args, *_OPTIONS, "actors", "elan_offset") | get_read_options(args)
    result = prepare(args.dataset, args.raw, args.output, **options)
    annotations = result.annotations
    count_suffix = f" (the standard set has {result.standard_count:,})" if result.standard_count else ""
    print(f"Wrote {escape_control_characters(annotations.path)}: {format_headline(annotations, count_suffix)}.")
    _print_detected_formats(annotations.clips)
    print_contents(annotations)
    if sheet_path := write_dataset_sheet(annotations):
        print(f"Open {escape_control_characters(sheet_path)} to check that the skeletons were read correctly.")
    for warning in result.messages:
        print(warning)
    if result.empty_clip_names:
        print(
            f"Clips left out because nobody is in them ({len(result.empty_clip_names):,}): "
            f"{format_name_list(result.empty_clip_names, 50)}."
        )
    print_train_test_overlap(result.leaked_clips)
    if not result.read_errors:
        return 0
    sys.stdout.flush()
    print(*result.read_errors, sep="\n", file=sys.stderr)
    print(
        f"Files that could not be read and were left out: {len(result.read_errors):,}. The others were converted.",
        file=sys.stderr,
    )
    return 1


def _print_detected_formats(clips: list[Clip]) -> None:
    """Print how the files were parsed, so that the user notices a wrong format or axis order."""
    for read_as, count in Counter(clip.format_description for clip in clips if clip.format_description).most_common():
        print(f"Read {count:,} clips as: {read_as}")
    if hint := next(filter(None, (format_stack_hint(clip, clip.name) for clip in clips)), None):
        print(hint)
