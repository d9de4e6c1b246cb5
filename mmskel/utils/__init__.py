"""Filesystem, text, logging and validation helpers with no knowledge of skeletons."""
