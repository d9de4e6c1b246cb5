"""The tables and figures of ``mmskel compare``."""
