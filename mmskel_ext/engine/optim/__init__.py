"""Optimizers, learning rate schedulers and mixed precision."""
