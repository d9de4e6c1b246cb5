"""Inference of an array's axis order and joint layout."""
