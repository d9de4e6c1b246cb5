"""Restricted unpickling of untrusted files."""
