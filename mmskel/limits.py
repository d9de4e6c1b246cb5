"""The maximum sizes of valid input. ``docs/reference/limits.md`` lists them."""

from mmskel.errors import InputError

MAX_CLIP_FRAMES = 10_000
MAX_RECORDING_FRAMES = 5_000_000
MAX_JOINTS = 1_000
MAX_PERSONS = 100
MAX_VALUES = 500_000_000
MAX_CLASSES = 10_000
MAX_FOLDS = 1_000
MAX_ZIP_MEMBER_BYTES = 8_000_000
MAX_VIDEO_SIDE = 8_192
MAX_CLIP_LEN = 1_024
MAX_TEST_CLIPS = 32
MAX_GRID_SIZE = 512
MAX_KERNEL_SIZE = 7
MAX_WIDTH = 256
MAX_BONE_POINTS = 16
MAX_DILATION = 4


def validate_fps(name: str, fps: float | None) -> None:
    """Raise ``InputError``, naming the argument ``name``, unless ``fps`` is None or a plausible frame rate."""
    if fps is not None and not 1e-3 < fps < 1e5:
        raise InputError(f"{name} must be a frame rate between 0.001 and 100,000, got {fps!r}.")


def validate_integer_range(name: str, value: int, minimum: int, maximum: int) -> None:
    """Raise ``InputError``, naming the argument ``name``, unless ``value`` is an integer in [minimum, maximum]."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not minimum <= value <= maximum:
        raise InputError(f"{name} must be an integer from {minimum} to {maximum:,}, got {value!r}.")
