"""Predicting labels for many keypoint files, some of which may be unreadable."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby, tee
from pathlib import Path
from typing import Any

from mmskel import limits
from mmskel.cleaning.confidence import describe_confidence_rules, zero_low_confidence
from mmskel.cleaning.counts import CleaningCounts
from mmskel.data.clip import Clip
from mmskel.data.shape_validation import validate_clip_shape
from mmskel.errors import FrameCountError, InputError
from mmskel.inference.model import Model
from mmskel.inference.windows import Segment
from mmskel.io.files import find_clips, read_clips
from mmskel.io.formats.arrays import infer_default_axis_order
from mmskel.io.formats.stacks import format_stack_hint
from mmskel.io.labels.persons import get_person_name
from mmskel.io.video.estimator import validate_training_estimator
from mmskel.io.video.extraction import prefetch_landmarks
from mmskel.io.video.frames import is_video
from mmskel.tasks.uncertainty import REASONS, Uncertainty
from mmskel.utils.logging import logger
from mmskel.utils.text import error_context, escape_control_characters, format_name_list

Entry = dict[str, Any]  # one element of the list that ``predict --json`` writes
InputObserver = Callable[[Entry, Clip], None]

TOO_LONG_REASON = "the file has too many frames"
PERSON_ROLES = ("actor", "recipient")

_NO_LABEL: Entry = {"label": None, "score": 0.0}
_NO_FRAMES: Entry = {"start": 0, "end": 0}  # so that an entry without a label has the keys of a segment too
_POSSIBLE_STACK: Entry = {"uncertain": True, "reason": "the array may be a stack of clips; pass --axes"}


def _read_inputs(
    model: Model, paths: Sequence[Path], each_person: bool, errors: list[str], is_single_label: bool
) -> Iterator[tuple[Entry, Clip | None]]:
    """Yield each clip, or each of its persons, after the entry fields that identify it.

    A file that is unreadable or holds no clip gives its complete entry, and None.
    """
    max_frames = limits.MAX_CLIP_FRAMES if is_single_label else limits.MAX_RECORDING_FRAMES
    options = replace(model.read_options, max_frames=max_frames)
    files = [file for path in paths for file in (find_clips(path, options) if path.is_dir() else [path])]
    options = infer_default_axis_order(options, files) if len(files) > 1 else options
    video_errors: dict[Path, Exception] = {}
    if videos := [file for file in files if is_video(file) and file.is_file()]:
        try:
            validate_training_estimator(options)
            prefetch_landmarks(videos, options)
        except InputError as error:
            errors.append(f"{format_name_list(videos, 3)}: {error}")
            video_errors = dict.fromkeys(videos, error)
    for file in files:
        if file in video_errors:
            yield _build_error_entry(file, video_errors[file]), None
            continue
        try:
            with error_context(file):
                clips = read_clips("", file, options)
                for clip in clips:
                    validate_clip_shape(clip.keypoint.shape, max_frames)
                    if is_single_label:
                        model.task.validate_clip_length(clip)
        except (InputError, OSError) as error:
            errors.append(str(error))
            yield _build_error_entry(file, error), None
            continue
        if not clips:
            yield {"file": str(file)} | _NO_LABEL | Uncertainty.NO_PERSON.fields, None
        for clip in clips:
            if hint := None if options.axes else format_stack_hint(clip, file):
                logger.warning(hint)
            entry: Entry = {"file": str(file)} | ({"clip": clip.name.removeprefix("#")} if clip.name else {})
            has_track = False
            for index, person in enumerate(clip.split_by_track() if each_person else ()):
                has_track = True
                track = {"track": person.track_names[0]} if person.track_names else {}
                yield entry | {"person": index} | track, person
            if not has_track:
                may_be_stack = hint and is_single_label and len(clip.keypoint) > model.backend.cleaner.max_persons
                yield entry | (_POSSIBLE_STACK if may_be_stack else {}), clip


def _build_error_entry(file: Path, error: Exception) -> Entry:
    reason = TOO_LONG_REASON if isinstance(error, FrameCountError) else "the file could not be read"
    return {"file": str(file), **_NO_LABEL, "uncertain": True, "reason": reason, "error": str(error)}


def get_separate_person_name(entry: Entry) -> str:
    """Return the name of the person of an entry of ``--each-person``."""
    return entry.get("track") or str(entry["person"])


def _get_role_names(entry: Entry, clip: Clip) -> Entry:
    """Return ``actor_name`` and ``recipient_name`` for those indices in ``entry``, a segment of ``clip``."""
    roles = [role for role in PERSON_ROLES if role in entry]
    if "person" in entry or not roles:
        return {f"{role}_name": get_separate_person_name(entry) for role in roles}
    frames = slice(*map(clip.timebase.find_index_at_frame, (entry["start"], entry["end"])))
    return {f"{role}_name": get_person_name(clip, entry[role], frames) for role in roles}


def serialize_segment(segment: Segment) -> Entry:
    """Return the fields of ``segment``, omitting the seconds and the reason if they are None."""
    return {key: value for key, value in asdict(segment).items() if value is not None or key == "label"}


def predict_files(
    model: Model,
    paths: Sequence[Path],
    errors: list[str],
    window: int | None = None,
    stride: int | None = None,
    each_person: bool = False,
    fps: float | None = None,
    cleaning_counts: CleaningCounts | None = None,
    on_input: InputObserver | None = None,
) -> Iterator[Entry]:
    """Yield the entries of ``predict --json``: one for each clip, or for each segment or event.

    Every file has an entry. Its label is None if the file is unreadable, or has no person or no event.

    Args:
        model: The result of ``load_model``.
        paths: Keypoint files, videos, or directories of them.
        errors: Receives a message for each unreadable file.
        window: The length of a sliding window in frames, for a model trained on clips.
        stride: The frames between two windows.
        each_person: Whether to predict for each tracked person separately.
        fps: The frame rate of files that have none.
        cleaning_counts: Receives the number of frames, joints and persons that cleaning changes.
        on_input: Receives each clip or person that was read, and the fields that identify it, before its entries.
    """
    limits.validate_fps("--fps", fps)
    if model.task.predicts_intervals(window):
        model.task.resolve_window(window, stride)  # so that invalid options fail before any file is read
        inputs = _observe_inputs(_read_inputs(model, paths, each_person, errors, is_single_label=False), on_input)
        if cleaning_counts is not None:
            cleaner = replace(model.backend.cleaner, counts=cleaning_counts)
            inputs = _observe_inputs(inputs, lambda _, clip: cleaner.count_recording(clip))
        for _, file_inputs in groupby(inputs, lambda pair: pair[0]["file"]):
            yield from _predict_intervals(model, file_inputs, window, stride, fps)
        return
    if cleaning_counts is not None:
        model.backend.cleaner.counts = cleaning_counts
    inputs = _observe_inputs(_read_inputs(model, paths, each_person, errors, is_single_label=True), on_input)
    inputs, lookahead = tee(inputs)
    predictions = iter(model.classify_clips(clip for _, clip in lookahead if clip is not None))
    for entry, clip in inputs:
        if clip is not None:
            prediction = next(predictions)
            if prediction.reason == REASONS[Uncertainty.NO_PERSON] and not clip.is_empty:
                _log_removed_poses(model, entry)
            fields = {"label": prediction.label, "score": prediction.score, "uncertain": prediction.uncertain}
            fields |= {"reason": prediction.reason} if prediction.uncertain else {}
            entry |= fields | entry  # a reason from reading takes precedence
        yield entry


def _log_removed_poses(model: Model, entry: Entry) -> None:
    """Log that cleaning left no person in the input that ``entry`` identifies."""
    location = " ".join([entry["file"], *(f"{key} {entry[key]}" for key in ("clip", "person") if key in entry)])
    cause = describe_confidence_rules(model.task.cleaning)
    logger.warning("%s: cleaning removed every pose, since %s.", escape_control_characters(location), cause)


def _observe_inputs(
    inputs: Iterable[tuple[Entry, Clip | None]], observer: InputObserver | None
) -> Iterator[tuple[Entry, Clip | None]]:
    """Pass ``inputs`` through, and call ``observer`` with each one that has a clip."""
    for entry, clip in inputs:
        if observer and clip is not None:
            observer(entry, clip)
        yield entry, clip


def _predict_intervals(
    model: Model, inputs: Iterable[tuple[Entry, Clip | None]], window: int | None, stride: int | None, fps: float | None
) -> Iterator[Entry]:
    """Yield the segments or events in the ``inputs`` of one file or, if there are none, an entry of zero frames."""
    has_entry = has_person = False
    for entry, clip in inputs:
        if clip is None:
            has_entry = True
            yield entry | _NO_FRAMES
            continue
        if not zero_low_confidence(clip, model.task.cleaning).is_empty:
            has_person = True
        elif not clip.is_empty:
            _log_removed_poses(model, entry)
        for segment in model.segments(model.apply_default_fps(clip, fps, entry["file"]), window, stride):
            has_entry = True
            segment_entry = entry | serialize_segment(segment)
            yield segment_entry | _get_role_names(segment_entry, clip)
    if not has_entry:
        uncertainty = {"uncertain": False} if has_person else Uncertainty.NO_PERSON.fields
        yield {"file": entry["file"]} | _NO_FRAMES | _NO_LABEL | uncertainty
