"""Conversion of raw files to annotation files, and summaries of annotation files."""
