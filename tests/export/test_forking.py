"""Optional work in a forked process."""

import os
import sys
import time

import psutil
import pytest

from mmskel_ext.export import forking

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(forking, "get_cpu_count", lambda: 2)


def test_child_finishes_before_the_block_exits(tmp_path):
    with forking.run_in_fork(lambda: (tmp_path / "pid").write_text(str(os.getpid()))):
        pass
    assert int((tmp_path / "pid").read_text()) != os.getpid()


def test_failing_child_is_silent(capfd):
    with forking.run_in_fork(lambda: 1 / 0):
        pass
    assert capfd.readouterr().err == ""


def test_error_in_the_block_kills_the_child():
    initial_children = set(psutil.Process().children())
    with pytest.raises(KeyError), forking.run_in_fork(lambda: time.sleep(600)):
        raise KeyError
    assert set(psutil.Process().children()) <= initial_children
