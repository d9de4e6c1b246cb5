"""Shared parts of the Numba kernels: SIMD operations and the thread pool.

Numba keys its disk cache on the CPU and on each kernel's own file. After editing a file that kernels only import,
delete the ``__pycache__`` beside them.
"""
