"""Shell quoting for the commands that messages suggest."""

import re
import shlex
import sys

from mmskel.utils.text import escape_control_characters


def quote_argument(argument: object) -> str:
    """Return ``argument`` as one printable token for this system's shell. Windows' cmd has no single quotes."""
    token = escape_control_characters(argument)
    if sys.platform == "win32":
        return token if re.fullmatch(r"[\w.:=/\\-]+", token) else f'"{token}"'
    return shlex.quote(token)


def format_command_line(*arguments: object) -> str:
    """Return an ``mmskel`` command line with each of ``arguments`` quoted."""
    return " ".join(["mmskel", *map(quote_argument, arguments)])
