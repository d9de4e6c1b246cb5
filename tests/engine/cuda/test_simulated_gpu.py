"""Every command on the simulated GPU of ``simcuda``: real values, CUDA's rules on mixing devices, and counts."""

import json
import os
import subprocess
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the simulated GPU needs Linux"),
]

# The maximum operations and synchronizations in a step, its batch included, of the small networks that are run.
LIMITS = {"tacnn": (880, 0), "sc4d": (1200, 10), "stgcnpp": (600, 2)}
TACNN_CASES = ["probe_results", "long_clip", "amp", "cpu_training", "doctor", "validation"]


@pytest.fixture(scope="module")
def simulated(ann_file, tmp_path_factory):
    """Return a function from a config's name to its cases' results, working directory and console output."""

    @cache
    def run_cases(config):
        directory, script = tmp_path_factory.mktemp(config), Path(__file__).with_name("on_simulated_gpu.py")
        cases = [*(TACNN_CASES if config == "tacnn" else ()), "commands"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, script, config, ann_file, *cases]
        return directory, subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)

    def get_results(config):
        directory, process = run_cases(config)
        assert process.returncode == 0, process.stderr[-3000:]
        return json.loads((directory / "results.json").read_text()), directory, process.stdout + process.stderr

    return get_results


@pytest.mark.parametrize("config", LIMITS)
def test_step_counts_are_bounded_and_resuming_is_exact(simulated, config):
    results, (max_operations, max_synchronizations) = simulated(config)[0]["commands"], LIMITS[config]
    assert (len(results["steps"]), len(results["resumed_steps"]), results["resumed_difference"]) == (8, 4, 0)
    for epoch in (results["steps"][:4], results["steps"][4:], results["resumed_steps"]):
        assert all(step["packed"] for step in epoch)
        totals = [(step["cumulative"]["operations"], step["cumulative"]["synchronizations"]) for step in epoch]
        operations, synchronizations = np.array([np.subtract(after, before) for before, after in pairwise(totals)]).T
        assert operations.min() > 100 and operations.max() <= max_operations
        assert (
            synchronizations[:-1].max() <= max_synchronizations and synchronizations[-1] == synchronizations[0] + 1
        )  # the last step reads the log


@pytest.mark.parametrize("config", LIMITS)
def test_commands_run_on_the_requested_device_and_match_the_cpu(simulated, config):
    results, directory, output = simulated(config)
    results = results["commands"]
    for command in ("test_cuda", "predict_cuda", "export", "show_clip", "show_timeline"):
        assert results[command]["operations"] > 100
    assert results["test_cpu"] == results["predict_cpu"] == {"operations": 0, "synchronizations": 0}
    assert (
        results["test_cuda"]["synchronizations"] <= results["predict_cuda"]["synchronizations"] + 2
    )  # 16 clips, and 1
    on_gpu, on_cpu = (json.loads((directory / f"test_{device}.json").read_text()) for device in ("cuda", "cpu"))
    assert on_gpu["fused"]["top1"] == on_cpu["fused"]["top1"] and "Running on cuda (sim)." in output
    for scores in results["scores"].values():
        np.testing.assert_allclose(scores, results["scores"]["cpu"], atol=1e-5)
    assert results["precision_afterwards"] == "tf32"


def test_validation_does_not_synchronize_for_each_clip(simulated):
    assert simulated("tacnn")[0]["validation"] == [3]  # for 16 clips: two to select the persons, one for the scores


def test_cpu_training_does_not_use_the_gpu(simulated):
    steps = simulated("tacnn")[0]["cpu_training"]
    assert steps[-1]["cumulative"] == {"operations": 0, "synchronizations": 0} and not steps[-1]["packed"]


def test_oversized_clip_affects_only_its_batch_and_is_logged(simulated):
    results, _, output = simulated("tacnn")
    steps = results["long_clip"]["steps"]
    assert sorted(step["packed"] for step in steps) == [False, True, True, True]
    assert [step["synchronizations"] for step in steps] == [0, 0, 0, 1]
    assert max(results["long_clip"]["differences"]) < 1e-5 and "CPU memory: train_" in output


def test_amp_is_float16_with_scaling_where_there_is_no_bfloat16(simulated):
    results = simulated("tacnn")[0]["amp"]
    assert (results["new"]["types"], results["new"]["scale"]) == (["torch.bfloat16"], None)
    for name in ("old", "old_graph"):
        assert results[name]["types"] == ["torch.float16"] and results[name]["scale"] > 1
    assert all(0 < run["difference"] < 1e-3 for run in results.values())
    assert results["old_graph"]["difference"] == pytest.approx(results["old"]["difference"], rel=0.01)


def test_probe_result_selects_the_graph_and_changes_no_weight(simulated):
    results, _, output = simulated("tacnn")
    captures = {name: run["captures"] for name, run in results["probe_results"].items()}
    assert captures == {"slower": 0, "faster": 1, "unrecordable": 1}
    assert max(run["difference"] for run in results["probe_results"].values()) < 1e-6
    assert "CUDA graph in float32: on (correct, and 3.00 times" in output and "cannot be captured" in output


def test_doctor_lists_the_gpu_with_its_probe_results(simulated):
    output = simulated("tacnn")[2]
    assert "sim, 16.0 of 16.0 GiB free" in output and "Triton kernels in float16: off (" in output
