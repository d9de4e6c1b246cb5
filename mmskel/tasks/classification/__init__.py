"""Clip classification: one label for a clip, or for each position of a sliding window."""
