import json
import shutil
import statistics

import numpy as np
import pytest
from helpers import SMALL_BATCH_OPTIONS, write_edited_pickle
from scipy import stats

from mmskel_ext import InputError
from mmskel_ext.apis.compare import compare
from mmskel_ext.apis.flops import count_flops
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.datasets.synthetic import write_synthetic_recordings
from mmskel_ext.evaluation.comparison.curves import read_training_curve
from mmskel_ext.visualization.comparison.tables import Table, build_summary_table, format_latex, format_markdown


def build_config(ann_file, work_dir, **options):
    return configure("tacnn", ann_file, work_dir, cfg_options=SMALL_BATCH_OPTIONS | {"calibrate": False} | options)


@pytest.mark.slow
def test_command_matches_separate_tests_and_scipy(tacnn_dir, ann_file, mmskel, tmp_path):
    network_alone = {"pretrained": None, "model.statistics_weight": None}  # so that the baseline makes errors
    train(build_config(ann_file, tmp_path / "baseline", **network_alone), ["bone"], epochs=1)
    paths = [tmp_path / "baseline/bone", tacnn_dir / "joint_motion"]
    output = mmskel("compare", *paths, "--json", "result.json")
    contents = json.loads((tmp_path / "result.json").read_text())
    results = [evaluate(configure("tacnn", ann_file), [path]) for path in paths]
    labels = np.array([clip.label for clip in results[0].clips])
    baseline_hits, hits = ((result.scores.argmax(1) == labels).astype(float) for result in results)
    actual, expected = contents["work_dirs"]["joint_motion"], stats.ttest_rel(hits, baseline_hits)
    assert (contents["baseline"], contents["unit"], contents["unit_count"]) == ("bone", "clip", 16)
    assert actual["difference"]["p_value"] == pytest.approx(expected.pvalue)
    assert actual["difference"]["interval"] == pytest.approx(list(expected.confidence_interval()))
    expected_gains = {
        name: (hits - baseline_hits)[labels == label].mean() for label, name in enumerate(results[0].classes)
    }
    assert {name: values["gain"] for name, values in actual["by_class"].items()} == expected_gains
    assert actual["fused"] == results[1].fused and actual["multiply_adds"] == count_flops(paths[1]).multiply_adds
    assert [epoch for epoch, _ in actual["curves"][0]["loss"]] == list(range(1, 31))
    assert f"{100 * hits.mean():.2f}" in output and "one seed" in output and "Only joint_motion started from" in output

    table = tmp_path / "work_dirs/comparison/table.tex"
    assert r"joint\_motion &" in table.read_text()
    assert "distinct" in mmskel("compare", paths[0], paths[0], status=1)  # its earlier outputs are accepted
    assert "no finished run" in mmskel("compare", tmp_path, status=1)
    table.write_text(table.read_text().replace("Model", "Method"))
    assert "--overwrite" in mmskel("compare", *paths, status=1)


def test_tables_escape_names():
    table = Table([["Model", "p"], ["[a]|<b>_$x^2$ & 5%\\input{y}\n", "< 0.001"]], "Caption.")
    assert r"| \[a\]\|&lt;b&gt;\_\$x^2\$ &amp; 5%\\input{y}\\n |" in format_markdown(table)
    assert (
        r"{}[a]\textbar{}$<$b$>$\_\$x\textasciicircum{}2\$ \& 5\%\textbackslash{}input\{y\}\textbackslash{}n &"
    ) in format_latex(table)
    assert "Top-1 & $-$1.5 ($-$2)" in format_latex(Table([["Top-1", "-1.5 (-2)"]], ""))


def test_later_log_supersedes_the_steps_that_it_repeats(tmp_path):
    logs = {
        "20270101_000000": [{"step": 2, "loss": 3}, {"step": 4, "loss": 2}, {"step": 2, "acc/top1": 0.1}],
        "20270102_000000": [{"step": 4, "loss": 1}, {"step": 6, "loss": 0.5}, {"step": 3, "acc/top1": 0.9}],
    }
    for name, records in logs.items():
        (tmp_path / name / "vis_data").mkdir(parents=True)
        (tmp_path / name / "vis_data/scalars.json").write_text(
            "\n".join(map(json.dumps, records)) + '\n{"step": 8, "lo'
        )
    assert read_training_curve(tmp_path, "joint", 2) == ("joint", [(1, 3), (2, 1), (3, 0.5)], [(3, 0.9)])


@pytest.mark.slow
def test_seeds_and_folds_are_paired_by_subject(ann_file, tacnn_dir, tmp_path):
    def add_subjects(data):
        for record in data["annotations"]:
            split, *_, index = record["frame_dir"].split("_")
            record["subject"] = split + index

    path = write_edited_pickle(ann_file, tmp_path / "subjects.pkl", add_subjects)
    configs = [build_config(path, tmp_path / name) for name in ("short", "long")]
    train(configs[0], epochs=1, folds=2)
    train(configs[1], epochs=5, folds=2, seed=[0, 1])
    comparison = compare([cfg.work_dir for cfg in configs])
    baseline, fused = (evaluate(cfg).fused for cfg in configs)
    assert (comparison.unit_noun, comparison.unit_count, len(comparison.rows[1].experiment.curves)) == ("subject", 5, 4)
    assert comparison.rows[1].difference.estimate == pytest.approx(fused["top1"] - baseline["top1"])
    percentages = [100 * seed["top1"] for seed in fused["seeds"]]
    expected_cell = f"{statistics.mean(percentages):.2f} ± {statistics.stdev(percentages):.2f}"
    assert expected_cell in build_summary_table(comparison).rows[2]
    with pytest.raises(InputError, match="cannot be paired"):
        compare([tmp_path / "short", tacnn_dir])
    shutil.rmtree(tmp_path / "short/fold1of2_joint")
    with pytest.raises(InputError, match="no finished run for joint in fold1of2"):
        compare([tmp_path / "short"])


@pytest.mark.slow
def test_folds_of_a_config_are_all_tested(ann_file, tmp_path):
    def add_folds(data):
        train_names, val_names = data["split"]["train"], data["split"]["val"]
        data["split"] = {"a_train": train_names, "a_val": val_names, "b_train": val_names, "b_val": train_names}

    splits = {"train": "a_train", "val": "a_val", "test": "a_val"}
    options = {f"{phase}_dataloader.dataset.split": split for phase, split in splits.items()}
    path = write_edited_pickle(ann_file, tmp_path / "folds.pkl", add_folds)
    cfg = build_config(path, tmp_path / "runs", folds=["a", "b"], **options)
    train(cfg, epochs=1)
    assert compare([cfg.work_dir]).rows[0].experiment.result.fused == evaluate(cfg).fused


@pytest.mark.slow
def test_recordings_are_compared_by_f1(mmskel, tmp_path):
    write_synthetic_recordings(tmp_path / "recordings.pkl", train=6, val=3)
    short_options = {"train_dataloader.dataset.windows": 8, "train_dataloader.batch_size": 4}
    train(configure("tacnn", "recordings.pkl", "short", cfg_options=short_options), epochs=1, seed=[0, 1])
    train(configure("tacnn", "recordings.pkl", "long"), epochs=3)
    assert "mean of 2 seeds" in mmskel("test", "tacnn", "--work-dir", "short")
    assert "3 test recordings" in mmskel("compare", "short", "long", "--json", "result.json")
    baseline, other = json.loads((tmp_path / "result.json").read_text())["work_dirs"].values()
    assert other["fused"]["f1_50"] > 0
    assert other["difference"]["estimate"] == pytest.approx(other["fused"]["f1_50"] - baseline["fused"]["f1_50"])
