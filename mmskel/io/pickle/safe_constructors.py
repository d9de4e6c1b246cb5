"""Validating replacements for the numpy and torch constructors that pickles call.

The originals trust their arguments: they load nested pickles without restriction, or interpret raw bytes as pointers.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from mmskel.limits import MAX_VALUES

_STORAGE_HEADER = re.compile(rb"ctorch\n(\w+)Storage\n.*?\.\x80\x02\].*?a\.", re.DOTALL)
_DTYPE_BY_STORAGE = {
    b"Float": "float32",
    b"Double": "float64",
    b"Half": "float16",
    b"BFloat16": "uint16",
    b"Long": "int64",
    b"Int": "int32",
    b"Short": "int16",
    b"Char": "int8",
    b"Byte": "uint8",
    b"Bool": "bool",
}


class DType:
    """A pickled ``numpy.dtype`` of numbers, strings or objects. Only the byte order is restored from its state."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufUSO]\d{1,4}", code):
            raise ValueError(f"unsupported dtype {code!r}")
        self.numpy_dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[1] in ("<", ">"):
            self.numpy_dtype = self.numpy_dtype.newbyteorder(state[1])


def create_empty_array(*_: object) -> np.ndarray:
    """Return the placeholder that ``set_array_state`` fills."""
    return np.empty(0, np.uint8)


def set_array_state(array: np.ndarray, state: tuple[Any, ...]) -> None:
    """Set the shape and data of an ``array`` from ``create_empty_array``, given the pickled ``state``."""
    _, shape, dtype, is_fortran, data = state
    if isinstance(data, str):
        data = data.encode("latin1")
    expected_length = math.prod(map(int, shape)) * (1 if dtype.numpy_dtype.hasobject else dtype.numpy_dtype.itemsize)
    if array.size or len(data) != expected_length:
        raise ValueError("an array's data length does not match its shape")
    array.__setstate__((1, shape, dtype.numpy_dtype, is_fortran, data))


def build_array_from_buffer(data: Any, dtype: DType, shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    """Rebuild an array from the arguments that pickle protocol 5 stores for ``numpy``'s ``_frombuffer``."""
    if not isinstance(data, bytes | bytearray):
        raise ValueError("an array's buffer is not bytes")
    array = np.frombuffer(bytearray(data) if isinstance(data, bytes) else data, dtype.numpy_dtype)
    return array.reshape(shape, order=order) if axes is None else array.reshape(shape).transpose(axes)


def build_scalar(dtype: DType, data: bytes | str) -> Any:
    """Decode the ``data`` of a numpy scalar of type ``dtype`` to a built-in Python value."""
    if not data:
        return ""
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.numpy_dtype).item()


def build_storage(data: bytes) -> np.ndarray:
    """Decode a serialized torch storage to a flat array. Its header pickles are pattern-matched, never loaded."""
    header = _STORAGE_HEADER.search(data, 0, 1024)
    if header is None:
        raise ValueError("a tensor storage has no header")
    start = header.end() + 8
    values = np.frombuffer(bytearray(data[start:]), _DTYPE_BY_STORAGE[header[1]])
    if int.from_bytes(data[header.end() : start], "little") != len(values):
        raise ValueError("a tensor storage's data length does not match its size")
    if header[1] == b"BFloat16":  # The upper 16 bits of a float32.
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values


def build_tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: object) -> np.ndarray:
    """Rebuild a tensor as a bounds-checked view of ``storage``. ``offset`` and ``strides`` count elements."""
    offset, shape, strides = int(offset), tuple(map(int, shape)), tuple(map(int, strides))
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"a tensor has more than {MAX_VALUES:,} values")
    last_index = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if storage.dtype.hasobject or min((offset, *shape, *strides)) < 0 or (all(shape) and last_index >= storage.size):
        raise ValueError("a tensor's view is out of its storage's bounds")
    item_size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage.data, offset * item_size, [step * item_size for step in strides])


def map_numpy_names(name: str, constructor: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """Map the numpy 1 and numpy 2 qualified names of the core function ``name`` to ``constructor``."""
    return {f"numpy.core.{name}": constructor, f"numpy._core.{name}": constructor}
