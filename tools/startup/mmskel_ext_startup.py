"""Installs the patches of ``mmskel_ext/compat/bootstrap.py`` when a process imports MMAction2 before the plugin.

MMAction2's scripts need them before they read a config's ``custom_imports``. The ``.pth`` file beside this one imports
it at interpreter start-up, so it imports nothing until then. Deleting that file turns the hook off.
"""

import sys


class _ImportListener:
    """An entry of ``sys.meta_path`` that finds no module."""

    has_run = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith("mmaction.") and not self.has_run:
            self.has_run = True
            if "mmskel_ext" not in sys.modules:  # otherwise the plugin installs them itself
                _install_patches()


def _install_patches() -> None:
    """Load the one file by its path: importing its package would fill MMAction2's registries in any program."""
    from importlib.machinery import PathFinder
    from importlib.util import find_spec, module_from_spec

    package = find_spec("mmskel_ext")
    directories = [f"{directory}/compat" for directory in (package and package.submodule_search_locations) or ()]
    if (spec := PathFinder.find_spec("bootstrap", directories)) and spec.loader:
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        module.install_import_patches()


sys.meta_path.insert(0, _ImportListener())
