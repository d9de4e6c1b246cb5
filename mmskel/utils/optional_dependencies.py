"""Error messages for packages that an installation may lack: the plugin, onnxruntime, and the extra ``formats``."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmskel.errors import InputError

_FORMATS_HINT = (
    'needs the extra `formats`, which is not installed. In a clone of mmskel_ext, run `pip install ".[formats]"`, '
    'or `pip install "./light[formats]"` for the light install.'
)
INSTALL_HINTS = {
    "c3d": _FORMATS_HINT,
    "h5py": f"{_FORMATS_HINT} Use Python 3.14, since the extra omits h5py on later versions.",
    "pyarrow": _FORMATS_HINT,
    "python_calamine": _FORMATS_HINT,
    "mmskel_ext": (
        "needs PyTorch and MMAction2, but this is the light install, which only runs exported .onnx files. "
        "For the full package, run `pip install .` in a clone of mmskel_ext."
    ),
    "onnxruntime": (
        "needs the package onnxruntime, which is not installed. Run `pip install onnxruntime`; "
        "if it has no build for this Python version, use Python 3.14."
    ),
}


@contextmanager
def explain_missing_package(feature: str) -> Iterator[None]:
    """Convert the failed import of a package in ``INSTALL_HINTS`` into an ``InputError``.

    Args:
        feature: The subject of the error message, such as "This command".
    """
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in INSTALL_HINTS:
            raise
        raise InputError(f"{feature} {INSTALL_HINTS[error.name]}") from None
