import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from mmskel.errors import InputError
from mmskel.utils.atomic_write import atomic_write


def test_creates_parent_directories_and_default_permissions(tmp_path):
    with atomic_write(tmp_path / "new/file") as file:
        file.write(b"complete")
    (tmp_path / "reference").touch()
    assert [path.read_bytes() for path in (tmp_path / "new").iterdir()] == [b"complete"]
    assert (tmp_path / "new/file").stat().st_mode == (tmp_path / "reference").stat().st_mode


def test_interrupt_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "file") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_killed_writers_leave_one_partial_file_until_the_next_write(tmp_path):
    target = tmp_path / "file[1]"
    target.write_bytes(b"old")
    for _ in range(2):
        if not (child := os.fork()):
            with atomic_write(target):
                os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(child, 0)
    assert target.read_bytes() == b"old" and len(list(tmp_path.glob("*.partial"))) == 1
    with atomic_write(target) as file:
        file.write(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize(
    "write", [lambda file: file.write(bytes(10**6)), lambda file: torch.save(torch.eye(500), file)]
)
def test_full_disk_is_reported_and_keeps_the_old_file(tmp_path, write):
    (tmp_path / "file").write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, limits[1]))
    try:
        with pytest.raises(InputError, match="file: the disk is full"), atomic_write(tmp_path / "file") as file:
            write(file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_concurrent_writer_is_rejected_and_the_first_finishes(tmp_path):
    def write_concurrently():
        with atomic_write(tmp_path / "file") as file:
            file.write(b"second")

    with atomic_write(tmp_path / "file") as file, ThreadPoolExecutor() as pool:
        file.write(b"first")
        with pytest.raises(InputError, match="Another command is writing"):
            pool.submit(write_concurrently).result()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]
