"""The patches without which MMAction2 cannot be imported, or cannot find a config's base.

``tools/startup`` loads this file by its path for MMAction2's own scripts, so it must not import ``mmskel_ext``.
"""

import importlib.util
import pkgutil
import sys
import types
import warnings
from pathlib import Path
from typing import Any

import mmaction
from mmaction.utils import dependency
from mmengine import Config

MMACTION_DIRECTORY = Path(mmaction.__file__).parent
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the configs inside the package, and a checkout beside it.
CONFIG_DIRECTORY = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "configs").is_dir() else _PACKAGE_DIRECTORY.parent
) / "configs"


def install_import_patches() -> None:
    """Install the patches. This must precede any import of ``mmaction.models``, and may be repeated."""
    vars(pkgutil).setdefault("find_loader", _find_loader)
    _supply_missing_localizer()
    # The multimodal models, which load wherever transformers is installed, import names that its 4.56 removed.
    dependency.WITH_MULTIMODAL &= not dependency.satisfy_requirement("transformers>=4.56.0")
    _register_base_directory("mmaction", MMACTION_DIRECTORY / ".mim/configs", scope="mmaction")
    _register_base_directory("mmskel_ext", CONFIG_DIRECTORY)
    # mmcv-lite warns about a compiled operator that no skeleton model uses.
    warnings.filterwarnings("ignore", message="Fail to import ``MultiScaleDeformableAttention``")


def _find_loader(module_name: str) -> Any:
    """Replace ``pkgutil.find_loader``, which MMEngine and mmcv call and Python 3.14 removed."""
    return getattr(importlib.util.find_spec(module_name), "loader", None)


def _supply_missing_localizer() -> None:
    """Add a stub for ``models.localizers.drn``, which the release imports but does not contain."""
    if (MMACTION_DIRECTORY / "models/localizers/drn").is_dir():
        return

    class DRN:
        def __init__(self, *args: object, **kwargs: object) -> None:
            raise ImportError("DRN is missing from the MMAction2 1.2.0 release; install MMAction2 from source.")

    for name in ("mmaction.models.localizers.drn", "mmaction.models.localizers.drn.drn"):
        module = types.ModuleType(name)
        module.__dict__.update(DRN=DRN, __path__=[])
        sys.modules.setdefault(name, module)


def _register_base_directory(package: str, directory: Path, scope: str | None = None) -> None:
    """Let ``_base_`` name a config as ``package::subdirectory/name.py`` or as ``package::name``.

    MMEngine's lookup needs ``pkg_resources``, which setuptools removed, and supports only OpenMMLab's packages.

    Args:
        package: The prefix before ``::``.
        directory: The directory that contains the package's configs.
        scope: The registry scope of the types in those configs.
    """
    find_other_base = Config._get_cfg_path

    def find_base(base: str, child: str) -> tuple[str, str | None]:
        if not base.startswith(f"{package}::"):
            return find_other_base(base, child)
        name = base.removeprefix(f"{package}::").removesuffix(".py") + ".py"
        paths = [directory / name] if "/" in name else list(directory.glob(f"[!_]*/**/{name}"))
        if len(paths) != 1 or not paths[0].is_file():
            raise FileNotFoundError(f"'{base}' must match exactly one config. Use its path relative to {directory}.")
        return str(paths[0]), scope

    Config._get_cfg_path = staticmethod(find_base)
