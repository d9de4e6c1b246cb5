"""Selecting a row of an ablation table, NTU's camera-1 subset, and SC4D's overlap."""

import pickle

import numpy as np
import pytest
import raw_files
from helpers import make_clip

from mmskel.errors import InputError
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.overlap import measure_overlap
from mmskel_ext.config.datasets import iter_dataset_configs, load_split_clips
from mmskel_ext.config.folds import add_folds
from mmskel_ext.config.loading import load_config


@pytest.fixture
def ntu_file(tmp_path):
    """A file like MMAction2's, without a layout, of 12 clips from three cameras. Return it and the arrays by name."""
    clips = {
        raw_files.format_ntu_name(1, 1 + index % 3, 1 + index // 3): make_clip(seed=index, frames=9 + index)
        for index in range(12)
    }
    records = [{"frame_dir": name, "label": 0, "keypoint": keypoint} for name, keypoint in clips.items()]
    splits = {"xsub_train": list(clips)[:9], "xsub_val": list(clips)[9:]}
    (path := tmp_path / "ntu.pkl").write_bytes(pickle.dumps({"split": splits, "annotations": records}))
    return path, clips


def test_an_ablation_changes_only_its_options_and_the_work_directory():
    expected = load_config("tacnn_nucla").to_dict()
    expected["model"]["backbone"] |= {"cag_groups": None, "vag_groups": 10}
    assert "ablations" not in expected
    assert load_config("tacnn_nucla:vag10").to_dict() == expected | {"work_dir": "work_dirs/tacnn_nucla_vag10"}


def test_a_users_config_defines_and_inherits_ablations(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text('_base_ = ["mmskel_ext::tacnn"]\nablations = dict(wide={"model.backbone.cag_width": 60})')
    assert load_config(f"{path}:wide").model.backbone.cag_width == 60
    assert load_config(f"{path}:no_mix").work_dir == "work_dirs/mine_no_mix"
    with pytest.raises(InputError, match=r"no ablation 'wider'.*baseline.*wide"):
        load_config(f"{path}:wider")


def test_an_ablation_that_a_variant_overrides_is_rejected():
    assert load_config("tacnn_plus_nucla:no_mix").model.data_preprocessor.augment.mix_ratio == 0
    with pytest.raises(InputError, match="variant 'vag6' overrides the ablation 'baseline'"):
        load_config("tacnn_plus_nucla:baseline")


def test_camera1_splits_hold_the_first_cameras_clips(ntu_file):
    def list_split_names(cfg):
        return [
            [clip.name[4:12] for clip in load_split_clips(each)] for each in iter_dataset_configs(cfg, "train", "test")
        ]

    expected = [["C001P001", "C001P002", "C001P003"], ["C001P004"]]
    assert list_split_names(configure("tacnn_ntu60_xsub", ntu_file[0], train_split="camera1_xsub_train")) == expected
    cfg = configure("sc4d_ntu60_camera1", ntu_file[0])
    assert list_split_names(cfg) == expected
    train_names, val_names = list_split_names(add_folds(cfg, 2))
    assert sorted(train_names + val_names) == expected[0] + expected[1]


def test_overlap_matches_numpy(ntu_file, mmskel):
    path, clips = ntu_file
    options = {f"model.data_preprocessor.{key}": value for key, value in {"grid": 4, "dilation": 1}.items()}
    expected = []
    for (keypoint,) in list(clips.values())[9:]:
        times = np.broadcast_to(np.arange(len(keypoint))[:, None, None], (len(keypoint), 25, 1))
        points = np.concatenate([times, keypoint], 2).reshape(-1, 4)
        cells = np.floor((points - points.min(0)) / np.ptp(points, axis=0) * 3 + 0.5)
        expected.append(len(np.unique(cells, axis=0)) / len(points))
    options |= {"model.data_preprocessor.upright": None, "model.data_preprocessor.facing": None}
    actual = measure_overlap(configure("sc4d_ntu60_camera1", path, cfg_options=options), "xsub_val")
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert "100.0%, the mean of 3 clips" in mmskel("overlap", "sc4d_ntu60_camera1:grid128", "--ann-file", path)
    assert "with a grid" in mmskel("overlap", "tacnn_ntu60_xsub", "--ann-file", path, status=1)
