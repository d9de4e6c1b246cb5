"""Reading clips or recordings without their labels, for pretraining."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.splits import SPLIT_BY_NAME
from mmskel.errors import InputError
from mmskel.io.annotations.storage import is_prepared
from mmskel.io.files import SUPPORTED_FORMATS, read_clips, search_directory
from mmskel.io.formats.arrays import infer_default_axis_order
from mmskel.io.options import ReadOptions, build_read_options
from mmskel.layouts import Layout, get_layout
from mmskel.limits import MAX_RECORDING_FRAMES
from mmskel.prepare.conversion import read_source_clips
from mmskel.prepare.datasets.base import Item, Source, sort_and_validate_items
from mmskel.prepare.datasets.user_clips import zero_missing_joints
from mmskel.prepare.layout_detection import detect_layout
from mmskel.prepare.prepare import unify_channels
from mmskel.utils.logging import logger
from mmskel.utils.text import format_name_list


def read_unlabeled_directory(
    directory: Path, layout: str | Path | None, draft_path: Path, **read_options: Any
) -> Annotations:
    """Read all keypoint files below ``directory``, except those in a top-level ``val`` or ``test`` directory.

    Args:
        directory: The directory. Its other subdirectories mean nothing.
        layout: A shipped layout's name or a JSON file, or None to detect it from the joint names.
        draft_path: The path beside which a draft is written if no shipped layout has the files' joints.
        **read_options: The options of ``build_read_options``.
    """
    resolved_layout = detect_layout([directory], draft_path) if layout is None else get_layout(layout)
    options = replace(build_read_options(resolved_layout, **read_options), max_frames=MAX_RECORDING_FRAMES)
    paths, _ = search_directory(directory, options, {Path(layout).resolve()} if layout else ())
    names = {path: path.relative_to(directory).as_posix() for path in paths if path.is_dir() or not is_prepared(path)}
    items = [
        Item(name, 0, path)
        for path, name in names.items()
        if SPLIT_BY_NAME.get(name.partition("/")[0].lower(), "train") == "train"
    ]
    if len(items) < len(names):
        logger.info("Leaving out the %d files in val and test directories.", len(names) - len(items))
    items = sort_and_validate_items(items, [directory], SUPPORTED_FORMATS)
    read_item = partial(_read_item, infer_default_axis_order(options, [item.path for item in items]))
    results = list(read_source_clips(Source(options.layout, [], items, read_item, lambda clips, classes: {})))
    errors = [result for result in results if isinstance(result, str)]
    clips = [clip for result in results if not isinstance(result, str) for clip in result if not clip.is_empty]
    if not clips:
        reason = f"The first error: {errors[0]}" if errors else "None of them contains a person."
        raise InputError(f"None of the {len(items):,} files in {directory} can be used. {reason}")
    if errors:
        logger.warning("Skipping %d files that cannot be read: %s", len(errors), format_name_list(errors, 3))
    return Annotations(directory, clips, {}, replace(options.layout, channels=unify_channels(clips)))


def _read_item(options: ReadOptions, item: Item, layout: Layout) -> list[Clip]:
    return list(map(zero_missing_joints, read_clips(item.name, item.path, options)))
