"""Process-level settings: CPU count, OpenMP, memory management and worker lifetime."""

import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_PROCESSES = 61 if sys.platform == "win32" else sys.maxsize  # the limit of WaitForMultipleObjects
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def get_cpu_count() -> int:
    """Return the number of CPUs in this process's affinity mask."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_openmp_spin_wait() -> None:
    """Shorten the spin wait of idle OpenMP threads, unless the user has configured it. Call before importing PyTorch.

    The default is milliseconds. On a loaded machine, spinning threads keep the thread they wait for off its core.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")


def disable_malloc_trim() -> None:
    """Make glibc retain freed buffers. By default it unmaps them, and the next step page-faults on every page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector while many long-lived objects are created, since its passes would find no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def exit_with_parent() -> None:
    """In a worker process, ignore SIGINT, which the parent handles, and exit when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
