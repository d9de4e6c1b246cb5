"""Score calibration by temperature scaling, and the pose prototypes of a finished model, from its training clips.

A network classifies all its training clips correctly, so they do not measure its error rate, and a held-out set would
cost accuracy on small datasets. Instead, each clip is blended with others, with a weight of up to one half. These
probes range from easy to ambiguous, as new clips do, and the temperature maximizes the likelihood of their original
labels. The method follows PseudoCal (Hu et al., 2024), which mixes the samples of an unlabeled domain.
"""

from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from mmskel.data.metadata.calibration import TEMPERATURE_RANGE
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.engine.devices import move_to_device
from mmskel_ext.engine.training_sample import load_training_batches
from mmskel_ext.models.metadata import METADATA_KEY, encode_metadata
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.clips import Clips
from mmskel_ext.ops.mix import blend_clips, make_soft_labels, select_partners
from mmskel_ext.ops.out_of_distribution import fit_pose_prototypes

_MAX_CLIPS = 1024
_MAX_PROBES = 2048
_PROBES_PER_CLIP = 8
_PROBES_PER_TRAINING_SAMPLE = 0.25  # a probe costs about a third of a sample in a training iteration
_MAX_BLEND_WEIGHT = 0.5
_MAX_ERROR_RATE = 0.1


@torch.no_grad()
def calibrate_checkpoint(runner: Any, checkpoint: Checkpoint) -> None:
    """Add the pose prototypes and the temperature to the model metadata in ``checkpoint``.

    Args:
        runner: The ``SkeletonRunner``, for its training data.
        checkpoint: The final checkpoint. Its weights, which a hook may have averaged, are loaded into a new model.
    """
    engine_option = {key: value for key, value in runner.cfg.model.backbone.items() if key == "engine"}
    model = move_to_device(checkpoint.build_model(**engine_option), runner.device)
    model.backbone_adapter.freeze(model.backbone)
    batches = load_training_batches(runner, model, _MAX_CLIPS)
    preprocessor = runner.bare_model.data_preprocessor.preprocessor
    augmented = [
        preprocessor.split_uncertainty(preprocessor.augment_clips(clips, _sample_augmentation(index, clips)))[0]
        for index, (clips, _) in enumerate(batches)
    ]
    metadata = replace(model.metadata, pose_prototypes=fit_pose_prototypes(augmented, preprocessor.bones))
    if model.objective.uses_temperature_scaling:
        clip_count = sum(len(labels) for _, labels in batches)
        trained_sample_count = runner.iter * (runner.train_dataloader.batch_size or 1)
        probe_count = min(_MAX_PROBES, _PROBES_PER_TRAINING_SAMPLE * trained_sample_count)
        batch_count = 1 + int(min(_PROBES_PER_CLIP, probe_count / clip_count) * len(batches))
        probes = [_score_probes(model, *batches[index % len(batches)], index) for index in range(batch_count)]
        logits, labels = drop_hardest_probes(*map(torch.cat, zip(*probes, strict=True)))
        metadata = replace(metadata, temperature=fit_temperature(logits, labels))
    checkpoint.weights[METADATA_KEY] = encode_metadata(metadata)


def _sample_augmentation(batch_index: int, clips: Clips) -> AugmentationSamples:
    return AugmentationSamples.from_table(
        draw_uniform_table(0, batch_index, range(len(clips.mask))).to(clips.mask.device)
    )


def _score_probes(
    model: SkeletonRecognizer, clips: Clips, labels: Tensor, batch_index: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Blend each clip with another of its batch. Return the logits, the original soft labels and the blend amounts."""
    samples = _sample_augmentation(batch_index, clips)
    partner_clips = Clips(*(tensor[select_partners(samples.partner)] for tensor in clips))
    blended = blend_clips(clips, partner_clips, _MAX_BLEND_WEIGHT * samples.mix)
    logits = model.logits(model.data_preprocessor.build_inputs(blended))
    return logits, make_soft_labels(labels, logits.shape[1]), samples.mix


def drop_hardest_probes(logits: Tensor, labels: Tensor, blend_amounts: Tensor) -> tuple[Tensor, Tensor]:
    """Drop the most blended probes, up to half, while the error rate is too high: some blends are not valid motions.

    Args:
        logits: (N, classes).
        labels: Soft labels (N, classes).
        blend_amounts: (N,).

    Returns:
        The logits and labels of the remaining probes.
    """
    order = blend_amounts.argsort()
    error_counts = (logits.argmax(1) != labels.argmax(1))[order].cumsum(0).tolist()
    valid_counts = (count for count, errors in enumerate(error_counts, 1) if errors <= _MAX_ERROR_RATE * count)
    kept_indices = order[: max([(len(order) + 1) // 2, *valid_counts])]
    return logits[kept_indices], labels[kept_indices]


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """Fit the divisor of ``logits`` (N, classes) to soft ``labels`` by cross-entropy (Guo et al., 2017)."""
    from scipy.optimize import minimize_scalar

    logits, labels = logits.cpu().double().nan_to_num(0, 0, 0), labels.cpu().double()

    def compute_loss(temperature: float) -> float:
        return float(torch.nn.functional.cross_entropy(logits / temperature, labels))

    return round(float(minimize_scalar(compute_loss, bounds=TEMPERATURE_RANGE, method="bounded").x), 3)
