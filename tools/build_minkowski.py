"""Build MinkowskiEngine 0.5.4 for the CPU from its PyPI source release, and install it into the running environment.

    python tools/build_minkowski.py

The first build takes several minutes. The wheel is kept in the user's cache directory, one for each Python, torch and
platform, so that later runs only install it.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.metadata import version
from pathlib import Path

RELEASE = "MinkowskiEngine==0.5.4"
PIP = [sys.executable, "-m", "pip"]


def get_cache_directory() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    key = f"{sys.implementation.cache_tag}-torch{version('torch')}-{sysconfig.get_platform()}"
    return root / "mmskel_ext" / "minkowski" / key


def check_toolchain(scratch: Path) -> None:
    compiler = os.environ.get("CXX", "c++")
    if not shutil.which(compiler):
        sys.exit(f"No C++ compiler ({compiler}) was found. On Debian or Ubuntu: apt-get install g++")
    probe = scratch / "probe.cpp"
    probe.write_text("#include <cblas.h>\nint main() { return cblas_sdot(0, 0, 1, 0, 1); }\n")
    if subprocess.run([compiler, probe, "-lopenblas", "-o", scratch / "probe"], capture_output=True).returncode:
        sys.exit("OpenBLAS or its headers are missing. On Debian or Ubuntu: apt-get install libopenblas-dev")


def fetch_source(scratch: Path) -> Path:
    """Return the unpacked release.

    pip unpacks it and then runs its ``setup.py``, which fails unpatched. ``--no-clean`` keeps what was unpacked.
    """
    command = [*PIP, "download", "--no-deps", "--no-clean", "--no-binary=MinkowskiEngine", "-d", str(scratch), RELEASE]
    result = subprocess.run(command, env={**os.environ, "TMPDIR": str(scratch)}, capture_output=True, text=True)
    for script in scratch.glob("pip-download-*/minkowskiengine*/setup.py"):
        return script.parent
    sys.exit(f"pip could not fetch {RELEASE}:\n{result.stderr}")


def patch_source(source: Path) -> None:
    """Import ``Sequence`` from where Python now has it, and keep ``setup.py`` from uninstalling anything."""
    for file in (source / "MinkowskiEngine").rglob("*.py"):
        text = file.read_text(encoding="utf-8")
        text = re.sub(
            r"from collections import Sequence, (.*)",
            r"from collections import \1\nfrom collections import Sequence",
            text,
        )
        file.write_text(
            text.replace("collections import Sequence", "collections.abc import Sequence"), encoding="utf-8"
        )
    script = source / "setup.py"
    script.write_text(re.sub(r'run_command\("pip".*', "", script.read_text(encoding="utf-8")), encoding="utf-8")


def build_wheel(cache: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        check_toolchain(scratch)
        subprocess.run([*PIP, "install", "--quiet", "ninja", "setuptools>=77"], check=True)
        source = fetch_source(scratch)
        patch_source(source)
        path = sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", "")
        environment = {"MAX_JOBS": str(min(os.cpu_count() or 1, 8)), **os.environ, "PATH": path}
        print(f"Compiling {RELEASE}. This takes several minutes.", flush=True)
        command = [sys.executable, "setup.py", "bdist_wheel", "--cpu_only", "--blas=openblas"]
        result = subprocess.run(command, cwd=source, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if result.returncode:
            sys.exit(f"{result.stdout.decode(errors='replace')[-6000:]}\nThe build of {RELEASE} failed; see above.")
        wheel = next((source / "dist").glob("*.whl"))
        cache.mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(wheel, cache / f"{os.getpid()}.partial")).replace(cache / wheel.name)


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    cache = get_cache_directory()
    if not any(cache.glob("*.whl")):
        build_wheel(cache)
    wheel = next(cache.glob("*.whl"))
    subprocess.run([*PIP, "install", "--quiet", "--no-deps", "--force-reinstall", str(wheel)], check=True)
    result = subprocess.run([sys.executable, "-c", "import MinkowskiEngine"], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{result.stderr}\n{wheel} does not import. Delete it and run this command again.")
    print(f"Installed {RELEASE} from {wheel}")


if __name__ == "__main__":
    main()
