"""Training uses the network and the engine that the user asked for, or rejects the request."""

import pytest
from helpers import format_cfg_options
from mmaction.registry import MODELS

from mmskel_ext.models import TaCNN


def test_reference_engine_is_used_for_training_and_calibration_and_is_logged(ann_file, mmskel, tmp_path):
    options = format_cfg_options({"model.backbone.engine": "reference"})
    output = mmskel("train", "tacnn", "--ann-file", ann_file, "--epochs", 1, *options)
    log = next(tmp_path.glob("work_dirs/tacnn/joint/*/*.log")).read_text()
    assert "engine is 'reference'" in log and "fused CPU kernels" not in log + output


@pytest.mark.parametrize("name", ["TaCNN", "TaCNNHead"])
def test_registry_override_is_rejected(name, ann_file, mmskel, monkeypatch):
    monkeypatch.setitem(MODELS.module_dict, name, type("CustomNetwork", (TaCNN,), {"__module__": "custom"}))
    assert f"custom.CustomNetwork replaces {name}" in mmskel("train", "tacnn", "--ann-file", ann_file, status=1)
