"""MMAction2's unedited analysis and visualization tools, and its inferencer, on our configs."""

import pickle
import re

import cv2
import numpy as np
import pytest
import torch
from helpers import make_clip, run_mmaction_tool
from mmaction.apis.inferencers import ActionRecogInferencer
from mmaction.evaluation import ConfusionMatrix
from mmengine.analysis import FlopAnalyzer

from mmskel_ext import InputError, load_model
from mmskel_ext.apis.flops import count_flops
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.config.loading import get_shipped_configs
from mmskel_ext.datasets.synthetic import CLASSES
from mmskel_ext.ops.complexity import record_multiply_adds

GET_FLOPS = "analysis_tools/get_flops.py"


@pytest.mark.slow
def test_get_flops_agrees_with_count_flops(capsys):
    config = get_shipped_configs()["tacnn_ntu60_xsub"]
    run_mmaction_tool(GET_FLOPS, config, "--shape", 1, 1, 64, 25, 3)
    flops, parameters = re.search(r"Flops: ([\d.]+)M\nParams: ([\d.]+)M", capsys.readouterr().out).groups()
    expected = count_flops(config)
    assert float(flops) * 1e6 == pytest.approx(expected.multiply_adds, rel=0.002)
    assert float(parameters) == round(expected.parameters / 1e6, 3)
    with pytest.raises(InputError, match="--shape 1 1 64 25 3"):
        run_mmaction_tool(GET_FLOPS, config)


@pytest.mark.slow
def test_get_flops_counts_sparse_convolutions(sc4d_dir, capsys):
    run_mmaction_tool(GET_FLOPS, sc4d_dir / "joint/config.py", "--shape", 1, 1, 16, 25, 3)
    assert "blocks.7" in capsys.readouterr().out
    model, raw = Checkpoint.read(sc4d_dir / "joint/final.pth").build_model(), torch.from_numpy(make_clip())[None, None]
    with record_multiply_adds(model) as counts:
        model.extract_feat(raw)
    model.forward = model.extract_feat
    actual = FlopAnalyzer(model, raw).unsupported_ops_warnings(False).by_module()
    assert actual["backbone.blocks.3.conv"] == counts["backbone.blocks.3.conv"] > 0


@pytest.mark.slow
def test_browse_dataset_writes_a_video_of_each_clip(tacnn_dir, ann_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_mmaction_tool("visualizations/browse_dataset.py", tacnn_dir / "joint/config.py", "videos", "-n", 1)
    video = cv2.VideoCapture("videos/video_0.mp4")
    frames = [video.read()[1] for _ in range(int(video.get(cv2.CAP_PROP_FRAME_COUNT)))]
    assert len(frames) == pickle.loads(ann_file.read_bytes())["annotations"][0]["total_frames"]
    first, middle = (frame[60:].min(2) < 128 for frame in (frames[0], frames[len(frames) // 2]))  # below the captions
    assert 0.002 < first.mean() < 0.2 and (first != middle).mean() > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("source", ["checkpoint", "dump"])
def test_confusion_matrix_has_our_predictions_and_class_names(source, tacnn_dir, ann_file, mmskel, monkeypatch):
    figures, plot = [], ConfusionMatrix.plot
    monkeypatch.setattr(ConfusionMatrix, "plot", lambda *a, **k: figures.append(plot(*a, **k)) or figures[0])
    member = tacnn_dir / "bone/final.pth"
    result = evaluate(configure("tacnn", ann_file), [member])
    if source == "dump":
        mmskel("test", "tacnn", member, "--dump", member := "scores.pkl")
    outputs = "--out", "matrix.pkl", "--show-path", "matrix.png"
    run_mmaction_tool("analysis_tools/confusion_matrix.py", tacnn_dir / "joint/config.py", member, *outputs)
    expected = np.zeros((8, 8), int)
    np.add.at(expected, ([clip.label for clip in result.clips], result.scores.argmax(1)), 1)
    with open("matrix.pkl", "rb") as file:
        np.testing.assert_array_equal(pickle.load(file), expected)
    assert [label.get_text() for label in figures[0].axes[0].get_yticklabels()] == list(CLASSES)


def test_inferencer_takes_arrays_files_and_records(trained, tmp_path):
    _, work_dir = trained
    checkpoint, clip = work_dir / "bone/final.pth", make_clip()
    np.save(tmp_path / "clip.npy", clip)
    inferencer = ActionRecogInferencer(str(work_dir / "joint/config.py"), str(checkpoint), "cpu")
    predictions = inferencer([clip[0], str(tmp_path / "clip.npy"), {"keypoint": clip}], batch_size=2)["predictions"]
    expected = load_model(checkpoint).predict(clip).scores
    np.testing.assert_allclose([row["pred_scores"] for row in predictions], [expected] * 3, atol=1e-5)
    with pytest.raises(InputError, match="25"):
        inferencer(clip[:, :, :19])
