"""Ta-CNN and SC4D for MMAction2. Importing the package fills MMAction2's registries."""

from mmskel import InputError, LiveRecognizer, LiveTracks, Prediction, load_model
from mmskel.utils import versions

versions.validate_library_versions()  # before one of them can fail on import

# MMAction2 cannot be imported before these workarounds are installed.
from mmskel_ext import compat  # noqa: E402, F401

# isort: split
from mmskel_ext import datasets, engine, models  # noqa: E402, F401

__all__ = ["InputError", "LiveRecognizer", "LiveTracks", "Prediction", "load_model"]
