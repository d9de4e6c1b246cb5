"""Distinguishing depth from confidence. The file decides, or else the layout; the values can only reject a reading."""

import numpy as np

from mmskel.errors import InputError

_DESCRIPTIONS = {"xy": "x, y", "xyc": "x, y, confidence", "xyz": "x, y, z", "xyzc": "x, y, z, confidence"}
_SAMPLE_FRAME_COUNT = 256
_MAX_CONFIDENCE = 1.5  # Some pose estimators exceed 1.
_MIN_PIXEL_RANGE = 20  # No body is this many meters wide.


def resolve_channels(values: np.ndarray, declared: str | None, expected: str | None) -> str:
    """Determine the channels on the last axis of ``values``, and validate them against the layout's.

    Args:
        values: (M, T, V, 2 to 4).
        declared: The channels that the file declares, if it does.
        expected: The channels of the layout, if it has any.

    Returns:
        'xy', 'xyc', 'xyz' or 'xyzc'.
    """
    channels = declared or {2: "xy", 4: "xyzc"}.get(values.shape[-1]) or _resolve_three_channels(values, expected)
    if expected and ("z" in channels) != ("z" in expected):
        raise InputError(
            f"expected {2 + ('z' in expected)}D joints ({_DESCRIPTIONS[expected]}), but found "
            f"{2 + ('z' in channels)}D joints ({_DESCRIPTIONS[channels]}). "
            f"Use a model that matches the data, or prepare with --channels {channels}."
        )
    return channels


def has_confidence_channel(values: np.ndarray) -> bool:
    """Return whether the third channel of ``values`` (M, T, V, 3) is within 0 to 1 while x and y span pixels."""
    values = _subsample_frames(values)
    third = values[..., 2]
    if not third.size or not 0 < np.fmax.reduce(third, None) <= 1 or np.fmin.reduce(third, None) < 0:
        return False
    if float(np.fmax.reduce(values, None)) - float(np.fmin.reduce(values, None)) <= _MIN_PIXEL_RANGE:
        return False
    xy = values[..., :2][np.isfinite(values).all(-1) & (third > 0)].astype(np.float64)
    return bool(xy.size and np.ptp(xy, axis=0).max() > _MIN_PIXEL_RANGE)


def validate_stated_confidence(values: np.ndarray, stated_channels: str) -> None:
    """Reject ``stated_channels`` if they exchange the confidence with a coordinate.

    The range alone proves nothing, since some estimators' scores are far above 1.

    Args:
        values: (M, T, V, 3), sorted into x, y, confidence according to ``stated_channels``.
        stated_channels: The value of ``--channels``.
    """
    if (outlier := _find_out_of_range_confidence(values)) is None:
        return
    for index, name in enumerate("xy"):
        if has_confidence_channel(_subsample_frames(values)[..., [1 - index, 1 - index, index]]):
            position = stated_channels.index(name)
            candidates = (f"{order[:position]}c{order[position:]}" for order in ("xy", "yx"))
            raise InputError(
                f"with --channels {stated_channels}, the confidence has values such as {outlier:.4g}, and {name} "
                "stays within 0 to 1 while the other coordinate spans pixels. State the file's order: "
                f"{' or '.join(f'--channels {candidate}' for candidate in candidates)}."
            )


def _find_out_of_range_confidence(values: np.ndarray) -> float | None:
    """Return a third-channel value of ``values`` (M, T, V, 3) that is no confidence, if over 5% of them are not."""
    third = _subsample_frames(values)[..., 2]
    out_of_range = third[((third < 0) & (third != -1)) | (third > _MAX_CONFIDENCE)]
    return float(out_of_range[0]) if out_of_range.size > 0.05 * np.count_nonzero(third) else None


def _resolve_three_channels(values: np.ndarray, expected: str | None) -> str:
    if expected is None:
        raise InputError(
            "a joint has three values, and neither the file nor the layout specifies whether the third is z or a "
            'confidence. Pass --channels xyz or --channels xyc, or set "channels" in the layout file.'
        )
    if expected == "xy":
        raise InputError("expected 2D joints (x, y), but a joint has three values. Remove the third.")
    if expected == "xyc":
        if (outlier := _find_out_of_range_confidence(values)) is not None:
            raise InputError(
                f"expected 2D joints (x, y, confidence), but the third value, such as {outlier:.4g}, is not a "
                "confidence from 0 to 1. If the confidence is another value, state the file's order, such as "
                "--channels cxy or --channels xcy. If the third is one on another scale, pass --channels xyc. "
                "If it is z, use a 3D model, or prepare with --channels xyz."
            )
        return "xyc"
    if has_confidence_channel(values):
        raise InputError(
            "expected 3D joints (x, y, z), but the third value stays within 0 to 1 while x and y span pixels, "
            "as a confidence does. Use a 2D model, prepare with --channels xyc, or give z in the unit of x and y."
        )
    return "xyz"


def _subsample_frames(values: np.ndarray) -> np.ndarray:
    return values[:, :: values.shape[1] // _SAMPLE_FRAME_COUNT + 1]
