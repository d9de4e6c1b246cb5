"""Transport of an ``InputError`` from a data loader worker to the main process.

PyTorch sends a worker's exception as text, and raises a new one whose message is the worker's traceback.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch._utils import ExceptionWrapper
from torch.utils.data import DataLoader
from torch.utils.data._utils import worker

from mmskel.errors import InputError


class _InputErrorWrapper(ExceptionWrapper):
    """Carries an ``InputError`` as an object. Other exceptions keep PyTorch's traceback text."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        error = sys.exception()
        self.input_error = error if isinstance(error, InputError) else None

    def reraise(self) -> None:
        if self.input_error:
            raise self.input_error
        super().reraise()


@dataclass
class WorkerInitializer:
    """A ``worker_init_fn`` that installs ``_InputErrorWrapper`` in the worker, then calls the loader's original one."""

    worker_init_fn: Callable[[int], None] | None

    def __call__(self, worker_id: int) -> None:
        worker.ExceptionWrapper = _InputErrorWrapper  # type: ignore[misc]
        if self.worker_init_fn:
            self.worker_init_fn(worker_id)


def preserve_input_errors(loader: DataLoader) -> DataLoader:
    """Make ``loader``, before it starts its workers, raise their ``InputError`` unchanged; return it."""
    loader.worker_init_fn = WorkerInitializer(loader.worker_init_fn)
    return loader
