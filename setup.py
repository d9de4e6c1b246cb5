"""Ships the top-level ``configs`` directory inside the package, and the start-up hook beside it."""

from pathlib import Path

from setuptools import find_namespace_packages, find_packages, setup
from setuptools.command.build_py import build_py

STARTUP_FILES = [f"tools/startup/mmskel_ext_startup.{suffix}" for suffix in ("py", "pth")]


class BuildWithStartupHook(build_py):
    """Copies ``STARTUP_FILES`` to the root of a regular or editable wheel, which is installed into site-packages."""

    def run(self) -> None:
        super().run()
        root = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        for path in STARTUP_FILES:
            self.copy_file(path, str(Path(root, Path(path).name)))

    def get_source_files(self) -> list[str]:
        return [*super().get_source_files(), *STARTUP_FILES]


configs = ["mmskel_ext.configs", *(f"mmskel_ext.configs.{name}" for name in find_namespace_packages("configs"))]
setup(
    packages=find_packages(include=["mmskel*"]) + configs,
    package_dir={"mmskel_ext.configs": "configs"},
    package_data={
        "mmskel_ext": ["weights/*"],
        "mmskel.layouts": ["*.json"],
        "mmskel_ext.visualization.page": ["report.*"],
    },
    cmdclass={"build_py": BuildWithStartupHook},
)
