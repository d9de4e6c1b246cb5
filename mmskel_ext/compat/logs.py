"""Workarounds for MMEngine's log files and scalar histories."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine import MessageHub, MMLogger
from mmengine.runner import LogProcessor

MAX_HISTORY_LENGTH = 1000


def set_log_encoding(logger: logging.Logger) -> None:
    """Write the files of ``logger`` in UTF-8. The default is the locale's, which on Windows lacks many characters."""
    for handler in logger.handlers:
        if isinstance(handler, logging.FileHandler) and handler.stream:
            handler.stream.reconfigure(encoding="utf-8", errors="backslashreplace")


@contextmanager
def close_log_on_exit(logger: logging.Logger) -> Iterator[None]:
    """Close the files of ``logger`` on exit. MMEngine leaves them open, so Windows could not delete their directory."""
    try:
        yield
    finally:
        for handler in [handler for handler in logger.handlers if isinstance(handler, logging.FileHandler)]:
            logger.removeHandler(handler)
            handler.close()


def trim_history(hub: MessageHub, log_processor: LogProcessor) -> None:
    """Limit the scalar histories in ``hub``. Each append copies the history, so a long run would slow down.

    Args:
        hub: The runner's message hub.
        log_processor: The runner's log processor, whose window must fit in the history.
    """
    if log_processor.custom_cfg:  # its statistics may span the whole run
        return
    for history in hub.log_scalars.values():
        history.max_length = max(MAX_HISTORY_LENGTH, log_processor.window_size)


@contextmanager
def suppress_mmengine_info() -> Iterator[None]:
    """Hide MMEngine's messages below warnings. Without a runner's log file, ``init_weights`` prints every weight."""
    mmengine_logger = MMLogger.get_current_instance()
    previous_level = mmengine_logger.level
    mmengine_logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        mmengine_logger.setLevel(previous_level)
