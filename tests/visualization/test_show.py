from dataclasses import replace

import numpy as np
import torch
from helpers import make_clip, write_edited_pickle
from matplotlib.figure import Figure
from PIL import Image

from mmskel.data.clip import Clip
from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel.io.annotations.storage import load_annotations
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.datasets.synthetic import LAYOUT
from mmskel_ext.ops.preprocess import Preprocessor
from mmskel_ext.visualization.attention import compute_channel_names, compute_mean_attention
from mmskel_ext.visualization.skeleton import estimate_dataset_view
from mmskel_ext.visualization.voxels import build_voxel_panels


def test_every_figure_is_drawn(tacnn_dir, sc4d_dir, ann_file, mmskel):
    np.save("clip.npy", make_clip("shake hands", frames=6))
    voxels = [f"model.data_preprocessor.{option}" for option in ("bone_points=2", "dilation=1")]
    for name, *arguments in (
        ("clip.gif", "clip", "clip.npy", "--model", tacnn_dir),
        ("mix.png", "pipeline", "tacnn", "--ann-file", ann_file),
        ("voxels.png", "pipeline", "sc4d", "--ann-file", ann_file, "--cfg-options", *voxels),
        ("attention.png", "attention", tacnn_dir, ann_file),
        ("saliency.png", "saliency", sc4d_dir / "joint", ann_file, "--classes", "shake hands", "--clips", 1),
        ("timeline.png", "timeline", tacnn_dir, "clip.npy", "--window", 4),
    ):
        mmskel("show", *arguments, "-o", name)
        assert (np.ptp(np.asarray(Image.open(name).convert("RGB")), axis=2) > 60).mean() > 0.003  # colored pixels
    assert Image.open("clip.gif").n_frames == 6


def test_sc4d_has_no_attention(sc4d_dir, ann_file, mmskel):
    assert "no channel attention" in mmskel("show", "attention", sc4d_dir, ann_file, status=1)


def test_attention_is_averaged_by_class(tacnn_dir, ann_file):
    model, clips = Checkpoint.read(tacnn_dir / "joint/final.pth").build_model(), load_annotations(ann_file).clips
    single_class_attention = compute_mean_attention(model, [sample for sample in clips if sample.label == 7])["VAG"]
    np.testing.assert_allclose(compute_mean_attention(model, clips)["VAG"][7], single_class_attention[7], atol=1e-6)
    assert torch.tensor(single_class_attention[:7]).isnan().all()


def test_channel_is_named_after_its_strongest_input(tacnn_dir):
    model = Checkpoint.read(tacnn_dir / "joint/final.pth").build_model()
    branch = model.backbone.pose
    with torch.no_grad():
        branch.vag.lift.weight[4, 6], branch.vag.lift.weight[5] = 9, -1
        branch.stem.weight[0].zero_()[7], branch.stem.gain[0] = -9, 1
        branch.cag.lift.weight[2].zero_()[0] = 1
    names = compute_channel_names(model)
    assert names["VAG"][4:6] == [LAYOUT.joints[6], "(none)"] and names["CAG"][2] == "-travel y"


def test_voxels_cover_their_joints():
    preprocessor = Preprocessor(replace(LAYOUT, channels="xyz"), PreprocessConfig(clip_len=8, grid=16), AugmentConfig())
    clips, axes = preprocessor.sample_frames(torch.tensor(make_clip("kick"))[None]), Figure().subplots()
    ((_, draw_panel),) = build_voxel_panels(preprocessor, clips, np.eye(3)[:, :2])
    draw_panel(axes)
    _, cells, _, joints = axes.collections
    corners = np.array([path.vertices for path in cells.get_paths()])
    low, high = corners.min(1), corners.max(1)
    offsets = np.abs(np.asarray(joints.get_offsets())[:, None] - (low + high) / 2) / (high - low)
    assert offsets.max(2).min(1).max() < 0.55  # a cell is drawn a little smaller than it is


def test_view_axis_ignores_outlier_poses():
    standing = make_clip()[..., :2] * (1, -1)  # an image's y points down
    clips = [Clip("head down", standing * (1, -1)), *[Clip("upright", standing)] * 3]
    assert estimate_dataset_view(clips, LAYOUT).tolist() == [[1, 0], [0, -1]]


def test_saliency_rejects_unknown_classes(tacnn_dir, ann_file, mmskel):
    assert "no clips of jump" in mmskel("show", "saliency", tacnn_dir, ann_file, "--classes", "jump", status=1)
    renamed = write_edited_pickle(ann_file, "renamed.pkl", lambda data: data["mmskel"]["classes"]["label"].reverse())
    assert "different classes" in mmskel("show", "saliency", tacnn_dir, renamed, status=1)
