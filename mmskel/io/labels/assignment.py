"""Assignment of labeled intervals to recordings, from label tables or from their own label columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval, sort_intervals
from mmskel.errors import InputError
from mmskel.io.labels.intervals import convert_column_to_intervals, convert_rows_to_intervals, has_matching_video_frames
from mmskel.io.labels.persons import PersonResolver, describe_unresolved_persons, validate_actor_items
from mmskel.io.labels.row_matching import match_rows_to_recordings
from mmskel.io.labels.rows import LabelRow, is_scored_label
from mmskel.io.labels.scored_ranges import compute_scored_ranges
from mmskel.io.labels.tables import TABLE_SUFFIXES, read_label_table
from mmskel.io.labels.time_columns import UNIT_HINT
from mmskel.io.labels.unit_validation import validate_inferred_units
from mmskel.limits import MAX_CLASSES, validate_fps, validate_integer_range
from mmskel.utils.filesystem import walk_files
from mmskel.utils.text import casefold_name, escape_control_characters, format_name_list

RowsByRecording = dict[str, list[LabelRow]] | None  # None if there is no label table
Labels = list[Interval[str]]

_BACKGROUND_LABELS = ("idle", "background", "none", "null", "nan", "noaction", "nogesture", "nongesture")


@dataclass
class LabelReader:
    """Reads the labels of recordings according to the user's options.

    Args:
        labels_path: A label table, or a directory of them. Without it, each recording needs a label column.
        fps: The frame rate of the recordings that have none.
        background_labels: Labels that stand for idle time, in addition to the default ones.
        person_names: The tables' names for the tracks, each as NAME=TRACK, or in order if the tracks are unnamed.
        elan_offset: Whether to 'add' the media offset of an ELAN export to its times, or it is 'included' in them.
    """

    labels_path: Path | None = None
    fps: float | None = None
    background_labels: Sequence[str] = ()
    person_names: Sequence[str] = ()
    elan_offset: str | None = None

    def __post_init__(self) -> None:
        validate_fps("--fps", self.fps)
        if self.elan_offset not in (None, "add", "included"):
            raise InputError(f"--elan-offset must be add or included, got {self.elan_offset!r}.")
        validate_actor_items(self.person_names)

    def find_tables(self) -> list[Path]:
        """Return the label tables at ``labels_path``."""
        if self.labels_path is None or self.labels_path.is_file():
            return [self.labels_path] if self.labels_path else []
        files = walk_files(self.labels_path) if self.labels_path.is_dir() else ()
        tables = [path for path in files if path.suffix.lower() in TABLE_SUFFIXES and not _is_lock_file(path)]
        if not tables:
            raise InputError(
                f"--labels must be a table or a directory with {format_name_list(TABLE_SUFFIXES)} files, "
                f"but {escape_control_characters(self.labels_path)} is neither."
            )
        return tables

    def is_background(self, label: str) -> bool:
        """Return whether ``label`` stands for idle time."""
        is_default = "".join(filter(str.isalnum, label.lower())) in _BACKGROUND_LABELS
        return not label or is_default or casefold_name(label) in map(casefold_name, self.background_labels)

    def read_rows(self, recording_names: Sequence[str], errors: list[str]) -> RowsByRecording:
        """Read the tables, and match their rows to ``recording_names``. Unmatched ones are appended to ``errors``."""
        if not self.labels_path:
            return None
        rows = [row for table in self.find_tables() for row in read_label_table(table, errors, self.elan_offset)]
        spellings = _find_canonical_spellings(row.rater for row in rows)
        rows = [row._replace(rater=spellings[casefold_name(row.rater)]) for row in rows]
        rows_by_name = match_rows_to_recordings(rows, recording_names, errors)
        return {name: _separate_ratings(recording_rows) for name, recording_rows in rows_by_name.items()}

    def read_labels(self, recordings: Sequence[Recording], rows: RowsByRecording, errors: list[str]) -> list[Labels]:
        """Set the ``scored_ranges`` of ``recordings``, and return the other labels of each, as written.

        Args:
            recordings: One without a frame rate is given ``fps``, or else that of its rows.
            rows: The result of ``read_rows``.
            errors: Receives a message for each row that is skipped or truncated.
        """
        labels = []
        for recording in recordings:
            recording_rows = (rows or {}).get(recording.name, [])
            fps = self.fps or next((row.fps for row in recording_rows if row.fps), None)
            recording.timebase = recording.timebase.with_default_fps(fps)
            if rows is not None:
                converted = list(convert_rows_to_intervals(recording_rows, recording, errors))
            elif recording.frame_labels is not None:
                converted = [(interval, True) for interval in convert_column_to_intervals(recording.frame_labels)]
            else:
                raise InputError(
                    f"{escape_control_characters(recording.name)} has no label column. Give --labels, "
                    "a CSV of file,label,start,end."
                )
            recording.scored_ranges = compute_scored_ranges(converted, recording.keypoint.shape[1])
            labels.append([row for row, is_usable in converted if is_usable and not is_scored_label(row.label)])
        validate_inferred_units(recordings, rows or {})
        resolver = PersonResolver.from_labels(self.person_names, recordings, labels)
        return list(map(resolver.resolve_intervals, labels, recordings))

    def normalize_intervals(self, intervals: Labels, spellings: dict[str, str]) -> Labels:
        """Drop the background ``intervals``, and give each label its canonical spelling from ``spellings``."""
        return [
            interval._replace(label=spellings.get(casefold_name(interval.label), interval.label))
            for interval in intervals
            if not self.is_background(interval.label)
        ]


def attach_labels(clip: Clip, reader: LabelReader, classes: Sequence[str], errors: list[str]) -> Clip:
    """Return ``clip`` as a ``Recording`` with its ground truth, or ``clip`` itself if it has no labels.

    Args:
        clip: An unlabeled recording.
        reader: Its table may cover other recordings too. Without one, the clip's label column is used.
        classes: A model's class names. Other labels are dropped.
        errors: Receives a message for each label that is not used as written.
    """
    rows = reader.read_rows([clip.name], [])
    if rows is None and clip.frame_labels is None:
        return clip
    if rows == {}:
        errors.append(
            f"No line of {escape_control_characters(reader.labels_path)} is for {escape_control_characters(clip.name)}."
        )
    recording = Recording.from_clip(clip)
    (intervals,) = reader.read_labels([recording], rows, errors)
    intervals = reader.normalize_intervals(intervals, _find_canonical_spellings(classes))
    if unknown_labels := sorted({interval.label for interval in intervals} - set(classes)):
        errors.append(
            f"These labels are not drawn, as the model has no such class: {format_name_list(unknown_labels)}."
        )
    recording.intervals = _encode_labels(intervals, {name: index for index, name in enumerate(classes)})
    return recording


def label_recordings(
    recordings: Sequence[Recording], rows: RowsByRecording, reader: LabelReader, errors: list[str], messages: list[str]
) -> list[str]:
    """Set the ``intervals`` and the ``scored_ranges`` of each recording.

    Args:
        recordings: The recordings of a dataset.
        rows: The result of ``reader.read_rows``.
        reader: The user's options.
        errors: The messages about unusable lines so far, to which more are appended.
        messages: Receives those errors and a summary of how the labels were interpreted.

    Returns:
        The sorted class names.
    """
    raw_intervals = reader.read_labels(recordings, rows, errors)
    messages += [message for clip in recordings for message in clip.timebase.format_warnings(clip.name)]
    if rows:
        messages.append(_describe_units([(row, clip) for clip in recordings for row in rows.get(clip.name, [])]))
    raw_labels = [interval.label for intervals in raw_intervals for interval in intervals]
    spellings = _find_canonical_spellings(raw_labels)
    actions = [reader.normalize_intervals(intervals, spellings) for intervals in raw_intervals]
    classes = sorted({interval.label for intervals in actions for interval in intervals})
    if not classes:
        reason = (
            f"{escape_control_characters(reader.labels_path)} has no rows." if rows == {} else "Every frame is idle."
        )
        reason = f"The first error: {errors[0]}" if errors else reason
        raise InputError(f"No action is labeled in these recordings, so nothing was written. {reason}")
    validate_integer_range("The number of classes", len(classes), 1, MAX_CLASSES)
    if all(map(str.isdecimal, classes)):
        classes.sort(key=len)
    class_indices = {name: index for index, name in enumerate(classes)}
    for recording, intervals in zip(recordings, actions, strict=True):
        recording.intervals = _encode_labels(intervals, class_indices)
    if distinct_errors := dict.fromkeys(errors):
        messages.append(
            f"Warning: label lines with an error ({len(distinct_errors):,}). The others were used. Frames that a "
            "skipped line may refer to are unscored, unless another line labels them."
        )
        messages += [f"  {error}" for error in distinct_errors]
    messages += _describe_normalization(set(raw_labels), spellings, reader)
    messages += describe_unresolved_persons(recordings)
    return classes


def _separate_ratings(rows: list[LabelRow]) -> list[LabelRow]:
    """Name the raters of one recording's ``rows`` after their sources, if two sources label the same action."""
    ends: dict[tuple[str, str, bool], dict[str, float]] = defaultdict(dict)  # the latest end by action and source
    actions = (row for row in rows if not (row.rater or row.problem or is_scored_label(row.label)))
    for row in sorted(actions, key=lambda row: row.start):
        end_by_source = ends[casefold_name(row.label), row.actor, row.in_seconds]
        if any(source != row.source and end > row.start for source, end in end_by_source.items()):
            return [other._replace(rater=other.rater or other.source) for other in rows]
        end_by_source[row.source] = max(row.end, end_by_source.get(row.source, row.end))
    return rows


def _is_lock_file(path: Path) -> bool:
    """Excel creates such a file beside an open workbook."""
    return path.name.startswith("~$")


def _encode_labels(intervals: Iterable[Interval[str]], class_indices: dict[str, int]) -> list[Interval[int]]:
    """Replace each label by its class index, and drop the intervals that have none."""
    known = (interval for interval in intervals if interval.label in class_indices)
    return sort_intervals(Interval(class_indices[interval.label], *interval[1:]) for interval in known)


def _find_canonical_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each case-folded label to its most frequent spelling. One with a final period is the last choice."""
    spellings = sorted((label for label, _ in Counter(labels).most_common()), key=lambda label: label.endswith("."))
    return {casefold_name(label): label for label in reversed(spellings)}


def _describe_units(pairs: Sequence[tuple[LabelRow, Clip]]) -> str:
    pairs = [(row, recording) for row, recording in pairs if not row.problem]
    in_seconds = {row.in_seconds and not has_matching_video_frames(row, recording) for row, recording in pairs}
    units = " and ".join("seconds" if value else "frame numbers" for value in sorted(in_seconds))
    hint = f" {UNIT_HINT}" if any(row.is_unit_inferred for row, _ in pairs) else ""
    return f"The labels' times were read as {units}.{hint}"


def _describe_normalization(raw_labels: set[str], spellings: dict[str, str], reader: LabelReader) -> list[str]:
    """Return a message for each kind of change that ``normalize_intervals`` made."""
    messages, background_labels = [], set(filter(reader.is_background, raw_labels))
    if variants := sorted(raw_labels - background_labels - set(spellings.values())):
        replacements = [f"{label} as {spellings[casefold_name(label)]}" for label in variants]
        messages.append(f"These labels were read as another spelling: {format_name_list(replacements)}.")
    if background_labels := background_labels - {""}:
        messages.append(f"These labels were read as idle time: {format_name_list(sorted(background_labels))}.")
    return messages
