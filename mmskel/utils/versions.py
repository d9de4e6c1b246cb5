"""Installed package versions, read without importing the packages, and the minimum supported versions."""

import re

from mmskel.errors import InputError

# torch 2.10 cannot export our models, and in earlier versions a crafted checkpoint can corrupt memory
# (CVE-2026-24747). On Windows, the default integer of numpy 1 has 32 bits.
MIN_VERSIONS = {"torch": "2.11", "numpy": "2"}


def get_installed_version(package: str) -> str | None:
    """Return the version of the distribution named ``package``, or None if it is not installed."""
    from importlib import metadata  # it is slow to import, and load_model does not need it

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def parse_version(version: str) -> list[int]:
    """Return the first three numbers of ``version``, for comparison: "2.11.0+cu130" gives [2, 11, 0]."""
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def validate_library_versions() -> None:
    """Raise if a library is older than ``MIN_VERSIONS``. pip does not check this after ``--no-deps``."""
    outdated = {
        name: version
        for name, min_version in MIN_VERSIONS.items()
        if (version := get_installed_version(name)) and parse_version(version) < parse_version(min_version)
    }
    if outdated:
        required = " and ".join(f"{name} {MIN_VERSIONS[name]}" for name in outdated)
        actual = " and ".join(f"{name} {version}" for name, version in outdated.items())
        raise InputError(
            f"mmskel_ext needs {required} or later, but this environment has {actual}. Upgrading would break packages "
            "that were built for those versions, such as full mmcv, so install mmskel_ext into a new environment "
            "(docs/tasks/install.md). Your annotation files and checkpoints open there."
        )
