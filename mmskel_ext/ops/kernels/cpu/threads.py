"""A thread pool for kernels that release the GIL, with PyTorch's thread count.

If PyTorch has an OpenMP team, the kernels run on it: its threads spin after each operation, and would compete with a
second pool for the cores. Numba's own pools are not used, because not all of them are safe across ``fork``.
"""

import ctypes
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Thread
from typing import Any

import torch

_Job = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def _load_openmp_parallel() -> Any:
    """Return ``GOMP_parallel``, which is stable ABI, from the OpenMP runtime that PyTorch links, or None."""
    with suppress(OSError, AttributeError):
        start = ctypes.CDLL(torch._C.__file__).GOMP_parallel
        start.argtypes, start.restype = [_Job, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
        return start
    return None


_OPENMP_PARALLEL = _load_openmp_parallel()


def has_openmp_team() -> bool:
    """Return whether ``run_tasks`` uses PyTorch's OpenMP threads, and not Python threads."""
    return _OPENMP_PARALLEL is not None


def run_tasks(kernel: Callable[..., Any], tasks: Iterable[tuple], *shared: Any) -> list[Any]:
    """Return ``[kernel(*task, *shared) for task in tasks]``, computed in parallel.

    Args:
        kernel: A function that releases the GIL.
        tasks: The leading arguments of each call. Tasks must write to disjoint memory.
        shared: The trailing arguments of every call.
    """
    pending = deque(enumerate(tasks))
    results: list[Any] = [None] * len(pending)
    errors: list[BaseException] = []

    def run_worker(_: object = None) -> None:
        try:
            while True:
                try:
                    index, task = pending.popleft()
                except IndexError:
                    return
                results[index] = kernel(*task, *shared)
        except BaseException as error:
            errors.append(error)
            pending.clear()

    threads = torch.get_num_threads()
    if min(threads, len(pending)) < 2:
        run_worker()
    elif _OPENMP_PARALLEL is not None:
        _OPENMP_PARALLEL(_Job(run_worker), None, threads, 0)
        run_worker()  # nothing is left, unless a signal ended the callback before its `try`
    else:
        workers = [Thread(target=run_worker) for _ in range(min(threads, len(pending)) - 1)]
        for worker in workers:
            worker.start()
        run_worker()
        for worker in workers:
            worker.join()
    if errors:
        raise errors[0]
    return results


def split_range(count: int, max_size: int) -> list[tuple[int, int]]:
    """Split ``range(count)`` into even spans of at most ``max_size``, in a multiple of the thread count."""
    span_count = -(-count // max_size)
    span_count += -span_count % max(min(torch.get_num_threads(), span_count), 1)
    return [(count * span // span_count, count * (span + 1) // span_count) for span in range(span_count)]
