"""The evaluation of event detection: offline on entire recordings, and live."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mmskel.cleaning.confidence import zero_low_confidence
from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.tasks import DetectionTask
from mmskel.tasks.detection.channels import View, crop_to_mask, derive_ground_truth, list_views, select_view
from mmskel.tasks.detection.context import mix_scores
from mmskel.tasks.detection.detect import average_recording_windows, decode_views, encode_recording
from mmskel.tasks.detection.online import BinInput, OnlineDetector
from mmskel.tasks.detection.scores import WINDOW_STRIDE, list_window_ends, score_windows
from mmskel_ext.tasks.metrics.base import (
    EvaluationResult,
    LoopConfig,
    Metrics,
    ScoreFusion,
    SplitScorer,
    TaskMetrics,
    TrainTestOverlap,
)
from mmskel_ext.tasks.metrics.events import RecordingResult, compute_event_metrics

RecordingResults = list[RecordingResult]


@dataclass
class EventResult(EvaluationResult):
    """The result of a test on recordings. ``recordings`` holds the fused predictions on those of all folds."""

    task = DetectionTask
    recordings: RecordingResults


class DetectionMetrics(TaskMetrics[RecordingResults]):
    """Event-level and frame-level metrics, from the scores of every window of each recording."""

    def validate_options(self, annotations: Annotations, num_clips: int | None, loop: LoopConfig) -> None:
        if num_clips is not None:
            raise InputError(f"{annotations.path} holds recordings, which are tested without --clips. Omit --clips.")
        if keys := loop.find_loop_options():
            raise InputError(
                f"A test on recordings does not run MMAction2's loop, so the config's own {' and '.join(keys)} would "
                "have no effect. Remove that from the config for the test."
            )

    def predict_split(
        self, scorer: SplitScorer, fusion: ScoreFusion
    ) -> tuple[list[RecordingResults], RecordingResults]:
        task: DetectionTask = scorer.fuse_tasks()
        if task.class_count != scorer.annotations.num_classes:
            raise InputError(
                f"The members have {task.class_count} classes, but {scorer.annotations.path} has "
                f"{scorer.annotations.num_classes}. Test on recordings with the classes of training."
            )
        if not (recordings := [recording for recording in scorer.clips if recording.get_scored_mask().any()]):
            raise InputError(f"{scorer.annotations.path}: no test recording has a scored frame. Label some of them.")
        results = [
            _predict_recording(recording, task, scorer, fusion)
            for recording in tqdm(recordings, "Testing", unit="recording", leave=False, disable=None)
        ]
        *members, fused = map(list, zip(*results, strict=True))
        return members, fused

    def compute_metrics(self, predictions: RecordingResults, classes: Sequence[str]) -> Metrics:
        return compute_event_metrics(predictions, classes)

    def build_result(
        self, summary: EvaluationResult, folds: Sequence[RecordingResults], overlap: TrainTestOverlap, loop: LoopConfig
    ) -> EventResult:
        """The metrics of each class are pooled over the recordings of all folds."""
        recordings = [recording for fold in folds for recording in fold]
        fused = summary.fused | {"by_class": compute_event_metrics(recordings, summary.classes)["by_class"]}
        return EventResult(**vars(replace(summary, fused=fused)), recordings=recordings)


def _predict_recording(
    recording: Clip, task: DetectionTask, scorer: SplitScorer, fusion: ScoreFusion
) -> list[RecordingResult]:
    """Return the result of each member, followed by that of the fusion. Each window is scored once."""

    def score_batch(arrays: Sequence[NDArray]) -> NDArray:
        return scorer.predict_batch(arrays).scores.swapaxes(0, 1)

    settings, cleaned = task.adapt_to(recording.timebase).settings, zero_low_confidence(recording, task.cleaning)
    ends = list_window_ends(recording.keypoint.shape[1], settings.bin_length, hop=1)
    member_windows, fused_windows = {}, {}
    for view in list_views(settings, len(recording.keypoint)):
        window_scores = score_windows(score_batch, select_view(cleaned, view), settings.bin_length, ends)
        member_windows[view] = windows = np.stack(list(window_scores))  # (N, members, bins, labels)
        fused_windows[view] = fusion.fuse_scores(windows.reshape(*windows.shape[:2], -1)).reshape(windows[:, 0].shape)
    fused = _decode_windows(fused_windows, recording, task)
    codes = task.estimate_uncertainty([scorer.predict_batch], recording, fused.events)
    fused.uncertainty_codes = dict(zip(fused.events, codes, strict=True))
    if len(scorer.members) == 1:
        return [fused, fused]
    members = [
        _decode_windows({view: windows[:, index] for view, windows in member_windows.items()}, recording, member.task)
        for index, member in enumerate(scorer.members)
    ]
    return [*members, fused]


def _decode_windows(windows: dict[View, NDArray], recording: Clip, task: DetectionTask) -> RecordingResult:
    """Decode events as ``predict`` and ``LiveRecognizer`` do, from each view's scores of the window at each bin."""
    settings, contexts = task.adapt_to(recording.timebase).settings, task.contexts
    frame_count, cleaned = recording.keypoint.shape[1], zero_low_confidence(recording, task.cleaning)
    embeddings, view_scores = {}, {}
    for view, scores in windows.items():
        clip = select_view(cleaned, view)
        embeddings[view] = [encode_recording(clip, context, settings.bin_length) for context in contexts]
        averaged = average_recording_windows(scores[WINDOW_STRIDE - 1 :: WINDOW_STRIDE], frame_count, settings)
        view_scores[view] = mix_scores(averaged, contexts, embeddings[view])
    detector, emitted = OnlineDetector(settings, contexts), []
    for index in range(frame_count // settings.bin_length):
        inputs = {
            view: BinInput(scores[index], [rows[index : index + 1] for rows in embeddings[view]])
            for view, scores in windows.items()
        }
        emitted += [(event, detector.frame_count) for event in detector.push(inputs)]
    emitted += [(event, frame_count) for event in detector.finish()]
    truth = derive_ground_truth(recording, settings)
    emitted = [(part, frame) for event, frame in emitted for part in crop_to_mask([event], truth.scored_mask)]
    scores, edges, events = decode_views(view_scores, frame_count, settings)
    live_events, emitted_at = [event for event, _ in emitted], [frame for _, frame in emitted]
    events = crop_to_mask(events, truth.scored_mask)
    return RecordingResult(recording, scores, edges, events, live_events, emitted_at, truth=truth)
