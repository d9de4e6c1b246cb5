"""The context network and its features, with random weights."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmskel import InputError
from mmskel.data.clip import Clip
from mmskel.data.metadata import EventSettings, ModelMetadata, PreprocessConfig
from mmskel.data.metadata.context import ContextWeights
from mmskel.layouts import get_layout
from mmskel.tasks import get_model_task
from mmskel.tasks.detection.context import (
    BinEncoder,
    compute_logits,
    get_feature_config,
    list_parameter_shapes,
    serialize_parameters,
)
from mmskel.tasks.detection.detect import encode_recording

BIN_LENGTH = 3


def make_metadata(max_persons=2, roles=None):
    metadata = ModelMetadata(
        backbone={"type": "TaCNN"},
        layout=get_layout({"joints": ["a", "b", "c"], "bones": [["a", "b"], ["b", "c"]], "channels": "xyc"}),
        preprocessing=PreprocessConfig(max_persons=max_persons, confidence_scale=1),
        classes=("nod", "wave"),
        stream_weight=1,
        events=EventSettings(BIN_LENGTH, (1, 1), (1, 1), (9, 9), overlapping=True, roles=roles),
    )
    shapes, rng = list_parameter_shapes(get_feature_config(metadata).count_features(), 3), np.random.default_rng(0)
    parameters = [rng.uniform(-1, 1, shape) / shape[0] ** 0.5 for shape in shapes]
    parameters[1] += 1
    return msgspec.structs.replace(metadata, context=ContextWeights(serialize_parameters(parameters), 0.5))


def make_network(**options):
    return get_model_task(ModelMetadata.from_json(make_metadata(**options).to_json())).contexts[0]


def make_recording(person_count, bin_count):
    rng, shape = np.random.default_rng(1), (person_count, bin_count * BIN_LENGTH, 3)
    keypoint = rng.normal(size=(*shape, 2)).cumsum(1).astype(np.float32)
    keypoint[rng.random(shape) < 0.3] = np.nan
    keypoint[0, 30:60] = np.nan
    return Clip("r", keypoint, rng.uniform(0.5, 1, shape).astype(np.float32))


def score_recording(network, recording):
    return network.score_bins(encode_recording(recording, network, BIN_LENGTH))


def test_layers_and_gradients_equal_dilated_convolutions():
    layers = [torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in make_network().parameters[2:]]
    embeddings = torch.rand(2, 50, 64, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    hidden = embeddings.mT
    for level, (weight, bias) in enumerate(zip(layers[4:-2:2], layers[5:-2:2], strict=True)):
        kernel = weight.unflatten(0, (3, 64)).permute(2, 1, 0)
        hidden = hidden + F.conv1d(hidden, kernel, bias, padding="same", dilation=2**level).relu()
    expected, actual = F.linear(hidden.mT, layers[-2].T, layers[-1]), compute_logits(layers, embeddings)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(logits.square().sum(), layers[4:]) for logits in (actual, expected))
    )
    arrays = [layer.detach().numpy() for layer in layers]
    np.testing.assert_allclose(compute_logits(arrays, embeddings.numpy()), expected.detach(), atol=1e-9)


@pytest.mark.parametrize("max_persons", [1, 2, 4])
def test_scores_are_independent_of_person_order_unit_and_origin(max_persons):
    network, recording = make_network(max_persons=max_persons), make_recording(3, 60)
    changed = replace(recording, keypoint=1000 * recording.keypoint[[2, 0, 1]] + 50, score=recording.score[[2, 0, 1]])
    embeddings = (encode_recording(clip, network, BIN_LENGTH) for clip in (recording, changed))
    np.testing.assert_allclose(*embeddings, atol=0.02)


def test_stored_weights_keep_the_scores_of_the_release_that_introduced_them():
    expected = [[0.66318, 0.56021, 0.5893], [0.69718, 0.4534, 0.58832], [0.61735, 0.32797, 0.63581]]
    np.testing.assert_allclose(
        score_recording(make_network(), make_recording(3, 140))[[0, 40, 139]], expected, atol=1e-4
    )


def test_the_actor_is_distinguished_from_the_recipient():
    network, recording = make_network(roles=("pair", "actor")), make_recording(2, 60)
    swapped = replace(recording, keypoint=recording.keypoint[::-1], score=recording.score[::-1])
    assert np.abs(score_recording(network, recording) - score_recording(network, swapped)).max() > 0.02


def test_a_stream_of_windows_and_chunks_of_a_recording_give_the_result_of_one_pass():
    network, recording = make_network(), make_recording(3, 600)
    embeddings, encoder = encode_recording(recording, network, BIN_LENGTH), BinEncoder(network, BIN_LENGTH)
    for end in range(1, 150):
        start = max(end - 16, 0)
        window = recording.slice_frames(slice(start * BIN_LENGTH, end * BIN_LENGTH))
        np.testing.assert_allclose(
            encoder.encode_bins(window, end - start - 1, end - start)[0], embeddings[end - 1], atol=1e-4
        )
    expected = torch.from_numpy(compute_logits(network.parameters[2:], embeddings[:, :-1])).sigmoid()
    np.testing.assert_allclose(network.score_bins(embeddings), expected, atol=1e-5)


def test_a_long_gap_without_a_person_is_background():
    np.testing.assert_array_equal(score_recording(make_network(), make_recording(1, 40))[10:20], [[0, 0, 1]] * 10)


@pytest.mark.parametrize("corrupt", [lambda values: values[2:], lambda values: b"\x00\x7e" + values[2:]])
def test_truncated_or_nan_weights_are_rejected(corrupt):
    metadata = make_metadata()
    with pytest.raises(InputError, match="context network"):
        get_model_task(msgspec.structs.replace(metadata, context=ContextWeights(corrupt(metadata.context.values), 0.5)))
