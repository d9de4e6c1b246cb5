import json
import pickle

import numpy as np
import pytest
import torch
from helpers import write_edited_pickle
from mmaction.evaluation import mean_class_accuracy, top_k_accuracy

from mmskel_ext import InputError, load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.evaluation.score_files import write_dump
from mmskel_ext.models.ensemble import Ensemble
from mmskel_ext.tasks.metrics.accuracy import compute_accuracy


@pytest.fixture
def compute_scores(ann_file):
    return lambda *members, **options: evaluate(configure("tacnn", ann_file), members, **options).scores


@pytest.fixture
def dump_file(ann_file, tacnn_dir, tmp_path):
    result = evaluate(configure("tacnn", ann_file), [tacnn_dir])
    write_dump(tmp_path / "dump.pkl", result.get_clip_scores())
    return tmp_path / "dump.pkl"


def test_metrics_match_mmaction():
    rng = np.random.default_rng(0)
    values, labels = rng.random((300, 9)), rng.integers(0, 9, 300)
    expected = [*top_k_accuracy(values, labels, (1, 5)), mean_class_accuracy(values, labels)]
    assert list(compute_accuracy(values, labels, np.zeros(300, bool)).values())[:3] == pytest.approx(expected)


def test_fusion_uses_stream_weights_and_weights_models_equally(compute_scores, tacnn_dir, sc4d_dir):
    joint, bone, motion = (compute_scores(tacnn_dir / stream) for stream in ("joint", "bone", "joint_motion"))
    members = np.stack([joint, bone, motion, compute_scores(sc4d_dir / "joint"), compute_scores(sc4d_dir / "bone")], 1)

    def compute_expected(*weights):
        exponent = 3 - 2 * np.prod(members ** np.array(weights)[:, None], 1).sum(1, keepdims=True)
        sharpened = np.average(members, 1, weights) ** exponent
        return sharpened / sharpened.sum(1, keepdims=True)

    np.testing.assert_allclose(
        compute_scores(tacnn_dir, sc4d_dir), compute_expected(0.2, 0.2, 0.1, 0.25, 0.25), atol=1e-5
    )
    np.testing.assert_allclose(
        compute_scores(tacnn_dir, weights=[0, 1, 3]), compute_expected(0, 0.25, 0.75, 0, 0), atol=1e-5
    )


def test_checkpoints_share_one_pass_and_mixed_sources_keep_their_order(
    compute_scores, tacnn_dir, dump_file, monkeypatch
):
    members, weights = [tacnn_dir / "joint", dump_file, tacnn_dir / "bone"], [1, 2, 5]
    expected = np.average([compute_scores(member) for member in members], 0, weights)
    collect, batch_sizes = Ensemble.collate_batch, []
    monkeypatch.setattr(
        Ensemble, "collate_batch", lambda self, clips: batch_sizes.append(len(clips)) or collect(self, clips)
    )
    np.testing.assert_allclose(compute_scores(*members, weights=weights), expected, atol=1e-5)
    assert sum(batch_sizes) == 16


def test_evaluate_matches_predict_and_exceeds_chance(trained, ann_file):
    name, work_dir = trained
    result = evaluate(configure(name, ann_file, work_dir))
    model = load_model(work_dir)
    np.testing.assert_allclose([model.predict(clip).scores for clip in result.clips], result.scores, atol=1e-5)
    assert result.fused["top1"] >= 0.5


def test_num_clips_averages_several_crops(trained, compute_scores):
    multi_crop_scores = compute_scores(trained[1], num_clips=5)
    assert multi_crop_scores.shape == (16, 8) and 0 < np.abs(multi_crop_scores - compute_scores(trained[1])).max() < 0.5


def test_dump_rows_are_matched_by_id_or_by_validated_order(compute_scores, dump_file, tmp_path):
    def convert_to_mmaction_logits(records):
        records[:] = [{"pred_score": r["pred_score"].log() + 3, "gt_label": r["gt_label"]} for r in records]

    for change in (list.reverse, convert_to_mmaction_logits):
        np.testing.assert_allclose(
            compute_scores(write_edited_pickle(dump_file, tmp_path / "other.pkl", change)),
            compute_scores(dump_file),
            atol=1e-6,
        )
    with pytest.raises(InputError, match="labels differ"):
        compute_scores(write_edited_pickle(tmp_path / "other.pkl", tmp_path / "other.pkl", list.reverse))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (list.pop, "it lacks val_shake hands_1"),
        (lambda records: records.append(records[0]), "it repeats val_wave_0"),
        (lambda records: records[3].update(frame_dir="unknown"), "the split lacks unknown"),
        (lambda records: records[0]["classes"].reverse(), "different classes"),
        (lambda records: [r.update(pred_score=torch.ones(9)) for r in records], "same classes"),
        (lambda records: records[2].update(pred_score=torch.full((8,), torch.nan)), "finite"),
        (list.clear, "expected a score dump"),
    ],
)
def test_mismatched_dump_is_rejected(change, message, compute_scores, dump_file, tmp_path):
    with pytest.raises(InputError, match=message):
        compute_scores(dump_file, write_edited_pickle(dump_file, tmp_path / "bad.pkl", change))


def test_invalid_fusion_weights_are_rejected(compute_scores, tacnn_dir):
    for weights in ([1, 1], [1, -1, 1], [0, 0, 0], [1, float("nan"), 1]):
        with pytest.raises(InputError, match="weights"):
            compute_scores(tacnn_dir, weights=weights)


def test_empty_clip_counts_as_misclassified(trained, ann_file, mmskel, tmp_path):
    def zero_keypoints(data):
        for record in data["annotations"][24:]:
            record["keypoint"] = 0 * record["keypoint"][:, : record["label"]]

    printed = mmskel(
        "test",
        trained[0],
        trained[1],
        "--ann-file",
        write_edited_pickle(ann_file, "empty.pkl", zero_keypoints),
        "--json",
        "r.json",
    )
    assert "16 of the clips contain no person" in printed
    fused = json.loads((tmp_path / "r.json").read_text())["fused"]
    assert fused["top1"] == fused["top5"] == fused["mean_class"] == 0


@pytest.mark.parametrize("index", [np.s_[:, :, :17], np.s_[..., :2]])
def test_data_of_another_shape_is_rejected(index, trained, ann_file, mmskel):
    def slice_keypoints(data):
        del data["mmskel"]
        for record in data["annotations"]:
            record["keypoint"] = record["keypoint"][index]

    assert "joints" in mmskel(
        "test", *trained, "--ann-file", write_edited_pickle(ann_file, "sliced.pkl", slice_keypoints), status=1
    )


def test_dev_split_is_checked_for_data_leakage(tacnn_dir, ann_file, tmp_path):
    path = write_edited_pickle(
        ann_file, tmp_path / "dev.pkl", lambda data: data["split"].update(dev_val=data["split"]["train"][:4])
    )
    with pytest.raises(InputError, match="trained on 4 of the 4 test clips"):
        evaluate(configure("tacnn", path, dev=True), [tacnn_dir])


def test_dump_that_would_execute_code_is_rejected(compute_scores, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "bad.pkl").write_bytes(pickle.dumps([Payload()]))
    with pytest.raises(InputError):
        compute_scores(tmp_path / "bad.pkl")
    assert not (tmp_path / "ran").exists()


def test_shuffling_or_dropping_loader_does_not_change_scores(compute_scores, tacnn_dir, ann_file):
    loader_options = {"sampler.shuffle": True, "drop_last": True, "batch_size": 5}
    cfg = configure(
        "tacnn", ann_file, cfg_options={f"test_dataloader.{key}": value for key, value in loader_options.items()}
    )
    np.testing.assert_allclose(evaluate(cfg, [tacnn_dir]).scores, compute_scores(tacnn_dir), atol=1e-5)


def test_outputs_never_replace_an_input(tacnn_dir, ann_file, mmskel, tmp_path):
    (tmp_path / "data.pkl").write_bytes(ann_file.read_bytes())
    (tmp_path / "poses.json").write_text('[{"frame_id": 0}]')
    for command in (
        "test tacnn MODEL --dump data.pkl",
        "test tacnn MODEL --json poses.json",
        "predict MODEL x --json poses.json",
    ):
        assert "is not an unmodified" in mmskel(
            *(tacnn_dir if word == "MODEL" else word for word in command.split()), status=1
        )
    assert (tmp_path / "data.pkl").read_bytes() == ann_file.read_bytes()
