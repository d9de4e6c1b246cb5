"""The Newton-Schulz iteration of ``ops/orthogonal.py``, in less than half of its multiply-adds.

Each step multiplies X by a polynomial of its Gram matrix. All those polynomials are small, symmetric and commute, so
the steps are taken on them alone, half of each product is mirrored, and the wide X is multiplied once at the end.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mmskel_ext.ops.kernels.cpu.threads import run_tasks
from mmskel_ext.ops.kernels.cpu.vectors import LINE
from mmskel_ext.ops.kernels.dense.program import Program, round_to_cache_lines
from mmskel_ext.ops.kernels.dense.tiles import Formula

_BLOCK = 64  # the triangle of a symmetric product is computed in blocks of this side


class _Iteration:
    """The program for matrices of one shape, with no more rows than columns. They are padded with zeros."""

    def __init__(self, shape: tuple[int, int], polynomial: tuple[float, float, float], steps: int) -> None:
        side, width = map(round_to_cache_lines, shape)
        program = self.program = Program(width)
        linear, cubic, quintic = polynomial
        x, transposed = self._allocate_matrix(side, width), self._allocate_matrix(width, side)
        gram, factor, product, scratch = (self._allocate_matrix(side, side) for _ in range(4))
        program.transpose(transposed, x)
        self._multiply_symmetric(gram, x, transposed)
        for step in range(steps):
            program.map(Formula.AFFINE, scratch, side, gram, program.add_constant(quintic, 1).repeat(side))
            self._add_to_diagonal(scratch, cubic)
            self._multiply_symmetric(factor, gram, scratch)
            self._add_to_diagonal(factor, linear)
            if step < steps - 1:
                self._multiply_symmetric(scratch, gram, factor)
                self._multiply_symmetric(gram, scratch, factor)
            if step == 0:
                product, factor = factor, product
            else:
                self._multiply_symmetric(scratch, product, factor)
                product, scratch = scratch, product
        out = self._allocate_matrix(side, width)
        program.multiply(out, np.add.outer(product, np.arange(side)), x, width)
        self.shape, self.starts, self.pitch = shape, (x[0], out[0]), x[1] - x[0]

    def _allocate_matrix(self, rows: int, columns: int) -> NDArray:
        pitch = (columns + LINE) | LINE  # an odd number of lines, with one spare
        return self.program.allocate(rows * pitch) + pitch * np.arange(rows)

    def _add_to_diagonal(self, matrix: NDArray, value: float) -> None:
        diagonal = matrix + np.arange(len(matrix))
        self.program.map(Formula.SUM, diagonal, LINE, diagonal, self.program.add_constant(value, 1).repeat(len(matrix)))

    def _multiply_symmetric(self, target: NDArray, left: NDArray, right: NDArray) -> None:
        for top in range(0, len(target), _BLOCK):
            rows, end = slice(top, top + _BLOCK), top + _BLOCK
            weights = np.add.outer(left[rows], np.arange(len(right)))
            self.program.multiply(target[rows] + top, weights, right + top, len(target) - top)
            if end < len(target):
                self.program.transpose(target[end:] + top, target[rows] + end)

    def apply(self, matrix: NDArray, scale: float) -> None:
        rows, columns = self.shape
        with self.program.borrow_memory() as memory:
            x, out = (memory[start : start + rows * self.pitch].reshape(rows, -1)[:, :columns] for start in self.starts)
            np.multiply(matrix, np.float32(scale), out=x)
            self.program.run(memory)
            matrix[:] = out


_get_iteration = lru_cache(maxsize=64)(_Iteration)


def run_newton_schulz(
    matrices: Sequence[NDArray], scales: Sequence[float], polynomial: tuple[float, ...], steps: int
) -> None:
    """Replace each float32 matrix by the result of ``steps`` steps from its scale times itself."""
    wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    tasks = [(_get_iteration(x.shape, polynomial, steps), x, scale) for x, scale in zip(wide, scales, strict=True)]
    run_tasks(_Iteration.apply, sorted(tasks, key=lambda task: -task[1].size))
