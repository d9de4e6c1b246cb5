"""Probes of GPU fast paths, with a crash, a hang and a wrong value injected. They run on the CPU."""

import os
import sys
from pathlib import Path

import psutil
import pytest
import torch
from ops.sparse.sparse_cases import GPU, needs_cuda, needs_triton

from mmskel_ext.engine.cuda import backend_selection, graphs, probes
from mmskel_ext.models.adapters.sc4d import SC4DAdapter
from mmskel_ext.models.backbones.sc4d import SC4D
from mmskel_ext.ops.sparse import select_level_type
from mmskel_ext.ops.sparse.batched import BatchedLevel

CPU, FLOAT = torch.device("cpu"), torch.float32
SMALL_PROBE_SIZES = {"CLIP_COUNT": 4, "FRAME_COUNT": 16, "ROUND_COUNT": 2, "LAYERS": (((1, 1, 3, 1), 4, 5),)}


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSKEL_CACHE", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a card")


@pytest.fixture
def set_child_code(monkeypatch):
    """Return a function that sets the code of the probe's child process."""
    return lambda code: monkeypatch.setattr(backend_selection, "PROBE_COMMAND", [sys.executable, "-c", code])


@pytest.fixture
def small_probes(monkeypatch):
    for name, value in SMALL_PROBE_SIZES.items():
        monkeypatch.setattr(probes, name, value)


def get_result(**options):
    return backend_selection.get_probe_result("cuda_graph", CPU, FLOAT, **options)


@pytest.mark.parametrize(
    ("code", "expected_text"),
    [
        ("""print('a banner'); print('{"ratio": 2}')""", "on (correct, and 2.00 times"),
        ("""print('{"ratio": 0.8}')""", "off (correct, and 0.80 times"),
        ("""print('{"failure": "wrong values", "ratio": 9}')""", "off (wrong values)"),
        ("import os; os.abort()", "off (the check crashed with status"),
        ("raise RuntimeError('illegal memory access')", "status 1: RuntimeError: illegal memory access"),
        ("""print('{"ratio": 2}'); raise SystemExit(3)""", "off (the check crashed with status 3)"),
        ("pass", "off (the check crashed"),
    ],
)
def test_probe_passes_only_if_it_exits_cleanly_and_is_correct_and_faster(set_child_code, code, expected_text, caplog):
    set_child_code(code)
    with caplog.at_level("INFO", "mmskel"):
        assert backend_selection.is_validated("cuda_graph", CPU, FLOAT) == expected_text.startswith("on")
    assert caplog.messages[-1].startswith("CUDA graph in float32: ") and expected_text in caplog.messages[-1]


def test_hanging_probe_times_out(set_child_code, monkeypatch):
    set_child_code("import time; time.sleep(600)")
    monkeypatch.setattr(backend_selection, "TIMEOUT_SECONDS", 0.3)
    initial_children = set(psutil.Process().children())
    assert "timed out" in get_result().failure and set(psutil.Process().children()) <= initial_children


def test_result_is_cached_by_gpu_versions_and_dtype(set_child_code, monkeypatch, tmp_path):
    set_child_code("""print('{"ratio": 2}')""")
    assert not backend_selection.is_validated("cuda_graph", CPU, FLOAT, may_probe=False)
    assert get_result().ratio == 2 and backend_selection.is_validated("cuda_graph", CPU, FLOAT, may_probe=False)
    set_child_code("""print('{"ratio": 3}')""")
    assert get_result().ratio == 2 and backend_selection.get_probe_result("cuda_graph", CPU, torch.bfloat16).ratio == 3
    for owner, name, other in ((torch, "__version__", "9.9"), (torch.cuda, "get_device_name", lambda _: "another")):
        with monkeypatch.context() as changed:
            changed.setattr(owner, name, other)
            assert get_result().ratio == 3
    assert get_result().ratio == 2 and get_result(recheck=True).ratio == 3
    set_child_code("""print('{"ratio": 4}')""")
    for file in tmp_path.rglob("*.json"):
        file.write_text("{")
    assert get_result().ratio == 4


def replay_first_result(recorder, function):
    """Emulate a graph that keeps using the inputs of its capture."""
    result = function()
    return lambda: result


@pytest.mark.parametrize(
    ("capture", "is_correct"), [(lambda recorder, function: function, True), (replay_first_result, False)]
)
def test_graph_probe_detects_stale_inputs(small_probes, monkeypatch, capture, is_correct):
    monkeypatch.setattr(graphs.GraphRecorder, "capture", capture)
    result = probes.probe_backend("cuda_graph", CPU, FLOAT)
    assert result.failure is None and result.ratio > 0 if is_correct else "wrong values" in result.failure


@pytest.mark.parametrize("factor", [1, 1.01, torch.nan])
def test_triton_probe_detects_a_wrong_weight_gradient(small_probes, monkeypatch, factor):
    class IncorrectLevel(BatchedLevel):
        def _compute_weight_gradient(self, *args):
            return super()._compute_weight_gradient(*args) * factor

    monkeypatch.setattr(
        probes, "select_level_type", lambda engine, *_: IncorrectLevel if engine == "triton" else BatchedLevel
    )
    assert (probes.probe_backend("triton", CPU, FLOAT).failure is None) == (factor == 1)


@needs_triton
def test_triton_kernels_pass_their_probe_and_native_uses_them_where_validated(small_probes):
    assert probes.probe_backend("triton", torch.device(GPU), FLOAT).failure is None
    level_types = [
        select_level_type("native", torch.device("cuda"), FLOAT, {is_validated})
        for is_validated in (FLOAT, torch.bfloat16)
    ]
    assert [level.__name__ for level in level_types] == ["TritonLevel", "BatchedLevel"]


@pytest.mark.parametrize(
    ("engine", "is_validated", "deterministic", "is_used"),
    [("native", True, False, True), ("native", False, False, False), ("batched", True, False, False),
     ("native", True, True, False)],
)  # fmt: skip
def test_sc4d_uses_triton_only_by_default_and_where_validated(
    monkeypatch, engine, is_validated, deterministic, is_used
):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: deterministic)
    network = SC4D(4, 1, 1, engine=engine)
    SC4DAdapter().speed_up(network, FLOAT, lambda path: is_validated and path == "triton")
    assert network.triton_types == ({FLOAT} if is_used else set())


@pytest.mark.slow
def test_wrong_value_in_the_real_probe_reaches_the_parent(set_child_code):
    set_child_code(
        "import sys; from mmskel_ext.engine.cuda import graphs, probes\n"
        f"vars(probes).update({SMALL_PROBE_SIZES})\n"
        "graphs.GraphRecorder.capture = lambda recorder, function: lambda result=function(): result\n"
        "probes.main(*sys.argv[1:])"
    )
    assert "wrong values" in get_result().failure


@pytest.mark.slow
@pytest.mark.skipif(GPU == "cuda", reason="needs a machine without CUDA")
def test_probe_process_imports_nothing_from_the_working_directory_and_reports_why_it_failed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if os.path.isabs(entry)])
    Path("msgspec.py").write_text("raise SystemExit('the wrong module')")
    assert "cannot be captured as a CUDA graph" in get_result().failure


@needs_cuda
@pytest.mark.parametrize("path", backend_selection.FAST_PATH_TITLES)
def test_each_path_is_correct_on_this_gpu(path):
    assert backend_selection.get_probe_result(path, torch.device("cuda"), FLOAT).failure is None
