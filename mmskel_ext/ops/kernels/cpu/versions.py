"""The Numba versions whose private API the CPU kernels are tested against. This module does not import Numba."""

import warnings
from functools import cache
from importlib.metadata import version

TESTED_NUMBA_VERSIONS = ("0.68",)


@cache
def is_numba_supported() -> bool:
    """Return whether the kernels may run on the installed Numba, and warn once if they may not."""
    is_tested = ".".join(version("numba").split(".")[:2]) in TESTED_NUMBA_VERSIONS
    if not is_tested:
        warnings.warn(
            f"The fast CPU kernels are off, because they have not been tested on Numba {version('numba')}. "
            f'To use them, run `pip install "numba=={TESTED_NUMBA_VERSIONS[-1]}.*"`.',
            stacklevel=2,
        )
    return is_tested
