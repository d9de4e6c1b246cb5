"""Every command and snippet in the manual of release 0.2 still runs, on synthetic data and for an epoch or two."""

import json
import shlex
import subprocess
import sys
import zipfile

import numpy as np
import onnxruntime
import pytest
import raw_files
import torch
from helpers import NARROW_SC4D_OPTIONS, ROOT, STGCNPP, format_cfg_options, load_mmaction_config, make_clip
from mmaction.apis import inference_recognizer, init_recognizer

from mmskel.layouts import get_layout
from mmskel_ext import InputError, LiveRecognizer, LiveTracks, load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.ops.sparse import SparseConv, level_type, read_voxels

pytestmark = pytest.mark.slow
SHORT_SC4D = " ".join(["--epochs 1", *format_cfg_options(NARROW_SC4D_OPTIONS)])
LAYOUT = {
    "joints": ["pelvis", "head", "left_hand", "right_hand", "left_foot", "right_foot"],
    "bones": [["pelvis", "head"], ["head", "left_hand"], ["head", "right_hand"], ["pelvis", "left_foot"]],
    "lower_body": ["pelvis", "left_foot", "right_foot"],
    "flip": [["left_hand", "right_hand"], ["left_foot", "right_foot"]],
    "center": "pelvis",
    "channels": "xyz",
}


@pytest.fixture
def script(mmskel):
    return lambda lines: [mmskel(*shlex.split(line)) for line in lines.strip().splitlines()]


def test_own_keypoints(script, tmp_path):
    def write(path, frames, seed):
        raw_files.write_text(
            tmp_path / path, raw_files.format_wide_csv(raw_files.make_pixel_keypoints(frames, seed=seed), coco, "xyc")
        )

    coco = get_layout("coco").joints
    for index in range(30):
        write(f"clips/{('wave', 'fall')[index % 2]}/take_s{index // 3}_{index}.csv", 20, index)
        (tmp_path / f"own/{index % 2}").mkdir(parents=True, exist_ok=True)
        np.save(f"own/{index % 2}/{index}.npy", raw_files.make_motion(9, 6, index))
    write("new_clip.csv", 20, 98)
    write("recording.csv", 200, 99)
    (tmp_path / "my_layout.json").write_text(json.dumps(LAYOUT))
    steps = "--cfg-options model.data_preprocessor"
    script(f"""
        prepare files own --layout my_layout.json -o own.pkl --channels xyz --workers 1 --overwrite
        prepare files clips --layout coco -o subjects.pkl --subject '_s(\\d+)_' --val-fraction 0.3 --seed 1
        prepare files clips --layout coco -o my.pkl
        check my.pkl
        train tacnn --ann-file my.pkl --stream all --epochs 1
        train tacnn --ann-file my.pkl --stream all --epochs 2 --resume
        train tacnn --ann-file my.pkl --stream bone --epochs 1 --overwrite --seed 1 --amp --no-validate
        train work_dirs/tacnn/joint/config.py --resume
        train tacnn --ann-file my.pkl --dev --epochs 1 --auto-scale-lr --diff-rank-seed --launcher none
        test tacnn --ann-file my.pkl --dev
        train tacnn --ann-file my.pkl --work-dir a --finetune work_dirs/tacnn --epochs 1 {steps}.augment.ends=0.1
        train tacnn --ann-file my.pkl --work-dir b --stream bone --epochs 1 {steps}.root_bone=True
        train sc4d --ann-file my.pkl {SHORT_SC4D} model.data_preprocessor.augment.crop=0.9
        test tacnn --json metrics.json --dump scores.pkl --clips 2 --show-dir pictures --weights 1 1 1 1 --split val
        test tacnn work_dirs/tacnn work_dirs/sc4d scores.pkl
        predict work_dirs/tacnn new_clip.csv clips/wave --json labels.json
        predict work_dirs/tacnn recording.csv --window 48 --stride 12 --each-person
        export work_dirs/tacnn -o model.onnx
        predict model.onnx new_clip.csv
        show clip new_clip.csv --model work_dirs/tacnn -o clip.gif
        show clip new_clip.csv --layout coco
        show pipeline sc4d --ann-file my.pkl
        show attention work_dirs/tacnn my.pkl --split val
        show timeline work_dirs/tacnn recording.csv --window 48
        test tacnn
    """)
    assert all((tmp_path / "work_dirs/tacnn/report" / name).is_file() for name in ("confusion.png", "per_class.csv"))

    model, recording = load_model("work_dirs/tacnn"), raw_files.make_pixel_keypoints(100)
    short = recording[:30]
    result = model.predict(short)
    assert dict(zip(model.classes, result.scores, strict=True))[result.label] == result.score
    assert [prediction.label for prediction in model.predict_many([short])] == [model.predict_each(short)[0].label]
    assert list(model.segments(recording, window=48))[-1].end == 100
    assert LiveRecognizer(model, window=48).push(recording[0]).label in model.classes
    assert LiveTracks(model, window=48).push({17: recording[0], 23: recording[1]}).keys() == {17, 23}
    with pytest.raises(InputError):
        model.predict(recording[:, :5])

    session = onnxruntime.InferenceSession("model.onnx")
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    scores = session.run(None, {"keypoints": short.astype(np.float32)[None]})[0]
    assert classes[scores.argmax()] == result.label


def test_benchmarks(script, tmp_path):
    raw_files.write_nucla_set(tmp_path / "all_sqe")
    raw_files.write_ntu_set(tmp_path / "ntu")
    with zipfile.ZipFile("ntu.zip", "w") as archive:
        for path in (tmp_path / "ntu").iterdir():
            archive.write(path, path.name)
    (tmp_path / "missing.txt").write_text("S001C002P005R002A008")
    script(f"""
        prepare nucla all_sqe
        check data/skeleton/nucla_3d.pkl
        train sc4d_nucla_fast --stream all --amp {SHORT_SC4D}
        test sc4d_nucla_fast
        train tacnn_nucla_fast --epochs 1
        test tacnn_nucla_fast work_dirs/tacnn_nucla_fast work_dirs/sc4d_nucla_fast
        prepare ntu120 ntu.zip --missing missing.txt
        train tacnn_ntu120_xset --epochs 1
    """)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    for tool in (["train.py", "--epochs", "1", "--overwrite"], ["test.py"]):
        subprocess.run([*torchrun, ROOT / "tools" / tool[0], "tacnn_ntu120_xset", *tool[1:]], check=True)


def test_mmaction2s_functions_and_configs(tacnn_dir, ann_file, tmp_path):
    model = init_recognizer(str(tacnn_dir / "bone/config.py"), str(tacnn_dir / "bone/final.pth"), device="cpu")
    assert float(inference_recognizer(model, dict(keypoint=make_clip())).pred_score.sum()) == pytest.approx(1)

    cfg = load_mmaction_config(STGCNPP, ann_file, tmp_path / "blending")
    blending = dict(type="SkeletonMixBlending", num_classes=60)
    cfg.model.data_preprocessor = dict(type="ActionDataPreprocessor", blending=blending)
    cfg.model.backbone, cfg.model.cls_head = dict(type="TaCNN", num_joints=25), dict(type="TaCNNHead", num_classes=60)
    assert train(configure(cfg))[0].is_file()

    cfg = configure("tacnn", ann_file, tmp_path / "stock")
    pipeline = [dict(type="SkeletonMix", num_classes=8), dict(type="PackSkeleton")]
    cfg.merge_from_dict(dict(train_dataloader=dict(dataset=dict(type="PoseDataset", pipeline=pipeline))))
    assert train(cfg, epochs=1)[0].is_file()


def test_the_sparse_layers():
    rows = torch.tensor([[[0.0, 0, 0, 0, 2, 0, 0, 1, 0, 0], [0, 0, 0, 1, 4, 0, 0, 1, 0, 0]]])
    voxels = read_voxels(rows, channels=5)
    level = level_type("native", rows.device, torch.float32)(voxels.keys, clips=1)
    features = SparseConv(5, 8, kernel_size=3)(level, voxels.dense(5))
    assert (features.shape, level.pool(features)[1].shape) == ((2, 8), (1, 8))
