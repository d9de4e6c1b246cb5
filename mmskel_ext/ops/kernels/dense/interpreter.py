"""The kernel that executes a ``Program``: a list of matrix operations, repeated for each person."""

import math

import numpy as np
from numpy import ndarray

from mmskel_ext.ops.kernels.cpu.jit import compile_kernel
from mmskel_ext.ops.kernels.cpu.simd import get_pointer
from mmskel_ext.ops.kernels.cpu.vectors import LANES, PANEL
from mmskel_ext.ops.kernels.dense.tiles import (
    HEIGHT,
    SIDE,
    copy_floats,
    dot_rows,
    map_row,
    multiply_rows,
    transpose_rows,
)

MULTIPLY, DOT, MAP, TRANSPOSE, MOVE, SIGMOID = range(6)
ADD, RELU = 1, 2  # the options of MULTIPLY; that of MAP is a ``Formula``
# The last four fields say where the operands' tables start.
INSTRUCTION = np.dtype(
    [(name, np.intp) for name in ("operation", "option", "rows", "depth", "columns", "target", "x", "y", "z")]
)


@compile_kernel
def execute_program(
    code: ndarray, tables: ndarray, memory: ndarray, inputs: ndarray, grads: ndarray, out: ndarray, ports: tuple
) -> None:
    """For each row of ``inputs`` and ``grads``, copy them to their ``ports`` in memory, run, and copy ``out`` back."""
    base = get_pointer(memory, 0)
    for person in range(len(inputs)):
        copy_floats(get_pointer(memory, ports[0]), get_pointer(inputs, person * inputs.shape[1]), inputs.shape[1])
        copy_floats(get_pointer(memory, ports[1]), get_pointer(grads, person * grads.shape[1]), grads.shape[1])
        for index in range(len(code)):
            instruction = code[index]
            operation, option, rows, depth, columns = (
                instruction.operation,
                instruction.option,
                instruction.rows,
                instruction.depth,
                instruction.columns,
            )
            target, x, y, z = instruction.target, instruction.x, instruction.y, instruction.z
            if operation == MULTIPLY:
                add, relu, column = option & ADD != 0, option & RELU != 0, 0
                steps, sources = get_pointer(tables, y), get_pointer(tables, z)
                while column < columns:
                    wide = column + PANEL <= columns
                    for row in range(0, rows, HEIGHT):
                        targets, weights = get_pointer(tables, target + row), get_pointer(tables, x + row)
                        height = min(HEIGHT, rows - row)
                        multiply_rows(base, targets, weights, steps, sources, height, depth, column, wide, add, relu)
                    column += PANEL if wide else LANES
            elif operation == DOT:
                for row in range(0, rows, SIDE):
                    targets, weights, height = (
                        get_pointer(tables, target + row),
                        get_pointer(tables, x + row),
                        min(SIDE, rows - row),
                    )
                    for d in range(0, depth, SIDE):
                        steps, sources = get_pointer(tables, y + d), get_pointer(tables, z + d)
                        dot_rows(base, targets, weights, steps, sources, height, depth - d, columns)
            elif operation == MAP:
                for row in range(rows):
                    first, second = get_pointer(memory, tables[x + row]), get_pointer(memory, tables[y + row])
                    third = get_pointer(memory, tables[z + row])
                    map_row(option, get_pointer(memory, tables[target + row]), first, second, third, columns)
            elif operation == TRANSPOSE:
                for row in range(0, rows, LANES):
                    for column in range(0, columns, LANES):
                        transpose_rows(
                            base, get_pointer(tables, target + row), column, get_pointer(tables, x + column), row
                        )
            elif operation == MOVE:
                for row in range(rows):
                    base[tables[target + row]] = base[tables[x + row]]
            else:
                for row in range(rows):
                    base[tables[target + row]] = 1 / (1 + math.exp(-base[tables[x + row]]))
        copy_floats(get_pointer(out, person * out.shape[1]), get_pointer(memory, ports[2]), out.shape[1])
