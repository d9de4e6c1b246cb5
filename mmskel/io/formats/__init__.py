"""One module per keypoint format. All are imported here, and each registers its readers in ``io.registry``."""

from importlib import import_module
from pkgutil import walk_packages

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
