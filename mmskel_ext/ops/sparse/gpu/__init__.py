"""The Triton engine for CUDA devices. Only ``level.py`` may call the kernels, which do not check bounds."""
