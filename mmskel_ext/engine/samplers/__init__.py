"""Samplers of training clips and windows."""
