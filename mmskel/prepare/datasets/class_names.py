"""The class of each of a user's clips: the label in its file, or else the name of its directory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from mmskel.data.clip import Clip
from mmskel.data.splits import find_missing_classes
from mmskel.errors import InputError
from mmskel.io.labels.intervals import convert_column_to_intervals
from mmskel.limits import MAX_CLASSES, validate_integer_range
from mmskel.prepare.datasets.base import Item
from mmskel.utils.text import casefold_name, escape_control_characters, format_name_list


def split_by_frame_labels(clip: Clip) -> Iterator[Clip]:
    """Yield each run of equally labeled frames, named by its frame numbers, and skip the unlabeled frames.

    A clip without ``frame_labels`` is yielded as it is.
    """
    if clip.frame_labels is None:
        yield clip
        return
    intervals, get_frame_number = convert_column_to_intervals(clip.frame_labels), clip.timebase.get_frame_number
    for label, start, end, *_ in intervals:
        if label:
            name = f"{clip.name}#{get_frame_number(start)}-{get_frame_number(end)}" if len(intervals) > 1 else clip.name
            yield replace(clip.slice_frames(slice(start, end)), name=name, class_name=label, frame_labels=None)


def assign_class_labels(
    clips: list[Clip], directory_names: list[str], read_errors: Mapping[Item, str], messages: list[str]
) -> list[str]:
    """Set each clip's ``label`` to its class index.

    Args:
        clips: On entry, each ``label`` is an index into ``directory_names``, or -1.
        directory_names: The names of the class directories.
        read_errors: The error message of each item that could not be read.
        messages: Receives a message if the files' labels and the directory names disagree.

    Returns:
        The sorted class names.
    """
    spellings = {
        casefold_name(name): name for name in [*sorted({clip.class_name or "" for clip in clips}), *directory_names]
    }
    for clip in clips:
        clip.class_name = clip.class_name and spellings[casefold_name(clip.class_name)]
    file_labels = {clip.class_name for clip in clips} - {None}
    if len(file_labels) == 1 and len({clip.label for clip in clips if clip.class_name is not None}) > 1:
        messages.append(
            f"The classes are the directories, since the files have just one label, {format_name_list(file_labels)}."
        )
        file_labels = set()
    if file_labels and directory_names:
        _validate_unnamed_labels(clips, directory_names)
    names = [
        clip.class_name if file_labels and clip.class_name is not None else directory_names[clip.label]
        for clip in clips
    ]
    if unused := find_missing_classes((clip for clip in clips if not clip.is_empty), directory_names):
        label = directory_names.index(unused[0])
        errors = (error for item, error in read_errors.items() if item.label == label)
        reason = next(errors, "None of their clips contains a person.")
        raise InputError(
            f"These class directories have no usable clip, so nothing was written: {format_name_list(unused)}. {reason}"
        )
    classes = sorted(set(names))
    if file_labels and all(name.isdecimal() and len(name) < 20 for name in classes):
        classes.sort(key=int)
    validate_integer_range("The number of classes", len(classes), 1, MAX_CLASSES)
    if file_labels and directory_names and not file_labels <= set(directory_names):
        messages.append("The classes are the labels in the files, not the directory names.")
    class_indices = {name: index for index, name in enumerate(classes)}
    for clip, name in zip(clips, names, strict=True):
        clip.label = class_indices[name]
    return classes


def _validate_unnamed_labels(clips: list[Clip], directory_names: list[str]) -> None:
    """Reject labels from a column without a header that contradict the class directories: they may be track ids."""
    for clip in clips:
        if clip.label_columns and clip.label >= 0 and clip.class_name not in directory_names:
            person_columns, skip_columns = (clip.label_columns.replace("label", role) for role in ("person", "skip"))
            raise InputError(
                f"{escape_control_characters(clip.name)}: a column without a header holds {clip.class_name!r}, which "
                f"is not a class directory. Pass --columns {person_columns} if it is a track id, "
                f"--columns {clip.label_columns} if it is the class, or --columns {skip_columns} to ignore it."
            )
