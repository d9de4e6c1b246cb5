"""Config loading, and resolution of ``auto`` values from the data.

This is the only package that derives one config from another. Its functions return a new config and leave their
arguments unchanged.
"""
