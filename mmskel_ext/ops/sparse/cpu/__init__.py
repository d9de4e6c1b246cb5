"""The Numba engine for CPUs. Only ``level.py`` may call the kernels, which do not check bounds."""
