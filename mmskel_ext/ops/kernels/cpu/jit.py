"""Numba compilation options of the CPU kernels."""

from typing import Any

import numba

from mmskel.utils.jit import compile_with_numba

_njit: Any = numba.njit

compile_kernel = compile_with_numba(nogil=True, error_model="numpy")
# Called only from kernels. It allocates nothing, so it counts no references; its caller keeps its arrays alive.
compile_inline = _njit(
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False
)
intrinsic: Any = numba.extending.intrinsic
