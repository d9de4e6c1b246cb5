"""CUDA graphs, and the probes that validate each GPU fast path."""
