import os
import re
import tempfile
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from mmskel.cli import main

if find_spec("triton"):
    import torch

    if not torch.cuda.is_available():  # Triton reads the variable on import, which any test may trigger
        os.environ.setdefault("TRITON_INTERPRET", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """One run of the tests has a cache of its own, which its workers and commands share."""
    if not hasattr(config, "workerinput"):
        directory = tempfile.TemporaryDirectory(prefix="mmskel_tests_")
        os.environ["MMSKEL_CACHE"] = directory.name
        config.add_cleanup(directory.cleanup)


def train_work_dir(config, ann_file, tmp_path_factory, streams, epochs):
    """The imports are late, so that tests of the light package run without torch."""
    from helpers import NARROW_SC4D_OPTIONS, SMALL_BATCH_OPTIONS

    from mmskel_ext.apis.options import configure
    from mmskel_ext.apis.train import train

    work_dir, options = (
        tmp_path_factory.mktemp(config),
        SMALL_BATCH_OPTIONS | (NARROW_SC4D_OPTIONS if config == "sc4d" else {}),
    )
    train(configure(config, ann_file, work_dir, cfg_options=options), streams, epochs=epochs)
    return work_dir


@pytest.fixture(scope="session")
def ann_file(tmp_path_factory):
    """Eight synthetic classes: 24 clips to train on and 16 to test."""
    from mmskel_ext.datasets.synthetic import write_synthetic_set

    path = tmp_path_factory.mktemp("data") / "synthetic.pkl"
    write_synthetic_set(path, train=3, val=2)
    return path


@pytest.fixture(scope="session")
def tacnn_dir(ann_file, tmp_path_factory):
    """A work directory with Ta-CNN's joint, bone and joint motion streams. Tests must not change it."""
    return train_work_dir("tacnn", ann_file, tmp_path_factory, ["joint", "bone", "joint_motion"], epochs=30)


@pytest.fixture(scope="session")
def sc4d_dir(ann_file, tmp_path_factory):
    """The same with a narrow SC4D's joint and bone streams."""
    return train_work_dir("sc4d", ann_file, tmp_path_factory, ["joint", "bone"], epochs=30)


@pytest.fixture(params=["tacnn", "sc4d"])
def trained(request):
    """Each model's config name and work directory in turn."""
    return request.param, request.getfixturevalue(f"{request.param}_dir")


@pytest.fixture
def mmskel(capsys, tmp_path, monkeypatch):
    """Run a command in this process, inside ``tmp_path``, and return what it printed, but for its device."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        output = re.sub(r"(?m)^Running on .*\n", "", "".join(capsys.readouterr()))
        assert code == status, output
        return output

    return run
