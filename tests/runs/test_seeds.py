"""Work directories with several seeds, and ``train --split``."""

import json
import pickle
import shutil
import statistics

import numpy as np
import pytest
from helpers import SMALL_BATCH_OPTIONS, have_equal_weights, make_clip, write_edited_pickle

from mmskel_ext import InputError, load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.config.datasets import iter_dataset_configs
from mmskel_ext.config.runs import expand_runs, resolve_experiment
from mmskel_ext.runs.plan import TrainingOptions, plan_runs
from mmskel_ext.tasks.metrics.averaging import average_folds, average_seeds


def build_config(ann_file, work_dir, **options):
    return configure("tacnn", ann_file, work_dir, cfg_options=SMALL_BATCH_OPTIONS | {"calibrate": False}, **options)


def list_final_checkpoints(work_dir):
    return sorted(path.parent.relative_to(work_dir).as_posix() for path in work_dir.rglob("final.pth"))


@pytest.fixture(scope="module")
def seeds_dir(ann_file, tmp_path_factory):
    """The joint and bone streams of the seeds 2 and 10. Tests must not change it."""
    work_dir = tmp_path_factory.mktemp("seeds")
    train(build_config(ann_file, work_dir), ["joint", "bone"], epochs=1, seed=[10, 2])
    return work_dir


def test_each_seed_equals_a_single_run(seeds_dir, ann_file, tmp_path):
    assert list_final_checkpoints(seeds_dir) == ["seed10/bone", "seed10/joint", "seed2/bone", "seed2/joint"]
    (single,) = train(build_config(ann_file, tmp_path), ["bone"], epochs=1, seed=[2])
    assert single == tmp_path / "bone/final.pth" and have_equal_weights(single, seeds_dir / "seed2/bone/final.pth")
    assert not have_equal_weights(single, seeds_dir / "seed10/bone/final.pth")
    with pytest.raises(InputError, match="not in a seed directory"):
        train(build_config(ann_file, tmp_path), epochs=1, seed=[2, 3])


def test_metrics_are_the_mean_of_separate_fusions(seeds_dir, ann_file, mmskel, tmp_path):
    arguments = ["test", "tacnn", "--work-dir", seeds_dir, "--show-dir", "report"]
    output = mmskel(*arguments, "--json", "metrics.json", "--dump", "scores.pkl")
    actual = json.loads((tmp_path / "metrics.json").read_text())
    expected = {seed: evaluate(build_config(ann_file, seeds_dir / f"seed{seed}")) for seed in (2, 10)}
    assert actual["fused"]["seeds"] == [{"seed": seed, **result.fused} for seed, result in expected.items()]
    errors = [result.members["bone"]["ece"] for result in expected.values()]
    assert actual["members"]["bone"]["ece"] == pytest.approx(statistics.mean(errors))
    assert actual["members"]["bone"]["std"]["ece"] == pytest.approx(statistics.stdev(errors))
    assert all(text in output for text in ("fused, seed 10", "mean of 2 seeds", "standard deviation", "seed 2 only"))
    dumped_scores = [record["pred_score"] for record in pickle.loads((tmp_path / "scores.pkl").read_bytes())]
    np.testing.assert_allclose(np.stack(dumped_scores), expected[2].scores, atol=1e-6)
    assert "joint (seed 2)" in (tmp_path / "report/report.html").read_text()


def test_model_is_the_lowest_seed(seeds_dir, caplog):
    actual, expected = (load_model(path).predict(make_clip()).scores for path in (seeds_dir, seeds_dir / "seed2"))
    np.testing.assert_array_equal(actual, expected)
    assert caplog.text.count("contains 2 seeds") == 1


def test_incomplete_seed_is_skipped_and_an_ensemble_is_reported(seeds_dir, ann_file, tmp_path, caplog):
    work_dir = shutil.copytree(seeds_dir, tmp_path / "copy")
    shutil.rmtree(work_dir / "seed2/bone")
    assert list(evaluate(build_config(ann_file, work_dir)).seed_results) == [10] and "seed 2 lacks" in caplog.text
    assert not evaluate(build_config(ann_file, work_dir), [work_dir / "seed2", work_dir / "seed10"]).seed_results
    assert "ensemble of several seeds" in caplog.text
    shutil.rmtree(work_dir / "seed10/joint")
    with pytest.raises(InputError, match="No seed has every member"):
        evaluate(build_config(ann_file, work_dir))


def test_fine_tuning_starts_from_the_same_seed(seeds_dir, ann_file, tmp_path):
    run_configs = expand_runs(resolve_experiment(build_config(ann_file, tmp_path)), ["bone"], [10, 5])
    plans = plan_runs(run_configs, TrainingOptions(finetune=seeds_dir))
    assert [(plan.seed, plan.finetune_path.parents[1].name) for plan in plans] == [(10, "seed10"), (5, "seed2")]


@pytest.mark.slow
def test_seeds_resume_extend_and_overwrite(seeds_dir, ann_file, tmp_path):
    work_dir = shutil.copytree(seeds_dir, tmp_path / "copy")
    cfg = build_config(ann_file, work_dir)
    with pytest.raises(InputError, match="--seed is not given"):
        train(cfg, ["joint_motion"])
    with pytest.raises(InputError, match="already contains a run"):
        train(cfg, seed=[2, 3])
    shutil.rmtree(work_dir / "seed10/bone")
    train(cfg, ["joint", "bone"], resume=True)
    assert have_equal_weights(work_dir / "seed10/bone/final.pth", seeds_dir / "seed10/bone/final.pth")
    assert train(cfg, epochs=1, seed=3) == [work_dir / "seed3/joint/final.pth"]
    (replaced,) = train(cfg, epochs=2, seed=2, overwrite=True)
    assert Checkpoint.read(replaced).get_meta("epoch", int) == 2 and len(list_final_checkpoints(work_dir)) == 5
    train(cfg, epochs=1, overwrite=True)
    assert list_final_checkpoints(work_dir) == ["joint"]


@pytest.mark.slow
def test_seeds_with_folds_and_variants_train_in_workers(ann_file, tmp_path):
    cfg = build_config(ann_file, tmp_path)
    cfg.variants = {"low": {"optim_wrapper.optimizer.lr": 1e-4}, "default": {}}
    paths = train(cfg, epochs=1, seed=[0, 1], folds=2, jobs=2)
    assert [Checkpoint.read(path).get_meta("seed", int) for path in paths] == [0] * 4 + [1] * 4
    assert train(cfg, resume=True) == paths and paths[-1] == tmp_path / "seed1/fold2of2_default_joint/final.pth"
    result = evaluate(cfg)
    assert result.fused["seeds"][1] == {"seed": 1, **evaluate(cfg, [tmp_path / "seed1"]).fused}
    assert sorted(result.members) == ["default_joint", "low_joint"] and len(result.fused["folds"]) == 2


def test_nested_metrics_are_averaged_over_seeds():
    def build_metrics(first, second, delay):
        return average_folds({"a": {"f1": first}, "b": {"f1": second}}) | {"by_class": {"run": {"delay": delay}}}

    mean = average_seeds({0: build_metrics(0.25, 0.75, None), 1: build_metrics(0.5, 1.0, 4)})
    assert (mean["f1"], mean["std"]) == (0.625, {"f1": pytest.approx(statistics.stdev([0.5, 0.75]))})
    assert mean["folds"] == [{"f1": 0.375}, {"f1": 0.875}] and mean["by_class"] == {"run": {"delay": 4}}


def test_train_split_selects_its_validation_split(ann_file, mmskel, tmp_path):
    def add_splits(data):
        train_names, val_names = data["split"]["train"], data["split"]["val"]
        data["split"] |= {"swapped_train": val_names, "swapped_val": train_names, "half_train": train_names[:16]}

    path = write_edited_pickle(ann_file, tmp_path / "splits.pkl", add_splits)
    half_cfg = build_config(path, tmp_path, train_split="half_train")
    assert [dataset.split for dataset in iter_dataset_configs(half_cfg)] == ["half_train", "val", "val"]
    output = mmskel("train", "tacnn", "--ann-file", path, "--split", "swapped_train", "--epochs", 1)
    assert Checkpoint.read("work_dirs/tacnn/joint/final.pth").get_meta("train_split", str) == "swapped_train"
    assert "--split swapped_val\n" in output
    assert "has no split 'other'" in mmskel("train", "tacnn", "--ann-file", path, "--split", "other", status=1)
