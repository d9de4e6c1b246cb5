"""The report page of a test on recordings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mmskel.data.clip import Clip
from mmskel.data.intervals import Interval, ScoredInterval
from mmskel.tasks import DetectionTask
from mmskel_ext.evaluation.sample_results import NO_CLASS, SampleResult
from mmskel_ext.visualization.page.page import ReportPage

_MAX_TIMELINES, _MAX_TIMELINE_SAMPLES = 100, 4000


@dataclass
class DetectionPage(ReportPage):
    """A report that adds timelines of the tested ``recordings``, and the background class to the confusion matrix."""

    task = DetectionTask
    no_label_name = "(idle)"

    recordings: Sequence[Clip]

    def _get_inputs(self) -> Sequence[Clip]:
        return self.recordings

    def _get_matrix_labels(self) -> list[int]:
        return [*super()._get_matrix_labels(), NO_CLASS]

    def _describe_sample(self, sample: SampleResult) -> dict[str, Any]:
        frame_range = _format_frame_range(sample.clip, sample.frame_slice.start, sample.frame_slice.stop)
        return super()._describe_sample(sample) | {"frame_range": frame_range}

    def _build_context(self) -> dict[str, Any]:
        return super()._build_context() | {"timelines": self._build_timelines()}

    def _build_timelines(self) -> list[dict[str, Any]]:
        """Return the timelines with the most errors first. The last is truncated at the limit on samples."""
        samples_by_recording: dict[Clip, list[SampleResult]] = defaultdict(list)
        for sample in self.sample_results:
            samples_by_recording[sample.clip].append(sample)
        error_counts = {
            recording: sum(not sample.is_correct for sample in samples_by_recording[recording])
            for recording in self.recordings
        }
        timelines, capacity = [], _MAX_TIMELINE_SAMPLES
        for recording in sorted(error_counts, key=lambda recording: -error_counts[recording])[:_MAX_TIMELINES]:
            samples = samples_by_recording[recording]
            frame_count = max(
                1, samples[capacity].frame_slice.start if samples[capacity:] else recording.keypoint.shape[1]
            )
            samples = samples[:capacity]
            timelines.append(
                {
                    "file_name": recording.name,
                    "frame_count": frame_count,
                    "frame_range": _format_frame_range(recording, 0, frame_count),
                    "error_count": error_counts[recording],
                    "sample_count": len(samples),
                    "ground_truth": _build_bars(recording, ((sample.action, sample.is_correct) for sample in samples)),
                    "detections": _build_bars(recording, ((sample.event, sample.is_correct) for sample in samples)),
                }
            )
            if not (capacity := capacity - len(samples)):
                break
        return timelines


def _build_bars(
    recording: Clip, intervals: Iterable[tuple[Interval | ScoredInterval | None, bool]]
) -> list[dict[str, Any]]:
    """Return a bar for each interval that is not None. Each comes with whether its sample is correct."""
    return [
        {
            "label": interval.label,
            "start": interval.start,
            "end": interval.end,
            "frame_range": _format_frame_range(recording, interval.start, interval.end),
            "is_correct": is_correct,
        }
        for interval, is_correct in intervals
        if interval
    ]


def _format_frame_range(recording: Clip, start: int, end: int) -> str:
    return f"frames {recording.timebase.get_frame_number(start)} to {recording.timebase.get_frame_number(end)}"
