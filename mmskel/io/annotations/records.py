"""Conversion between a clip and its record: MMAction2's dict of ``keypoint``, ``label`` and other keys."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, cast

import msgspec
import numpy as np

from mmskel.data.array_conversion import convert_to_floats, convert_to_keypoint_array, convert_to_numeric_array
from mmskel.data.clip import Clip, Recording, split_raw_array
from mmskel.data.task_name import TaskName
from mmskel.data.timebase import Timebase, get_origin_frame
from mmskel.errors import InputError
from mmskel.io.annotations.compressed_poses import decompress_poses
from mmskel.io.annotations.recording_labels import build_label_fields, parse_recording_labels
from mmskel.io.annotations.schema import convert_stored_value
from mmskel.limits import MAX_CLASSES, MAX_CLIP_FRAMES, MAX_RECORDING_FRAMES


class RecordFormat(NamedTuple):
    """Everything that differs between an annotation file of clips and one of recordings.

    Args:
        header_fields: The first entries of the file's header, in order.
        max_frames: The limit on T.
        read_labels: Returns the labeled clip, given an unlabeled one, its record and the label key.
        build_label_fields: Returns the entries of a clip's record that hold its labels.
    """

    header_fields: Mapping[str, Any]
    max_frames: int
    read_labels: Callable[[Clip, Mapping[str, Any], str], Clip]
    build_label_fields: Callable[[Clip], dict[str, Any]]


class _StoredTimebase(msgspec.Struct):
    first_frame: int = 0
    frame_step: Annotated[int, msgspec.Meta(ge=1)] = 1
    fps: Annotated[float, msgspec.Meta(gt=1e-6, lt=1e6)] | None = None


def parse_arrays(record: Any, max_frames: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the coordinates (M, T, V, C) and confidences (M, T, V) of ``record``, with T up to ``max_frames``.

    ``total_frames`` is ignored in favor of the array's shape, except in PYSKL's compressed records.
    """
    if not isinstance(record, Mapping) or "keypoint" not in record:
        actual = list(record) if isinstance(record, Mapping) else type(record).__name__
        raise InputError(f"expected a clip with the key 'keypoint', but found {reprlib.repr(actual)}.")
    if decompressed := decompress_poses(record, max_frames):
        values, channels = decompressed
        return split_raw_array(values, len(channels.removesuffix("c")))
    keypoint, score = convert_to_keypoint_array(record["keypoint"], max_frames), record.get("keypoint_score")
    if score is None:
        return (keypoint[..., :3], keypoint[..., 3]) if keypoint.shape[3] == 4 else (keypoint, None)
    score = convert_to_numeric_array(score)
    if score.ndim == 2:
        score = score[None]
    if score.shape != keypoint.shape[:3] or keypoint.shape[3] == 4:
        raise make_score_shape_error(keypoint, score)
    return keypoint, convert_to_floats(score)


def make_score_shape_error(keypoint: np.ndarray, score: np.ndarray) -> InputError:
    """Return the error for a ``score`` whose shape does not match that of ``keypoint``."""
    return InputError(
        "expected 'keypoint' as (persons, frames, joints, 2 or 3) and 'keypoint_score' as (persons, frames, "
        f"joints), but found {keypoint.shape} and {score.shape}."
    )


def parse_label(record: Mapping[str, Any], label_key: str) -> int:
    """Return the class index under ``label_key``: an integral number, which may be in an array of one element."""
    if label_key not in record:
        raise InputError(f"it has no '{label_key}', only {reprlib.repr(list(record))}.")
    label = record[label_key]
    if getattr(label, "shape", None) in ((), (1,)):
        label = label.item()
    if type(label) not in (int, float) or not 0 <= label < MAX_CLASSES or label != int(label):
        raise InputError(
            f"'{label_key}' must be one class index from 0 to {MAX_CLASSES - 1:,}, but is {reprlib.repr(label)}."
        )
    return int(label)


def parse_subject(record: Mapping[str, Any]) -> str | None:
    """Return the subject id, if ``record`` has one as a string or an integer."""
    subject = record.get("subject")
    return str(subject) if isinstance(subject, str | int | np.integer) else None


def build_record(clip: Clip, record_format: RecordFormat) -> dict[str, Any]:
    """Return the record that stores ``clip`` in ``record_format``."""
    record = {"frame_dir": clip.name, **record_format.build_label_fields(clip), "total_frames": clip.keypoint.shape[1]}
    if clip.subject:
        record["subject"] = clip.subject
    record["keypoint"] = np.ascontiguousarray(clip.keypoint)
    if clip.score is not None:
        record["keypoint_score"] = np.ascontiguousarray(clip.score)
    return record


def _read_clip_label(clip: Clip, record: Mapping[str, Any], label_key: str) -> Clip:
    clip.label = parse_label(record, label_key)
    return clip


def _build_clip_fields(clip: Clip) -> dict[str, Any]:
    return {"label": int(clip.label)}


def _read_recording_labels(clip: Clip, record: Mapping[str, Any], label_key: str) -> Recording:
    stored = convert_stored_value(record, _StoredTimebase, "its timebase is corrupt")
    clip.timebase = Timebase(
        stored.first_frame,
        stored.frame_step,
        stored.fps,
        frame_numbers=_parse_frame_numbers(record.get("frame_numbers"), clip.keypoint.shape[1]),
        origin_frame=get_origin_frame(stored.first_frame),
    )
    return parse_recording_labels(clip, record)


def _parse_frame_numbers(numbers: Any, frame_count: int) -> np.ndarray | None:
    is_array = isinstance(numbers, np.ndarray) and numbers.dtype.kind == "i" and numbers.shape == (frame_count,)
    if numbers is None or (is_array and (np.diff(numbers) >= 0).all()):
        return numbers
    raise InputError(
        f"expected 'frame_numbers' as {frame_count:,} sorted integers, but found {reprlib.repr(numbers)}. "
        "Prepare the file again."
    )


def _build_recording_fields(recording: Clip) -> dict[str, Any]:
    """Return the labels and the timebase. Timestamps are stored only as their mean rate."""
    timebase = recording.timebase
    frame_rate, frame_step = timebase.frame_rate, int(timebase.frame_step)
    return {
        **build_label_fields(cast(Recording, recording)),
        "first_frame": int(timebase.first_frame),
        "frame_step": frame_step,
        "fps": frame_rate and float(frame_rate * frame_step),
    } | ({} if timebase.frame_numbers is None else {"frame_numbers": timebase.frame_numbers})


RECORD_FORMATS = {
    TaskName.CLASSIFICATION: RecordFormat({"version": 1}, MAX_CLIP_FRAMES, _read_clip_label, _build_clip_fields),
    TaskName.DETECTION: RecordFormat(
        {"recordings": True, "version": 3}, MAX_RECORDING_FRAMES, _read_recording_labels, _build_recording_fields
    ),
}
