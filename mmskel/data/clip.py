"""``Clip`` and ``Recording``: keypoint sequences with their metadata and labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from mmskel.data.intervals import Interval, ScoredRange, build_frame_mask, resolve_overlaps
from mmskel.data.task_name import TaskName
from mmskel.data.timebase import Timebase
from mmskel.data.tracks import TrackPoses, group_poses_by_track
from mmskel.data.valid_mask import compute_valid_mask, is_first_pose_valid, mark_zero_scores_missing
from mmskel.limits import MAX_CLIP_FRAMES, MAX_PERSONS
from mmskel.utils.array_namespace import Array

_SAMPLE_FRAME_COUNT = 256
_DEFAULT_TIMEBASE = Timebase()  # Frame numbers equal array indices, and the frame rate is unknown.


@dataclass(eq=False, slots=True)
class Clip:
    """A sequence of poses, with the metadata of its file.

    Args:
        name: A unique id within a dataset, usually the file's path.
        keypoint: (M, T, V, C) coordinates with C of 2 or 3, in float16 or float32.
        score: (M, T, V) confidences in float16 or float32, if there are any.
        label: The class index, or -1 if there is none.
        timebase: Maps frame indices to the file's frame numbers and seconds.
        frame_labels: (T,) class names from a table's label column. An empty name is background.
        class_name: The class that the file gives the whole clip.
        track_names: The file's id for each track.
        track_indices: (M, T) track indices, -1 for an empty slot, if tracks share rows. Otherwise a row is a track.
        estimator: The name of the pose estimator, if the reader ran one.
        format_description: A short description, for the user, of how the file was interpreted.
        stack_axes: The ``--axes`` value that would read the source array's person axis as clips, if it has one.
        label_columns: The ``--columns`` value that would confirm the labels, if they are from an unnamed column.
        subject: The performer's id, if it is known.
    """

    task_name: ClassVar[TaskName] = TaskName.CLASSIFICATION  # the task that the labels are for

    name: str
    keypoint: np.ndarray
    score: np.ndarray | None = None
    label: int = -1
    timebase: Timebase = _DEFAULT_TIMEBASE
    frame_labels: np.ndarray | None = None
    class_name: str | None = None
    track_names: list[str] | None = None
    track_indices: np.ndarray | None = None
    estimator: str | None = None
    format_description: str = ""
    stack_axes: str | None = None
    subject: str | None = None
    label_columns: str | None = None

    @property
    def labels(self) -> list[int]:
        """The class index of each action."""
        return [self.label]

    @property
    def intervals(self) -> list[Interval[int]] | None:
        """None: only a ``Recording`` is labeled by intervals."""
        return None

    @property
    def exclusive_intervals(self) -> list[Interval[int]]:
        """The sorted, disjoint intervals that ``resolve_overlaps`` derives from ``intervals``."""
        return resolve_overlaps(self.intervals or ())

    @property
    def channels(self) -> str:
        """The values of a joint in a layout's notation: 'xy', 'xyc', 'xyz' or 'xyzc'."""
        return "xyz"[: self.keypoint.shape[-1]] + ("" if self.score is None else "c")

    @property
    def is_empty(self) -> bool:
        """Whether no frame has a valid joint."""
        if not self.keypoint.size:
            return True
        if is_first_pose_valid(self.keypoint, self.score):
            return False
        starts = range(0, self.keypoint.shape[1], MAX_CLIP_FRAMES)
        return not any(self.get_valid_mask(slice(start, start + MAX_CLIP_FRAMES)).any() for start in starts)

    def get_valid_mask(self, frames: slice = slice(None), mask_placeholders: bool = True) -> np.ndarray:
        """Return the (M, T, V) mask of valid joints in ``frames``. Long ranges go in chunks, to bound memory."""
        start, stop, step = frames.indices(self.keypoint.shape[1])
        if step == 1 and stop - start > MAX_CLIP_FRAMES:
            chunks = (slice(first, min(first + MAX_CLIP_FRAMES, stop)) for first in range(start, stop, MAX_CLIP_FRAMES))
            return np.concatenate([self.get_valid_mask(chunk, mask_placeholders) for chunk in chunks], 1)
        return compute_valid_mask(self.keypoint[:, frames], self._slice_score(slice(None), frames), mask_placeholders)

    def get_scored_mask(self) -> np.ndarray:
        """Return the (T,) mask of the frames whose labels are known. The others must not be trained or tested on."""
        return np.ones(self.keypoint.shape[1], bool)

    def get_action_clips(self) -> list["Clip"]:
        """Return each labeled action as a clip. A clip is its own only action."""
        return [self]

    def slice_frames(self, frames: slice = slice(None)) -> "Clip":
        """Return the consecutive ``frames`` as a clip with one row per track, unless those exceed ``MAX_PERSONS``."""
        clip = self.crop_frames(frames)
        if clip.track_indices is None:
            return clip
        tracks = list(islice(group_poses_by_track(clip.track_indices), MAX_PERSONS + 1))
        return clip._unpack_tracks(tracks) if len(tracks) <= MAX_PERSONS else clip

    def crop_frames(self, frames: slice) -> "Clip":
        """Return the consecutive ``frames`` with the same rows as this clip, so that person indices stay valid."""
        return self._slice_arrays(slice(None), frames)

    def split_by_track(self) -> Iterator["Clip"]:
        """Yield each track as a clip. If tracks share rows, each clip spans only the frames of its track."""
        if self.track_indices is None:
            for row in range(len(self.keypoint)):
                person = self._slice_arrays(slice(row, row + 1), slice(None))
                yield replace(person, track_names=self.track_names and self.track_names[row : row + 1])
            return
        for track, rows, frames in group_poses_by_track(self.track_indices):
            clip = self._slice_arrays(slice(None), slice(int(frames.min()), int(frames.max()) + 1))
            yield clip._unpack_tracks([TrackPoses(track, rows, frames - frames.min())])

    def _unpack_tracks(self, tracks: list[TrackPoses]) -> "Clip":
        """Return a clip with one row for each of ``tracks``."""

        def gather_rows(values: np.ndarray) -> np.ndarray:
            result = np.zeros((max(len(tracks), 1), *values.shape[1:]), values.dtype)
            for row, (_, source_rows, frames) in enumerate(tracks):
                result[row, frames] = values[source_rows, frames]
            return result

        score = None if self.score is None else gather_rows(self.score)
        names = self.track_names and [self.track_names[poses.track] for poses in tracks]
        return replace(self, keypoint=gather_rows(self.keypoint), score=score, track_names=names, track_indices=None)

    def _slice_arrays(self, rows: slice, frames: slice) -> "Clip":
        return replace(
            self,
            keypoint=self.keypoint[rows, frames],
            score=self._slice_score(rows, frames),
            timebase=self.timebase.slice_frames(frames, self.keypoint.shape[1]),
            frame_labels=None if self.frame_labels is None else self.frame_labels[frames],
            track_indices=None if self.track_indices is None else self.track_indices[rows, frames],
        )

    def _slice_score(self, rows: slice, frames: slice) -> np.ndarray | None:
        """Slice ``score`` so that a zero still marks a missing joint, even if the slice holds only zeros."""
        if self.score is None:
            return None
        score = self.score[rows, frames]
        if score.shape == self.score.shape or score.min(initial=1) > 0:
            return score
        sample = self.score[:, :: self.score.shape[1] // _SAMPLE_FRAME_COUNT + 1]
        return mark_zero_scores_missing(score, (sample > 0).any((0, 1)))


@dataclass(eq=False, slots=True)
class Recording(Clip):
    """A long clip that is labeled by intervals, and has no ``label`` of its own.

    Args:
        intervals: The labeled actions, sorted by start. They may overlap. Scored frames without one are background.
        scored_ranges: The frames that somebody has looked at: all if it is None, and no frame if it is empty.
    """

    task_name: ClassVar[TaskName] = TaskName.DETECTION

    intervals: list[Interval[int]] = field(default_factory=list)
    scored_ranges: list[ScoredRange] | None = None

    @classmethod
    def from_clip(
        cls, clip: Clip, intervals: Iterable[Interval[int]] = (), scored_ranges: list[ScoredRange] | None = None
    ) -> "Recording":
        """Return ``clip`` with these ``intervals`` and ``scored_ranges``. The arrays are shared."""
        return cls(**_get_clip_fields(clip), intervals=list(intervals), scored_ranges=scored_ranges)

    @property
    def labels(self) -> list[int]:
        """The class index of each interval."""
        return [interval.label for interval in self.intervals]

    def get_scored_mask(self) -> np.ndarray:
        """Return the (T,) mask of the frames in ``scored_ranges``."""
        frame_count = self.keypoint.shape[1]
        ranges = [ScoredRange(0, frame_count)] if self.scored_ranges is None else self.scored_ranges
        return build_frame_mask(ranges, frame_count)

    def get_action_clips(self) -> list[Clip]:
        """Return each interval as a clip, truncated to ``MAX_CLIP_FRAMES``."""
        clip = Clip(**_get_clip_fields(self))
        return [
            replace(clip.slice_frames(slice(start, min(end, start + MAX_CLIP_FRAMES))), label=label)
            for label, start, end, *_ in self.intervals
        ]


def _get_clip_fields(clip: Clip) -> dict[str, Any]:
    return {clip_field.name: getattr(clip, clip_field.name) for clip_field in fields(Clip)}


def build_raw_array(keypoint: np.ndarray, score: np.ndarray | None) -> np.ndarray:
    """Return ``keypoint`` (M, T, V, C) with ``score`` (M, T, V), if there is one, appended as a last channel."""
    return keypoint if score is None else np.concatenate([keypoint, score[..., None]], -1)


def split_raw_array(raw: Array, coordinate_count: int) -> tuple[Array, Array | None]:
    """Invert ``build_raw_array``: return the coordinates (..., C), and the confidences (...) or None."""
    return raw[..., :coordinate_count], raw[..., coordinate_count] if raw.shape[-1] > coordinate_count else None
