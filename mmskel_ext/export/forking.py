"""Optional work in a forked process, which unlike a spawned one does not import PyTorch again."""

import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch

from mmskel.utils.system import get_cpu_count

_TIMEOUT_SECONDS = 60  # the child may wait for a lock that another thread held at the fork


@contextmanager
def run_in_fork(function: Callable[[], object]) -> Iterator[None]:
    """Run ``function`` beside the body, on Linux with a second core. The caller must not rely on its completion."""
    if sys.platform != "linux" or get_cpu_count() < 2 or multiprocessing.current_process().daemon:
        yield
        return

    def run_child() -> None:
        torch.set_num_threads(1)  # OpenMP's threads are not inherited
        with suppress(Exception, KeyboardInterrupt):
            function()

    child = multiprocessing.get_context("fork").Process(target=run_child)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about those locks
        child.start()
    try:
        yield
        child.join(_TIMEOUT_SECONDS)
    finally:
        child.kill()
        child.join()
