"""The exception for invalid user input."""


class InputError(ValueError):
    """Invalid input. The message names the file, clip or argument, the expected and actual values, and the remedy.

    The command line prints the message without a traceback and exits with status 1.
    """


class FrameCountError(InputError):
    """A readable clip has more frames than a limit or a model allows."""
