"""A list of matrix operations on one block of memory, recorded in Python and executed by one kernel.

A matrix is an array of addresses, one for the start of each row, so slices, groups and shifted views cost nothing.
All that depends on shapes and options is resolved while recording, so nothing is compiled twice.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from mmskel_ext.ops.kernels.cpu.vectors import LINE
from mmskel_ext.ops.kernels.dense import interpreter
from mmskel_ext.ops.kernels.dense.tiles import Formula

_DOT_COLUMNS = 1024  # blocks of about this many columns keep a tile's rows in the first-level cache
_SINGLE_EMPTY_ROW = np.empty((1, 0), np.float32)


def round_to_cache_lines(count: int) -> int:
    """Round ``count`` floats up to a multiple of the cache line. Every row has such a length."""
    return -(-count // LINE) * LINE


def allocate_aligned(*shape: int) -> NDArray:
    """Return an uninitialized float32 array of ``shape``, aligned to a cache line, unlike numpy's own."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()


class Program:
    """Records operations, then runs them. Memory that no operation writes stays zero, or at its constant.

    Args:
        max_row_length: The length of the constant row ``zeros``.
    """

    def __init__(self, max_row_length: int) -> None:
        self._size = self._table_size = 0
        self._code: list[tuple[int, ...]] = []
        self._tables: list[NDArray] = []
        self._constants: list[tuple[slice, float]] = []
        self._memory_pool: list[NDArray] = []
        self.zeros = self.allocate(max_row_length)

    def allocate(self, size: int) -> int:
        """Return the address of ``size`` new floats. An odd number of cache lines avoids cache set conflicts."""
        start = self._size
        self._size += round_to_cache_lines(size) | LINE
        return start

    def add_constant(self, value: float, count: int) -> NDArray:
        """Return a one-row matrix that holds ``value`` ``count`` times, followed by zeros."""
        start = self.allocate(count)
        self._constants.append((slice(start, start + count), value))
        return np.array([start])

    def multiply(
        self, target: NDArray, weights: NDArray, source: NDArray, columns: int, add: bool = False, relu: bool = False
    ) -> None:
        """``target = weights @ source``. ``weights`` has an address for each element; its rows differ by a shift."""
        option = add * interpreter.ADD | relu * interpreter.RELU
        self._record_instruction(
            interpreter.MULTIPLY, option, columns, target, weights[:, 0], weights[0] - weights[0, 0], source
        )

    def add_dots(self, weights: NDArray, left: NDArray, right: NDArray, columns: int) -> None:
        """``weights += left @ right.T``."""
        steps, part = (
            weights[0] - weights[0, 0],
            round_to_cache_lines(-(-columns // max(1, round(columns / _DOT_COLUMNS)))),
        )
        for start in range(0, columns, part):
            length = min(part, columns - start)
            self._record_instruction(interpreter.DOT, 0, length, left + start, weights[:, 0], steps, right + start)

    def map(self, formula: Formula, target: NDArray, columns: int, *operands: NDArray) -> None:
        """``target = formula(*operands)``, element by element. Omitted operands are zero."""
        self._record_instruction(interpreter.MAP, formula, columns, target, *operands)

    def clear(self, target: NDArray, columns: int) -> None:
        self.map(Formula.SUM, target, columns)

    def transpose(self, target: NDArray, source: NDArray) -> None:
        self._record_instruction(interpreter.TRANSPOSE, 0, len(source), target, source)

    def move(self, target: NDArray, source: NDArray) -> None:
        """Copy single floats."""
        self._record_instruction(interpreter.MOVE, 0, 1, target.ravel(), source.ravel())

    def sigmoid(self, target: NDArray) -> None:
        """Replace single floats by their sigmoid."""
        self._record_instruction(interpreter.SIGMOID, 0, 1, target, target)

    def _record_instruction(
        self, operation: int, option: int, columns: int, target: NDArray, *operands: NDArray
    ) -> None:
        tables = [target, *operands] + [np.full(len(target), self.zeros)] * (3 - len(operands))
        starts = []
        for table in tables:
            starts.append(self._table_size)
            self._table_size += len(table)
        self._tables += tables
        self._code.append((operation, option, len(target), len(tables[-1]), columns, *starts))

    @cached_property
    def _assembled(self) -> tuple[NDArray, NDArray]:
        return np.array(self._code, interpreter.INSTRUCTION), np.concatenate(self._tables, dtype=np.intp)

    @contextmanager
    def borrow_memory(self) -> Iterator[NDArray]:
        """Yield a memory block for one thread. The most recently used one is the most likely to be cached."""
        try:
            memory = self._memory_pool.pop()
        except IndexError:
            memory = allocate_aligned(self._size)
            memory.fill(0)
            for span, value in self._constants:
                memory[span] = value
        yield memory
        self._memory_pool.append(memory)

    def run(
        self,
        memory: NDArray,
        inputs: NDArray = _SINGLE_EMPTY_ROW,
        grads: NDArray = _SINGLE_EMPTY_ROW,
        out: NDArray = _SINGLE_EMPTY_ROW,
        ports: tuple[int, int, int] = (0, 0, 0),
    ) -> None:
        """See ``interpreter.execute_program``. By default the program runs once, on what is in ``memory``."""
        interpreter.execute_program(*self._assembled, memory, inputs, grads, out, ports)
