"""The hook that validates a detection model, trains its context network, and tunes its decoding."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from mmaction.registry import HOOKS
from mmengine.hooks import Hook
from msgspec.structs import replace
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.metadata import ModelMetadata
from mmskel.data.metadata.context import ContextWeights
from mmskel.tasks.detection.channels import collect_channel_scores, select_view
from mmskel.tasks.detection.context import ContextNetwork
from mmskel.tasks.detection.detect import encode_recording, get_bin_edges, score_with_backbone
from mmskel.tasks.uncertainty import BATCH_SIZE
from mmskel.utils.validation import between, convert_option
from mmskel_ext.datasets.labeled_windows import LabeledRecording
from mmskel_ext.datasets.windows import WindowDataset, draw_batch
from mmskel_ext.engine.context_training import ContextTrainer
from mmskel_ext.engine.hooks.progress import ProgressHook
from mmskel_ext.models.metadata import METADATA_KEY, encode_metadata
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.tasks import tuning
from mmskel_ext.tasks.metrics.events import compute_frame_f1, sum_counts

_TUNING_POINT = 0.75  # the fraction of training after which decoding is tuned, and the held-out frames are trained on
_VALIDATION_WINDOWS = 256
_HELD_OUT_HOP = 4  # in bins: half of the windows that prediction scores are enough to choose thresholds
# The context steps are proportional to the scored bins, within limits, as the network would memorize a few bins' order.
_REFERENCE_BIN_COUNT, _CONTEXT_FACTOR_RANGE = 50_000, (0.35, 2)
_CONTEXT_LEARNING_RATES = 8e-3, 4e-3  # before and after tuning


@HOOKS.register_module()
class EventTuningHook(Hook):
    """Holds out some training frames for three quarters of a run, and then trains on them too.

    Until then it reports the loss on them. At that point it trains the context network, and uses them to choose the
    weight of that network, the thresholds and the calibration of event scores. The model's metadata stores the result.

    Args:
        holdout: The fraction of the scored frames to hold out. With 0, nothing is validated, tuned or calibrated.
        interval: The number of epochs between two validations.
        context_steps: The context network's training steps for each iteration of the backbone, on 50,000 time bins.
            With 0 there is no such network.
    """

    priority = "LOW"  # after an EMAHook, and before the checkpoint hook

    def __init__(self, holdout: float = 0.2, interval: int = 3, context_steps: float = 1.0) -> None:
        self.holdout = convert_option("holdout", holdout, Annotated[float, between(0, 0.5)])
        self.interval = convert_option("interval", interval, Annotated[int, between(1, 10**6)])
        self.context_steps = convert_option("context_steps", context_steps, Annotated[float, between(0, 1000)])
        self.held_out: list[Clip] = []
        self.tuning_iteration = 0

    def before_train(self, runner: Any) -> None:
        metadata, loader = runner.bare_model.metadata, runner.train_dataloader
        if metadata.context or metadata.events.calibration:  # a resumed run that has trained on all frames already
            return
        epoch_count = math.ceil(_TUNING_POINT * runner.max_iters / len(loader))
        self.held_out = loader.dataset.hold_out(self.holdout, epoch_count)
        self.tuning_iteration = min(epoch_count * len(loader), runner.max_iters)
        if self.holdout and not self.held_out:
            _report_message(runner, "too few actions to hold some out, so thresholds and event scores are not tuned")

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        iteration, epoch_length = runner.iter + 1, len(runner.train_dataloader)
        if runner.rank != 0 or iteration > self.tuning_iteration:
            return
        model, dataset = runner.bare_model, runner.train_dataloader.dataset
        if iteration == self.tuning_iteration:
            with _evaluation_mode(model):
                self._tune_model(runner, model, dataset)
        elif self.held_out and iteration % (self.interval * epoch_length) == 0:
            with _evaluation_mode(model):
                loss = _compute_validation_loss(model, dataset, self.held_out)
            _report_message(runner, f"held-out loss {loss:.3f} after epoch {iteration // epoch_length}")

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        """An ``EMAHook`` has just inserted the state of its own copy of the model, whose metadata is not tuned."""
        checkpoint["state_dict"][METADATA_KEY] = encode_metadata(runner.bare_model.metadata)

    def _tune_model(self, runner: Any, model: SkeletonRecognizer, dataset: WindowDataset) -> None:
        metadata, trainer = model.metadata, None
        bin_count = dataset.source.frame_count / dataset.settings.bin_length
        size_factor = np.clip(bin_count / _REFERENCE_BIN_COUNT, *_CONTEXT_FACTOR_RANGE)
        step_count = math.ceil(self.context_steps * size_factor * runner.max_iters)
        first_step_count = math.ceil(_TUNING_POINT * step_count)
        if step_count:
            augment = model.data_preprocessor.preprocessor.augment
            trainer = ContextTrainer(metadata, augment, dataset.reduced_source, runner.seed)
            trainer.run_cycle(dataset.reduced_source, first_step_count, _CONTEXT_LEARNING_RATES[0])
            metadata = replace(metadata, context=ContextWeights(trainer.serialize(), tuning.DEFAULT_MIXTURE_WEIGHT))
        if self.held_out:
            metadata, results = _score_held_out(model, metadata, self.held_out)
            assert metadata.events is not None
            settings = tuning.tune_thresholds(results, metadata.events, dataset.tuned)
            if runner.cfg.get("calibrate", True):
                settings = replace(settings, calibration=tuning.fit_calibration(results, settings))
            metadata = replace(metadata, events=settings)
            epoch_count = math.ceil((runner.iter + 1) / len(runner.train_dataloader))
            _report_message(runner, f"{_format_metrics(results, metadata)} after epoch {epoch_count}")
            runner.logger.info(f"Tuned event settings: {msgspec.to_builtins(settings)}")
        if trainer and metadata.context:
            trainer.run_cycle(dataset.source, step_count - first_step_count, _CONTEXT_LEARNING_RATES[1])
            runner.logger.info(f"Weight of the context network: {metadata.context.mixture_weight}")
            metadata = replace(metadata, context=replace(metadata.context, values=trainer.serialize()))
        model.metadata = metadata


@contextmanager
def _evaluation_mode(model: SkeletonRecognizer) -> Iterator[None]:
    model.eval()
    with torch.no_grad():
        yield
    model.train()


def _report_message(runner: Any, message: str) -> None:
    """Write ``message`` to the run's log and to the progress display."""
    runner.logger.info(f"Validation: {message}")
    for hook in runner.hooks:
        if isinstance(hook, ProgressHook) and runner.rank == 0:
            hook.report_progress(hook.progress._replace(message=message))


def _compute_validation_loss(model: SkeletonRecognizer, dataset: WindowDataset, held_out: Sequence[Clip]) -> float:
    """Return the backbone's mean loss on a fixed sample of held-out windows."""
    source, losses = dataset.create_source(held_out), []
    if not source.frame_count:
        return math.nan
    for indices in batched(range(min(_VALIDATION_WINDOWS, len(dataset))), BATCH_SIZE):
        batch = draw_batch(source, [(0, 0, index) for index in indices])
        inputs = model.data_preprocessor(batch)["inputs"]
        outputs = model.loss(inputs._replace(labels=batch["labels"].to(inputs.data.device)))
        losses.append(float(model.parse_losses(outputs)[0]))
    return float(np.mean(losses))


def _score_held_out(
    model: SkeletonRecognizer, metadata: ModelMetadata, held_out: Sequence[Clip]
) -> tuple[ModelMetadata, list[tuning.HeldOutScores]]:
    """Score ``held_out`` with both networks. Return ``metadata`` with the best mixture weight, and the mixed scores."""

    def score_batch(arrays: Sequence[NDArray]) -> NDArray:
        return model.probabilities(model.data_preprocessor({"inputs": arrays})["inputs"]).cpu().numpy()

    assert metadata.events is not None
    context = ContextNetwork.from_metadata(metadata) if metadata.context else None
    sources = [LabeledRecording(clip, metadata.events.adapt_to(clip.timebase)) for clip in held_out]
    arrays = {}  # for each recording and view: the backbone's scores, the context network's, and the targets
    for source in sources:
        for view in source.views:
            clip, bin_length = select_view(source.recording, view), source.settings.bin_length
            scores = score_with_backbone(score_batch, clip, source.settings, _HELD_OUT_HOP)
            context_scores = context.score_bins(encode_recording(clip, context, bin_length)) if context else scores
            targets = source.compute_targets(view, np.arange(len(scores) * bin_length))
            arrays[source, view] = np.stack([scores, context_scores, targets])
    action_count = sum(len(source.truth.list_actions()) for source in sources)
    backbone_scores, context_scores, targets = np.concatenate(list(arrays.values()), 1)
    weight = tuning.select_mixture_weight(
        backbone_scores, context_scores, targets, metadata.events.overlapping, action_count
    )
    results = []
    for source in sources:
        mixed = {view: np.average(arrays[source, view][:2], 0, (1 - weight, weight)) for view in source.views}
        edges = get_bin_edges(source.recording.keypoint.shape[1], source.settings.bin_length)
        channel_scores = collect_channel_scores(mixed, source.settings)
        results.append(tuning.HeldOutScores(channel_scores, edges, source.recording.timebase, source.truth))
    if metadata.context:
        metadata = replace(metadata, context=replace(metadata.context, mixture_weight=weight))
    return metadata, results


def _format_metrics(results: Sequence[tuning.HeldOutScores], metadata: ModelMetadata) -> str:
    assert metadata.events is not None
    labels = range(len(metadata.classes))
    counts = tuning.count_held_out_matches(results, metadata.events, labels)
    total = sum_counts(counts, labels)
    event_f1 = 2 * total["f1_50"] / max(total["true"] + total["predicted"], 1)
    return (
        f"{total['predicted']:,} events for {total['true']:,} held-out actions, with F1 {event_f1:.3f} at 0.5 "
        f"and frame F1 {compute_frame_f1(counts, labels) or 0:.3f},"
    )
