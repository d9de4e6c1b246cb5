"""Checkpoint files, work directories and training-set fingerprints."""
