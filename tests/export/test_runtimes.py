"""Exported files in onnxruntime-web and OpenVINO, through the snippets of the manual, against their checkpoints."""

import json
import re
import runpy
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, make_clip

from mmskel_ext.apis.export import export
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.datasets.synthetic import write_synthetic_recordings
from mmskel_ext.evaluation.checkpoint_backend import FusedModel

pytestmark = pytest.mark.slow
NODE_MODULES = Path(__file__).parent / "web/node_modules"
TOLERANCE = {"rtol": 0.01, "atol": 1e-30}  # relative, since a trained model scores all classes but one near zero


def read_snippet(marker):
    """Return the code block of the export page that contains ``marker``."""
    blocks = re.findall(r"(?ms)^```\w+\n(.*?)^```", (ROOT / "docs/tasks/export.md").read_text())
    (snippet,) = (block for block in blocks if marker in block)
    return snippet


def make_clips():
    """Return clean clips, clips that take each branch of the cleaning, and clips without persons or frames."""
    pair = make_clip("shake hands", frames=48)
    faulty = np.concatenate([pair, pair[:1, :1].repeat(48, 1) + np.float32([4, 0, 0])])
    faulty[0, 9, 5] += 30  # an outlier
    faulty[1, 10:30, 12:16] = 7  # a placeholder
    faulty[0, 20:30, 7, 0] = np.nan  # one missing coordinate
    faulty[:2, 36:] = faulty[1::-1, 36:]  # an id swap
    long_clip = make_clip(seed=1, frames=300)  # its joints exceed two blocks of the sorting network
    long_clip[0, 100:200, 12:16] = 7
    return [make_clip(), pair, faulty, long_clip, pair[:, :1], pair[:, :0], pair[:0]]


@pytest.fixture(scope="module")
def events_dir(tmp_path_factory):
    directory = tmp_path_factory.mktemp("events")
    write_synthetic_recordings(directory / "recordings.pkl", train=3, val=1)
    options = {"train_dataloader.dataset.windows": 32, "train_dataloader.batch_size": 4}
    train(configure("tacnn", directory / "recordings.pkl", directory, cfg_options=options), epochs=1)
    return directory


@cache
def export_run(run_directory, output_directory):
    """Return the exported file of a run, and the run's own scores for ``make_clips``."""
    path = output_directory / f"{run_directory.parent.name}.onnx"
    export(run_directory, path)
    expected = FusedModel(run_directory).predict_batch(make_clips()).scores
    assert np.abs(expected[0] - expected[1]).max() > 0.01 and not expected[-2:].any()
    return path, expected


@pytest.fixture
def expected(request, tmp_path_factory, tmp_path, monkeypatch):
    """The checkpoint's scores. Its export is ``model.onnx`` in the current directory."""
    run_directory = request.getfixturevalue(f"{request.param}_dir") / "joint"
    path, scores = export_run(run_directory, tmp_path_factory.getbasetemp())
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").symlink_to(path)
    return scores


@pytest.mark.skipif(not NODE_MODULES.is_dir(), reason="needs `npm ci --prefix tests/export/web`")
@pytest.mark.parametrize("expected", ["tacnn", "sc4d", "events"], indirect=True)
def test_javascript_snippet_matches_the_checkpoint(expected):
    Path("node_modules").symlink_to(NODE_MODULES)
    Path("predict.mjs").write_text(read_snippet('from "onnxruntime-web"'))
    Path("clips.json").write_text(json.dumps([clip.tolist() for clip in make_clips()]).replace("NaN", "null"))
    result = subprocess.run(["node", "predict.mjs"], capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")
    np.testing.assert_allclose(list(map(json.loads, result.stdout.splitlines())), expected, **TOLERANCE)


@pytest.mark.skipif(not find_spec("openvino"), reason="needs `pip install openvino`")
@pytest.mark.parametrize("expected", ["tacnn", "events"], indirect=True)
def test_openvino_snippet_matches_the_checkpoint(expected):
    np.save("clip.npy", make_clips()[0])
    Path("predict.py").write_text(read_snippet("import openvino"))
    variables = runpy.run_path("predict.py")
    np.testing.assert_allclose(variables["scores"], expected[0], **TOLERANCE)
    np.testing.assert_allclose([variables["model"](clip)["scores"] for clip in make_clips()], expected, **TOLERANCE)
