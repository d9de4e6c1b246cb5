"""The export of a fusion of Ta-CNN and SC4D variants that together cover every branch of voxelization."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from export.onnx_graphs import iter_nodes
from helpers import NARROW_SC4D_OPTIONS, SMALL_BATCH_OPTIONS, make_clip, make_invalid_clips

from mmskel.cli import main
from mmskel.inference import onnx_backend
from mmskel.io.annotations.storage import load_annotations
from mmskel_ext import InputError, load_model
from mmskel_ext.apis import export as export_api
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.evaluation.checkpoint_backend import FusedModel
from mmskel_ext.export.verification import SCORE_TOLERANCE, ExportMismatchError, verify_export
from mmskel_ext.ops import voxels

TENSORRT_MAX_K = 3840
VARIANTS = [
    (
        {"grid": 8, "clip_len": None, "bone_points": 1, "dilation": 1, "features": "person_and_joint"},
        {"kernel_size": (3, 2, 1, 3)},
    ),
    ({"grid": 3, "stream": "bone_motion", "features": "person_joint"}, {"embedding": False, "residual": False}),
]


@pytest.fixture(scope="module")
def members(ann_file, tmp_path_factory):
    paths = train(
        configure("tacnn", ann_file, tmp_path_factory.mktemp("tacnn"), cfg_options=SMALL_BATCH_OPTIONS), epochs=1
    )
    for preprocessor, backbone in VARIANTS:
        options = (
            SMALL_BATCH_OPTIONS
            | NARROW_SC4D_OPTIONS
            | {"model.data_preprocessor": preprocessor, "model.backbone": backbone}
        )
        paths += train(configure("sc4d", ann_file, tmp_path_factory.mktemp("sc4d"), cfg_options=options), epochs=4)
    return paths


@pytest.fixture(scope="module")
def exported(members, tmp_path_factory):
    """The exported file, and the graph with the extra outputs that verification reads."""
    path, verified = tmp_path_factory.mktemp("export") / "fused.onnx", []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export_api, "verify_export", lambda *models: verified.append(models[0]) or verify_export(*models))
        assert main(["export", *map(str, members), "-o", str(path)]) == 0
    return path, verified[0]


@pytest.fixture
def clips(ann_file):
    raw = [clip.keypoint.astype(np.float32) for clip in load_annotations(ann_file).clips[::2]]
    return [*raw, np.zeros((1, 0, 25, 3), np.float32), np.full((2, 4, 25, 3), np.nan, np.float32), raw[0][:0]]


def assert_mostly_equal(actual, expected):
    """In rare clips, a point on the boundary of two cells rounds to the other cell."""
    differences = np.abs(np.array(actual) - expected).max(1)
    assert (differences < 1e-5).mean() >= 0.9 and differences.max() < 0.05


def test_exported_batch_scores_match_the_checkpoints(exported, members, clips):
    actual = [prediction.scores for prediction in load_model(exported[0]).predict_many(clips)]
    assert_mostly_equal(actual, FusedModel(*members).predict_batch(clips).scores)
    assert not np.any(actual[-3:])


def test_many_clips_keep_their_order_on_the_single_threaded_session(exported, clips):
    model = load_model(exported[0]).backend
    expected = model.predict_batch(clips).scores
    assert len(clips) < onnx_backend._MIN_SINGLE_THREADED_CLIPS <= 3 * len(clips)
    assert_mostly_equal(model.predict_batch(3 * clips).scores, np.tile(expected, (3, 1)))


def test_batch_input_overrides_the_only_required_input(exported, members, clips):
    session, model = onnxruntime.InferenceSession(exported[0]), FusedModel(*members)
    assert [graph_input.name for graph_input in session.get_inputs()] == ["keypoints"]
    raw = np.stack([clip[:1, :20] for clip in clips[:3]])
    for batch, expected in ((raw, model.predict_batch(raw).scores), (raw[:, :0], np.zeros((3, 8)))):
        inputs = {"keypoints": clips[0][:0, :0], "mended_clips": model.cleaner.clean(batch)}
        assert_mostly_equal(session.run(["batch_scores"], inputs)[0], expected)


def test_onnxruntime_session_scores_one_raw_clip(exported, members, clips):
    session = onnxruntime.InferenceSession(exported[0])
    assert [output.name for output in session.get_outputs()] == [
        "scores",
        "uncertain",
        "batch_scores",
        "batch_uncertain",
    ]
    actual = [session.run(None, {"keypoints": raw})[0] for raw in clips]
    assert_mostly_equal(actual, FusedModel(*members).predict_batch(clips).scores)


def test_second_output_is_the_uncertainty_code(exported, members):
    session, invalid = onnxruntime.InferenceSession(exported[0]), make_invalid_clips(make_clip())
    clips = [make_clip(), *invalid.values()]
    expected = FusedModel(*members).predict_batch(clips).uncertainty_codes.tolist()
    assert expected[1:] == list(invalid) and [session.run(None, {"keypoints": raw})[1] for raw in clips] == expected
    reasons = json.loads(session.get_modelmeta().custom_metadata_map["reasons"])
    assert [prediction.reason for prediction in load_model(exported[0]).predict_many(clips)] == [
        reasons[code] for code in expected
    ]


def test_every_operator_is_standard_and_takes_only_tensors(exported):
    model = onnx.load(exported[0])
    onnx.checker.check_model(model)
    assert [entry.domain for entry in model.opset_import] == [""] and not model.functions
    assert all(graph_input.type.HasField("tensor_type") for graph_input in model.graph.input)
    operators = {node.op_type for node in iter_nodes(model.graph)}
    assert {"Conv", "ScatterND", "TopK"} <= operators
    assert not {name for name in operators if "Sequence" in name or "Optional" in name or name == "Scan"}


def test_top_k_stays_below_tensorrts_limit_on_a_long_clip(exported, tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session, clip = onnxruntime.InferenceSession(exported[0], options), make_clip(frames=TENSORRT_MAX_K + 1)
    clip[0, 100:900, 12:16] = 7  # a placeholder, whose detection sorts all joints
    session.run(None, {"keypoints": clip})
    events = [event["args"] for event in json.loads(Path(session.end_profiling()).read_text())]
    sizes = [event["output_type_shape"][1]["int64"][-1] for event in events if event.get("op_name") == "TopK"]
    assert 1000 < max(sizes) < TENSORRT_MAX_K


def shift_points(monkeypatch, fraction):
    """Move PyTorch's points by ``fraction`` of the bounding box before they are rounded."""
    box = voxels.compute_bounding_box

    def compute_shifted_box(clips):
        low, extent = box(clips)
        return low + fraction * extent.nan_to_num(posinf=0), extent

    monkeypatch.setattr(voxels, "compute_bounding_box", compute_shifted_box)


def test_rounding_differences_pass_verification(exported, members, clips, monkeypatch):
    fused = FusedModel(*members)
    before = fused.predict_batch(clips).scores
    shift_points(monkeypatch, 1e-3)
    assert np.abs(fused.predict_batch(clips).scores - before).max() > SCORE_TOLERANCE
    assert verify_export(exported[1], fused) < 1e-5


def test_displaced_points_fail_verification(exported, members, monkeypatch):
    shift_points(monkeypatch, 3e-3)
    with pytest.raises(ExportMismatchError, match="points lie"):
        verify_export(exported[1], FusedModel(*members))


def test_different_collision_priority_fails_verification(exported, members, monkeypatch):
    select_first = voxels._select_first_per_cell

    def select_secondary_first(clip, cells, valid_mask, is_secondary, clip_axis):
        return select_first(clip, cells, valid_mask, ~is_secondary, clip_axis)

    monkeypatch.setattr(voxels, "_select_first_per_cell", select_secondary_first)
    with pytest.raises(ExportMismatchError, match="scores differ"):
        verify_export(exported[1], FusedModel(*members))


def test_oversized_model_is_rejected_before_tracing(members, tmp_path, monkeypatch):
    monkeypatch.setattr(export_api, "trace_model", None)
    monkeypatch.setattr(export_api, "MAX_COLUMNS", 8**3 - 1)
    with pytest.raises(InputError, match=r"grid .* 512"):
        export_api.export(members, tmp_path / "large.onnx")
    weights = torch.load(members[1], weights_only=True)["state_dict"]
    monkeypatch.setattr(export_api, "MAX_WEIGHT_BYTES", weights["backbone.blocks.7.conv.weight"].nbytes)
    with pytest.raises(InputError, match="Export fewer runs"):
        export_api.export(members[1], tmp_path / "large.onnx")
    assert not list(tmp_path.iterdir())


def test_batches_have_equal_person_counts_and_bounded_padding():
    clips = [make_clip(frames=30)] * 20 + [make_clip("shake hands", frames=30), np.zeros((1, 5000, 25, 3))]
    assert list(onnx_backend._group_by_shape(clips, 16)) == [list(range(16)), list(range(16, 20)), [21], [20]]
