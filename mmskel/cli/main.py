"""The ``mmskel`` entry point: it dispatches to a command, and reports input errors and interrupts."""

import _thread
import argparse
import atexit
import gc
import importlib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmskel.cli.arguments import build_parser
from mmskel.errors import InputError
from mmskel.utils.logging import log_to_stderr
from mmskel.utils.optional_dependencies import explain_missing_package
from mmskel.utils.system import limit_openmp_spin_wait


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``argv`` and return the exit status: 1 for invalid input, 130 for an interrupt, 141 for a closed pipe."""
    logging.raiseExceptions = False  # MMEngine's handler would print a traceback for each record after the pipe closes
    try:
        try:
            return _run_command_line(argv)
        finally:
            print(end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the interpreter flushes again at exit
        return 141


def _run_command_line(argv: Sequence[str] | None) -> int:
    parser = build_parser()
    args, extra_args = parser.parse_known_args(argv)
    for name in ("members", "files", "work_dirs"):  # argparse drops positional items that follow an option
        if hasattr(args, name) and not any(argument.startswith("-") for argument in extra_args):
            getattr(args, name).extend(map(Path, extra_args))
            extra_args = []
    if extra_args:
        parser.error(f"unrecognized arguments: {' '.join(extra_args)}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, redirected output has a legacy encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    limit_openmp_spin_wait()
    atexit.register(_skip_final_garbage_collection)
    received_signals = []

    def handle_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    def repeat_ignored_interrupt(unraisable: Any) -> None:
        """Python ignores an exception in a finalizer or a native callback, so the command would keep running."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, _thread.interrupt_main).start()
        else:
            previous_hook(unraisable)

    previous_hook, sys.unraisablehook = sys.unraisablehook, repeat_ignored_interrupt
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        return _dispatch_command(args)
    except BaseException:
        if not received_signals:  # native code can turn an interrupt into any exception type
            raise
        hint = " Add --resume to the same command to continue." if args.command == "train" else ""
        print(f"\nmmskel {args.command}: stopped.{hint}", file=sys.stderr)
        return 130
    finally:
        sys.unraisablehook = previous_hook
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def _skip_final_garbage_collection() -> None:
    """Skip the collection at interpreter exit, which takes a second once PyTorch is imported."""
    if "triton" not in sys.modules:  # its bindings would report the remaining objects as leaks
        gc.freeze()


def _dispatch_command(args: argparse.Namespace) -> int:
    try:
        with explain_missing_package("This command"), log_to_stderr():
            return importlib.import_module(f".{args.command}", __package__).run_command(args)
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        print(f"mmskel {args.command}: {error}", file=sys.stderr)
        return 1
