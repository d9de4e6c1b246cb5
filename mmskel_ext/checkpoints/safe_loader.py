"""Loading an untrusted checkpoint without executing code from it."""

import pickle
import re
import warnings
from pathlib import Path
from typing import Any

import torch

from mmskel.errors import InputError
from mmskel.io.pickle import safe_constructors
from mmskel.utils.text import error_context, escape_control_characters


class PickleStub:
    """Replaces a scalar history, an array or a function during unpickling. It discards its arguments and state."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


# The replacement for each global that MMAction2's checkpoints name.
_SAFE_GLOBALS = {
    "builtins.getattr": PickleStub,
    "mmengine.logging.history_buffer.HistoryBuffer": PickleStub,
    "mmengine.optim.scheduler.param_scheduler.OneCycleParamScheduler": PickleStub,
    "numpy.dtype": safe_constructors.DType,
    "numpy.ndarray": PickleStub,
    **safe_constructors.map_numpy_names("multiarray._reconstruct", PickleStub),
    **safe_constructors.map_numpy_names("multiarray.scalar", safe_constructors.build_scalar),
}


def load_torch_file(path: str | Path) -> Any:
    """Load the checkpoint at ``path`` onto the CPU. MMAction2's scalar histories and numpy arrays become stubs."""
    with error_context(path):
        if not Path(path).is_file():
            raise InputError("there is no such checkpoint.")
        safe_globals: list[Any] = [(replacement, name) for name, replacement in _SAFE_GLOBALS.items()]
        with open(path, "rb") as file, torch.serialization.safe_globals(safe_globals), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return torch.load(file, map_location="cpu", weights_only=True)
            except Exception as error:  # a corrupt file can raise any exception
                unsafe_global = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL (\S+)", str(error))
                if unsafe_global:
                    raise InputError(
                        f"rejected, because loading it would run {escape_control_characters(unsafe_global[1][:80])}. "
                        "Only tensors and plain values are loaded: save it again with only those."
                    ) from None
                raise InputError(
                    "this is not a checkpoint, or it is truncated or corrupt. Copy it again, or use an earlier one."
                ) from None
