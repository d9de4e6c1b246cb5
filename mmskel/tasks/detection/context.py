"""The context network: a small dilated temporal convolutional network on the ``features`` of each time bin.

It embeds each person, pools the persons so that their order has no effect, and then doubles its receptive field with
each layer. The same functions take tensors in training, and arrays in inference with any backend.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.data.metadata import ModelMetadata
from mmskel.data.metadata.context import ContextWeights
from mmskel.errors import InputError
from mmskel.tasks.detection.features import (
    LOOKBACK_BINS,
    RADIUS_BINS,
    FeatureConfig,
    gather_points,
    measure_bins,
    scale_measurements,
)
from mmskel.tasks.detection.scores import apply_person_mask, close_short_gaps, compute_sigmoid
from mmskel.utils.array_namespace import Array, get_array_namespace

_DILATIONS = 1, 2, 4, 8, 16, 32
CONTEXT_BINS = sum(_DILATIONS)  # the bins on either side that affect a bin's scores

_WIDTH = 64
_MAX_STANDARD_SCORE = 5
_STORED_DTYPE = "<f2"
_CHUNK_BINS = 512


def get_feature_config(metadata: ModelMetadata) -> FeatureConfig:
    """Return the input of the context network of the detection model that ``metadata`` describes."""
    roles, preprocessing, layout = metadata.events and metadata.events.roles, metadata.preprocessing, metadata.layout
    max_persons = 2 if roles and "pair" in roles else preprocessing.max_persons
    return FeatureConfig(len(layout.joints), layout.dims, max_persons, preprocessing.confidence_scale, bool(roles))


def list_parameter_shapes(feature_count: int, label_count: int) -> list[tuple[int, ...]]:
    """Return the shapes of the features' mean and standard deviation, and then of each layer's weight and bias."""
    layers = [(feature_count, _WIDTH), (2 * _WIDTH, _WIDTH), *[(3 * _WIDTH, _WIDTH)] * len(_DILATIONS)]
    layers.append((_WIDTH, label_count))
    return [(feature_count,), (feature_count,), *(shape for layer in layers for shape in (layer, layer[1:]))]


def standardize_features(features: NDArray, mean: NDArray, std: NDArray) -> NDArray:
    """Return the clipped standard scores of ``features`` (..., F), with 0 for a missing value."""
    standardized = ((features - mean) / std).clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
    standardized[np.isnan(standardized)] = 0
    return standardized


def embed_bins(layers: Sequence[Array], features: Array, person_mask: Array, has_actor: bool) -> Array:
    """Embed and pool the persons of each bin.

    Args:
        layers: The weight and the bias of each layer.
        features: Standard scores (..., M, B, F).
        person_mask: (..., M, B, 1), 1.0 for a person who is present and otherwise 0.0.
        has_actor: Whether the first person is distinguished from the others.

    Returns:
        (..., B, width).
    """
    xp = get_array_namespace(features)
    persons = (features @ layers[0] + layers[1]).clip(0) * person_mask
    summary = persons[..., 0, :, :] if has_actor else persons.sum(-3) / person_mask.sum(-3).clip(1)
    return (xp.concatenate([summary, xp.amax(persons, -3)], -1) @ layers[2] + layers[3]).clip(0)


def compute_logits(layers: Sequence[Array], embeddings: Array, bin_mask: Array = 1) -> Array:
    """Map ``embeddings`` (..., B, width) to logits (..., B, labels). ``bin_mask`` (..., B, 1) is 0.0 for padding."""
    xp, hidden, bin_count = get_array_namespace(embeddings), embeddings, embeddings.shape[-2]
    for dilation, weight, bias in zip(_DILATIONS, layers[4:-2:2], layers[5:-2:2], strict=True):
        padding = xp.zeros((*hidden.shape[:-2], dilation, _WIDTH), dtype=hidden.dtype)
        padded = xp.concatenate([padding, hidden * bin_mask, padding], -2)
        taps = xp.concatenate([padded[..., :bin_count, :], hidden, padded[..., -bin_count:, :]], -1)
        hidden = hidden + (taps @ weight + bias).clip(0)
    return hidden @ layers[-2] + layers[-1]


def _compute_softmax(logits: NDArray) -> NDArray:
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    return exponentials / exponentials.sum(1, keepdims=True)


def serialize_parameters(parameters: Sequence[NDArray]) -> bytes:
    """Return the ``values`` of ``ContextWeights``, from arrays in the order of ``list_parameter_shapes``."""
    return np.concatenate([values.ravel() for values in parameters]).astype(_STORED_DTYPE).tobytes()


@dataclass(frozen=True)
class ContextNetwork:
    """A trained context network.

    Args:
        weights: Its stored form.
        config: Its input.
        overlapping: Whether each label has its own sigmoid, instead of one softmax for all.
        parameters: The arrays in ``weights``.
    """

    weights: ContextWeights
    config: FeatureConfig
    overlapping: bool
    parameters: list[NDArray] = field(compare=False, repr=False)

    @classmethod
    def from_metadata(cls, metadata: ModelMetadata) -> Self:
        """Validate and unpack the ``context`` in the untrusted ``metadata`` of a detection model."""
        assert metadata.context is not None and metadata.events is not None
        config, stored = get_feature_config(metadata), metadata.context.values
        shapes = list_parameter_shapes(config.count_features(), len(metadata.classes) + 1)
        offsets = np.cumsum(list(map(prod, shapes)))
        if len(stored) != (expected_size := offsets[-1] * np.dtype(_STORED_DTYPE).itemsize):
            raise InputError(f"Its context network has {len(stored)} bytes, expected {expected_size}. Train it again.")
        values = np.frombuffer(stored, _STORED_DTYPE).astype(np.float32)
        parameters = list(map(np.reshape, np.split(values, offsets[:-1]), shapes))
        if not (np.isfinite(values).all() and (parameters[1] > 0).all()):
            raise InputError("Its context network has invalid parameters. Train it again.")
        return cls(metadata.context, config, metadata.events.overlapping, parameters)

    def score_bins(self, embeddings: NDArray) -> NDArray:
        """Return probabilities (B, classes + 1) from consecutive ``embeddings``, as a ``BinEncoder`` gives them."""
        chunks = []
        for start in range(0, len(embeddings), _CHUNK_BINS):
            first = max(start - CONTEXT_BINS, 0)
            logits = compute_logits(self.parameters[2:], embeddings[first : start + _CHUNK_BINS + CONTEXT_BINS, :-1])
            chunks.append(logits[start - first :][:_CHUNK_BINS])
        logits = np.concatenate(chunks)
        scores = compute_sigmoid(logits) if self.overlapping else _compute_softmax(logits)
        return apply_person_mask(scores, close_short_gaps(embeddings[None, :, -1] > 0, 1)[0, :, None])


class BinEncoder:
    """Embeds the consecutive time bins of one recording or stream, for ``network``."""

    def __init__(self, network: ContextNetwork, bin_length: int) -> None:
        self.network, self.bin_length = network, bin_length
        self.radii = np.empty(0, np.float32)

    def encode_bins(self, recording: Clip, start_bin: int, end_bin: int) -> NDArray:
        """Return (B, width + 1) for the next bins, which have these indices in ``recording``.

        The last column is 1 for a bin with a person, and otherwise 0.
        """
        (mean, std, *layers), config, chunks = self.network.parameters, self.network.config, []
        for start in range(start_bin, end_bin, _CHUNK_BINS):
            bins = np.array([start - LOOKBACK_BINS, min(start + _CHUNK_BINS, end_bin)])
            points, confidence = gather_points(recording, np.arange(*bins * self.bin_length))
            measurements = measure_bins(points, confidence, self.bin_length, config)
            features = standardize_features(scale_measurements(measurements, self.radii), mean, std)
            self.radii = np.append(self.radii, measurements.radii)[-RADIUS_BINS:]
            person_mask = measurements.person_mask[..., None].astype(np.float32)
            embeddings = embed_bins(layers, features, person_mask, config.has_actor)
            chunks.append(np.concatenate([embeddings, person_mask.max(0)], 1))
        return np.concatenate(chunks)


def mix_scores(backbone_scores: NDArray, contexts: Sequence[ContextNetwork], embeddings: Sequence[NDArray]) -> NDArray:
    """Return the weighted mean of the backbone's and the context networks' scores.

    Args:
        backbone_scores: (B, classes + 1).
        contexts: The context network of each fused model.
        embeddings: The input of each. It ends with the B bins, and may begin with earlier ones.
    """
    mixed = backbone_scores.copy()
    for context, context_input in zip(contexts, embeddings, strict=True):
        scores = context.score_bins(context_input)[-len(mixed) :]
        mixed += context.weights.mixture_weight / len(contexts) * (scores - backbone_scores)
    return mixed
