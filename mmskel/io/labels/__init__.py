"""Readers of interval label tables, and their assignment to recordings."""
