import os
import pickle

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.optim import OneCycleLR
from pickled_call import PickledCall

from mmskel.errors import InputError
from mmskel_ext.checkpoints.safe_loader import load_torch_file


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.pkl"


def test_unsafe_global_is_rejected_without_running(path, tmp_path):
    torch.save({"annotations": PickledCall(os.mkdir, str(tmp_path / "ran"))}, path)
    with pytest.raises(InputError, match=r"file\.pkl: rejected.*mkdir"):
        load_torch_file(path)
    assert not (tmp_path / "ran").exists()


def test_mmengine_checkpoint_loads_without_changing_safe_globals(path):
    history = {"log_scalars": {"loss": HistoryBuffer([1.0], [1])}, "runtime_info": {"seed": np.int64(3)}}
    torch.save({"state_dict": {"w": torch.eye(2)}, "message_hub": history, "meta": {"best": np.float64(0.5)}}, path)
    before = set(torch.serialization.get_safe_globals())
    checkpoint = load_torch_file(path)
    assert checkpoint["state_dict"]["w"].tolist() == [[1, 0], [0, 1]] and checkpoint["meta"] == {"best": 0.5}
    assert set(torch.serialization.get_safe_globals()) == before
    with pytest.raises(pickle.UnpicklingError):
        torch.load(path, weights_only=True)


def test_one_cycle_scheduler_state_loads(path):
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1)
    torch.save({"param_schedulers": [OneCycleLR(optimizer, 0.1, total_steps=9).state_dict()]}, path)
    assert load_torch_file(path)["param_schedulers"][0]["total_steps"] == 9


def test_pickled_getattr_exposes_no_attribute(path):
    torch.save({"leak": PickledCall(getattr, "text", "upper")}, path)
    assert not callable(load_torch_file(path)["leak"])


@pytest.mark.parametrize("byte_count", [0, 100, -30])
def test_truncated_checkpoint_error_names_the_file(path, byte_count):
    torch.save({"w": torch.eye(20)}, path)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=r"file\.pkl: .*truncated"):
        load_torch_file(path)
