"""The shipped body weights give one motion the same features in any layout and axis convention."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_clip

from mmskel.errors import InputError
from mmskel.layouts import get_layout
from mmskel_ext.apis.options import configure
from mmskel_ext.checkpoints.body_skeleton import BODY_JOINTS, get_body_options, match_body_joints
from mmskel_ext.checkpoints.body_weights import WEIGHTS_DIRECTORY, load_body_weights
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.datasets.synthetic import LAYOUT
from mmskel_ext.models.recognizer import SkeletonRecognizer

CLIPS = np.stack([make_clip(action, frames=30)[:1] for action in ("wave", "kick", "clap")]).astype(np.float32)


def compute_features(layout, clips, **backbone_options):
    options = dict(layout=layout, clip_len=16, cleaning={}, cues=True, max_travel=1.0)
    options |= get_body_options(layout, match_body_joints(layout))
    backbone = dict(type="TaCNN", engine="reference", **backbone_options)
    model = SkeletonRecognizer(backbone, dict(type="TaCNNHead", num_classes=2), options).eval()
    inputs = model.data_preprocessor.build_inputs(
        model.data_preprocessor.preprocessor.sample_frames(torch.tensor(clips.copy()))
    )
    load_body_weights(model, [inputs.data])
    with torch.no_grad():
        return model.extract_feat(inputs)[0]


@pytest.mark.parametrize(
    ("channels", "matrix"),
    [
        ("xyz", [[1, 0, 0], [0, -1, 0], [0, 0, 1]]),  # y down and left-handed
        ("xyz", [[1, 0, 0], [0, 0, 1], [0, 1, 0]]),  # z up
        ("xy", [[1, 0], [0, -1]]),  # pixels
    ],
)
def test_features_do_not_depend_on_the_axis_convention(channels, matrix):
    layout, clips = replace(get_layout(LAYOUT), channels=channels), CLIPS[..., : len(channels)]
    expected = compute_features(layout, clips)
    torch.testing.assert_close(compute_features(layout, 100 * clips @ np.float32(matrix)), expected, atol=0.02, rtol=0)
    assert torch.pdist(expected).min() > 0.5


def test_features_of_a_larger_layout_stay_close_to_those_of_the_body_joints():
    layout = replace(get_layout(LAYOUT), channels="xyz")
    indices = [match_body_joints(layout)[joint] for joint in reversed(BODY_JOINTS)]
    small_layout = get_layout({"joints": list(reversed(BODY_JOINTS)), "bones": [], "channels": "xyz"})
    distances = torch.cdist(compute_features(layout, CLIPS), compute_features(small_layout, CLIPS[..., indices, :]))
    assert distances.diagonal().max() < 0.3 * distances[~torch.eye(3).bool()].min()


@pytest.mark.parametrize(
    ("name", "joint", "expected"),
    [("coco", "head", "nose"), ("sbu", "left_wrist", "left_hand"), ("kinect_v1", "left_wrist", "left_wrist")],
)
def test_joints_are_matched_by_name(name, joint, expected):
    assert get_layout(name).joints[match_body_joints(get_layout(name))[joint]] == expected
    assert match_body_joints(get_layout("mediapipe_hand")) is None


@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        ("tacnn", {}, "body"),
        ("tacnn", {"pretrained": None}, None),
        ("tacnn", {"model.backbone.cag_groups": None}, None),
        ("tacnn", {"model.data_preprocessor.cues": False}, None),
        ("tacnn", {"load_from": "other.pth"}, None),
        ("sc4d", {}, None),
    ],
)
def test_only_the_unchanged_default_starts_from_them(config, options, expected, ann_file):
    cfg = resolve_config(configure(config, ann_file, cfg_options=options))
    assert cfg.get("pretrained") == expected and ("core_bones" in cfg.model.data_preprocessor) == bool(expected)
    assert resolve_config(cfg).to_dict() == cfg.to_dict()


def test_another_network_is_rejected_and_the_files_are_small():
    with pytest.raises(InputError, match="needs the default TaCNN"):
        compute_features(replace(get_layout(LAYOUT), channels="xyz"), CLIPS, cag_groups=8)
    assert sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.iterdir()) < 5e6
