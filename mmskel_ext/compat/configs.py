"""Workarounds for MMEngine's config files: writing and inspecting config source."""

import pprint
import re
from collections.abc import Mapping
from typing import Any

_STREAMS_BY_FEATURE = {"j": "joint", "b": "bone", "jm": "joint_motion", "bm": "bone_motion"}  # of GenSkeFeat


def format_config(values: Mapping[str, Any]) -> str:
    """Return the Python source of a config. Recipe hashes are computed from it, so the format must not change.

    ``{{`` is escaped, since MMEngine would expand ``{{...}}`` in a user's class names when it reads the file.

    Args:
        values: The result of ``Config.to_dict``.
    """
    lines = (
        f"{key} = {pprint.pformat(value, width=110, compact=True, sort_dicts=False)}\n" for key, value in values.items()
    )
    return "".join(lines).replace("{{", "{\\x7b")


def parse_input_options(config_source: str) -> set[str]:
    """Return the options in ``config_source`` that select the network input. A stock checkpoint has no other record."""
    pairs = re.findall(r"\b(feats|grid|features|dilation|points)'?\s*[=:]\s*([\[(][^\])]*|[\w']+)", config_source)
    return {f"{key}={','.join(re.findall(r'[0-9A-Za-z_]+', value))}" for key, value in pairs}


def parse_stream(config_source: str) -> str:
    """Return the stream that ``GenSkeFeat`` selects in ``config_source``, such as 'bone' or 'joint+bone'.

    It is 'joint' if the source has no such transform, or several that differ.
    """
    options = [option for option in parse_input_options(config_source) if option.startswith("feats=")]
    features = options[0].removeprefix("feats=").split(",") if len(options) == 1 else []
    return "+".join(_STREAMS_BY_FEATURE[name] for name in features if name in _STREAMS_BY_FEATURE) or "joint"
