"""A restricted unpickler, which loads an untrusted pickle without executing code from it."""

import io
import pickle
import struct
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mmskel.errors import InputError
from mmskel.io.pickle import safe_constructors
from mmskel.utils.system import pause_garbage_collection
from mmskel.utils.text import error_context, escape_control_characters

_COPIED_TYPES = (str, bytes, list)
_MAX_EXPANSION_RATIO = 8


def _encode_latin1(text: str, _: str) -> bytes:
    return text.encode("latin1")


_ALLOWED_GLOBALS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _encode_latin1,
    "builtins.bytes": lambda: b"",
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "collections.OrderedDict": OrderedDict,
    "numpy.dtype": safe_constructors.DType,
    "numpy.ndarray": safe_constructors.create_empty_array,
    **safe_constructors.map_numpy_names("multiarray._reconstruct", safe_constructors.create_empty_array),
    **safe_constructors.map_numpy_names("multiarray.scalar", safe_constructors.build_scalar),
    **safe_constructors.map_numpy_names("numeric._frombuffer", safe_constructors.build_array_from_buffer),
    "torch.storage._load_from_bytes": safe_constructors.build_storage,
    "torch._utils._rebuild_tensor_v2": safe_constructors.build_tensor,
}


class _RestrictedUnpickler(pickle._Unpickler):
    """An unpickler with an allowlist of globals.

    It extends the pure-Python implementation: the C one lets a file set any object's state, and allocates gigabytes
    for one corrupt memo index.
    """

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    memo: dict[int, Any]

    def __init__(self, file: io.BufferedIOBase, file_size: int) -> None:
        super().__init__(file, encoding="latin1")
        self.read, self.readinto, self.readline = file.read, file.readinto, file.readline
        self.stack: list[Any] = []
        self.metastack: list[list[Any]] = []
        self.append = self.stack.append
        self._file_size, self._copy_budget = file_size, _MAX_EXPANSION_RATIO * file_size

    def load(self) -> Any:
        """Read directly from the buffered file. The base class buffers frames in Python, which takes half its time."""
        read, dispatch = self.read, self.dispatch
        while (opcode := read(1)) != pickle.STOP:
            if not opcode:
                raise EOFError
            dispatch[opcode[0]](self)
        return self.stack.pop()

    def find_class(self, module: str, name: str) -> Any:
        name = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if name not in _ALLOWED_GLOBALS:
            raise InputError(
                f"unsafe pickle: loading it would call {escape_control_characters(name[:80])}. "
                "Save it again with only dicts, lists, strings, numbers, numpy arrays and tensors."
            )
        return _ALLOWED_GLOBALS[name]

    def _charge_copy_budget(self, arguments: Any) -> None:
        """Bound the memory use: a pickle can pass one memoized value to any number of calls that each copy it."""
        for argument in arguments:
            if isinstance(argument, _COPIED_TYPES):
                self._copy_budget -= len(argument)
        if self._copy_budget < 0:
            raise ValueError(f"the data expands to over {_MAX_EXPANSION_RATIO} times the file size")

    def _load_reduce(self) -> None:
        arguments = self.stack.pop()
        self._charge_copy_budget(arguments)
        function = self.stack[-1]
        self.stack[-1] = function(*arguments)
        if function is _encode_latin1 and len(arguments[0]) > 1:
            # Protocol 2 encodes bytes as a str that is never referenced again. Memoized, it doubles the memory use.
            for key in list(islice(reversed(self.memo), 3)):
                if self.memo[key] is arguments or self.memo[key] is arguments[0]:
                    self.memo[key] = None

    def _load_build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if type(target) is np.ndarray:
            self._charge_copy_budget(state)
            safe_constructors.set_array_state(target, state)
        elif type(target) is safe_constructors.DType:
            target.__setstate__(state)
        elif type(target) is not OrderedDict:
            raise ValueError(f"cannot set the state of a {type(target).__name__}")

    def _load_bytearray(self) -> None:
        (size,) = struct.unpack("<Q", self.read(8))
        if size > self._file_size or self.readinto(data := bytearray(size)) < size:
            raise EOFError
        self.stack.append(data)

    def _skip_frame_header(self) -> None:
        self.read(8)

    dispatch[pickle.FRAME[0]] = _skip_frame_header
    dispatch[pickle.REDUCE[0]] = _load_reduce
    dispatch[pickle.BUILD[0]] = _load_build
    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray
    del dispatch[pickle.INST[0]], dispatch[pickle.OBJ[0]], dispatch[pickle.NEWOBJ[0]], dispatch[pickle.NEWOBJ_EX[0]]


def load_pickle(path: str | Path) -> Any:
    """Load the built-in values and arrays in the pickle at ``path``. Tensors are returned as numpy arrays."""
    with error_context(path):
        return unpickle_file(Path(path))


def unpickle_bytes(data: bytes) -> Any:
    """Load a pickle that another file embeds as ``data``. If it is corrupt, any exception type may be raised."""
    return _RestrictedUnpickler(io.BytesIO(data), len(data)).load()


def unpickle_file(path: Path) -> Any:
    """Load like ``load_pickle``, but leave it to the caller to add ``path`` to error messages."""
    if not path.is_file():
        raise InputError("no such file.")
    with path.open("rb") as file, pause_garbage_collection():
        try:
            return _RestrictedUnpickler(file, path.stat().st_size).load()
        except InputError:
            raise
        except Exception as error:  # Corrupt data can raise any exception type.
            raise InputError(
                f"not a pickle, or truncated or corrupt near byte {file.tell():,} "
                f"({type(error).__name__} {escape_control_characters(error)[:100]}). "
                "Download or generate the file again."
            ) from None
