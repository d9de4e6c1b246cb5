"""The logger ``mmskel``, which reports a model's device and engine. The command line prints its records."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

logger = logging.getLogger("mmskel")


class _DeduplicatingHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.printed_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.printed_messages:
            self.printed_messages.add(message)
            print(message, file=sys.stderr, flush=True)


@contextmanager
def add_log_handlers(handlers: Sequence[logging.Handler]) -> Iterator[None]:
    """Also send the messages of ``logger``, from the level INFO, to ``handlers`` for the duration of the block."""
    level = logger.level
    logger.setLevel(level or logging.INFO)
    for handler in handlers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.setLevel(level)
        for handler in handlers:
            logger.removeHandler(handler)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print each distinct message of ``logger`` once to standard error, for the duration of the block."""
    propagate, logger.propagate = logger.propagate, False
    try:
        with add_log_handlers([_DeduplicatingHandler()]):
            yield
    finally:
        logger.propagate = propagate
