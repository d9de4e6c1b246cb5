"""Training a detection model's context network. It is small, so it always trains on the CPU."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from mmskel.data.metadata import AugmentConfig, ModelMetadata
from mmskel.tasks.detection.context import (
    compute_logits,
    embed_bins,
    get_feature_config,
    list_parameter_shapes,
    serialize_parameters,
    standardize_features,
)
from mmskel.tasks.detection.features import LOOKBACK_BINS, gather_points, measure_bins, scale_measurements
from mmskel_ext.datasets.labeled_windows import WindowSource
from mmskel_ext.engine.optim.muon import MuonAdamW
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.preprocess import build_jitter_matrix
from mmskel_ext.tasks.detection import DetectionObjective

_BATCH_BINS = 1280
_MIN_SEQUENCE_BINS, _MAX_SEQUENCE_BINS = 32, 160
_STATISTICS_SEQUENCES = 64
_MIN_STD = 0.05  # added to each feature's standard deviation, as a feature may be constant in training
_WEIGHT_DECAY, _WARMUP_FRACTION = 0.1, 0.07
_FEATURE_DROPOUT = 0.25
_OCCLUDED_SEQUENCE_FRACTION, _OCCLUDED_JOINT_FRACTION = 0.2, 0.1
_OUTPUT_GAIN = 0.1  # of the last layer's initial weights


class ContextTrainer:
    """Holds the parameters of a context network, and trains them.

    Args:
        metadata: The detection model's.
        augment: Its augmentation options, of which the rotation and the stretch apply.
        source: The windows from which the features' mean and standard deviation are measured.
        seed: The seed of all random numbers. The global generators are not used.
    """

    def __init__(self, metadata: ModelMetadata, augment: AugmentConfig, source: WindowSource, seed: int) -> None:
        self.config, self.augment, self.rng = get_feature_config(metadata), augment, np.random.default_rng(seed)
        self.objective = DetectionObjective(source.settings.overlapping)
        run_bins = np.median(np.diff(source.run_offsets)) / source.settings.bin_length
        self.sequence_bins = int(np.clip(run_bins, _MIN_SEQUENCE_BINS, _MAX_SEQUENCE_BINS))
        features, person_mask, _, _ = self._draw_batch(source, _STATISTICS_SEQUENCES)
        values = np.ma.masked_invalid(features[person_mask])
        self.mean, self.std = values.mean(0).filled(0), values.std(0).filled(1) + _MIN_STD
        self.mean, self.std = self.mean.astype(np.float32), self.std.astype(np.float32)
        shapes = list_parameter_shapes(features.shape[-1], source.settings.class_count + 1)[2:]
        arrays = [self.rng.uniform(-1, 1, shape) * (len(shape) > 1) / shape[0] ** 0.5 for shape in shapes]
        arrays[-2] *= _OUTPUT_GAIN
        # MuonAdamW applies Muon to the weights that have the shape of a 2D convolution's: here the hidden layers'.
        arrays[:-2:2] = [weight[..., None, None] for weight in arrays[:-2:2]]
        self.parameters = [torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in arrays]
        self.optimizer = MuonAdamW(self.parameters, weight_decay=_WEIGHT_DECAY, fused=True)

    def _draw_sequence(self, source: WindowSource, matrix: NDArray) -> tuple[NDArray, ...]:
        """Return features (M, B, F), the person mask (M, B), targets (B, labels) and a mask (B,) of the real bins."""
        clip, frames, targets = source.draw_window(self.rng, LOOKBACK_BINS + self.sequence_bins)
        points, confidence = gather_points(clip, frames)
        points = np.tensordot(matrix, points, 1)
        if self.rng.random() < _OCCLUDED_SEQUENCE_FRACTION:
            is_occluded = self.rng.random(points.shape[3]) < _OCCLUDED_JOINT_FRACTION
            points[..., is_occluded], confidence[..., is_occluded] = np.nan, 0
        measurements = measure_bins(points, confidence, source.settings.bin_length, self.config)
        is_inside = (frames >= 0) & (frames < clip.keypoint.shape[1])
        bin_mask = is_inside.reshape(len(targets), -1).any(1)[LOOKBACK_BINS:]
        targets = targets[LOOKBACK_BINS:] * bin_mask[:, None]
        return scale_measurements(measurements, np.empty(0)), measurements.person_mask, targets, bin_mask

    def _draw_batch(self, source: WindowSource, size: int) -> list[NDArray]:
        samples = AugmentationSamples.from_table(draw_uniform_table(int(self.rng.integers(2**31)), 0, range(size)))
        matrices = build_jitter_matrix(self.augment, samples, self.config.dims).numpy()
        return list(map(np.stack, zip(*(self._draw_sequence(source, matrix) for matrix in matrices), strict=True)))

    @torch.enable_grad()
    def run_cycle(self, source: WindowSource, step_count: int, learning_rate: float) -> None:
        """Take ``step_count`` steps on ``source``, with a linear warmup to ``learning_rate`` and a linear decay."""
        for step in range(step_count):
            warmup, decay = (step + 1) / (_WARMUP_FRACTION * step_count), (step_count - step) / step_count
            self.optimizer.param_groups[0]["lr"] = learning_rate * min(warmup, decay)
            features, person_mask, targets, bin_mask = self._draw_batch(source, _BATCH_BINS // self.sequence_bins)
            features = standardize_features(features, self.mean, self.std)
            is_kept = self.rng.random((len(features), 1, 1, len(self.mean))) >= _FEATURE_DROPOUT
            features *= is_kept / np.float32(1 - _FEATURE_DROPOUT)
            person_weights, bin_weights = (
                torch.from_numpy(mask[..., None]).float() for mask in (person_mask, bin_mask)
            )
            layers = [parameter.view(parameter.shape[:2]) for parameter in self.parameters]
            embeddings = embed_bins(layers, torch.from_numpy(features), person_weights, self.config.has_actor)
            logits = compute_logits(layers, embeddings, bin_weights).flatten(0, 1)
            self.optimizer.zero_grad()
            F.cross_entropy(
                *self.objective.split_distributions(logits, torch.from_numpy(targets).flatten(0, 1))
            ).backward()
            self.optimizer.step()

    def serialize(self) -> bytes:
        """Return the ``values`` of ``ContextWeights``."""
        return serialize_parameters([self.mean, self.std, *(weight.detach().numpy() for weight in self.parameters)])
