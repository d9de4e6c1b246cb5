"""The start-up hook: MMAction2's unedited scripts in a new process, which imports MMAction2 before the plugin."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile

import pytest
from helpers import ROOT, format_cfg_options, write_edited_pickle

from mmskel_ext.compat import MMACTION_DIRECTORY

pytestmark = pytest.mark.slow

TOOL_DIRECTORY = MMACTION_DIRECTORY / ".mim/tools"


@pytest.fixture(scope="module")
def distribution_directory(tmp_path_factory):
    """An editable wheel, a source distribution, and the regular wheel that is built from the latter."""
    directory = tmp_path_factory.mktemp("distributions")
    for name in ("configs", "mmskel", "mmskel_ext", "tools"):
        shutil.copytree(ROOT / name, directory / "clone" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, directory / "clone")

    def build(source, kind):
        program = f"from setuptools import build_meta; build_meta.build_{kind}({str(directory / kind)!r})"
        subprocess.run([sys.executable, "-c", program], cwd=source, check=True, capture_output=True)

    build(directory / "clone", "editable")
    build(directory / "clone", "sdist")
    with tarfile.open(*directory.glob("sdist/*.tar.gz")) as archive:
        archive.extractall(directory / "unpacked", filter="data")
    build(*directory.glob("unpacked/*"), "wheel")
    return directory


@pytest.fixture
def run_python(distribution_directory, tmp_path):
    """Run Python in a new environment with the wheel of ``kind``, which takes its dependencies from this one."""

    def run(kind, *arguments):
        venv.create(tmp_path / "venv", symlinks=True)
        (packages,) = tmp_path.glob("venv/lib/*/site-packages")
        with zipfile.ZipFile(*distribution_directory.glob(f"{kind}/*.whl")) as wheel:
            wheel.extractall(packages)
        (packages / "dependencies.pth").write_text(dependency_directory := sysconfig.get_path("purelib"))
        shutil.copy(f"{dependency_directory}/distutils-precedence.pth", packages)  # MMEngine imports distutils
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [tmp_path / "venv/bin/python", *map(str, arguments)]
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run


def test_hook_imports_neither_the_plugin_nor_anything_before_mmaction(run_python):
    program = (
        "import sys; assert not {'mmengine', 'torch', 'mmskel'} & sys.modules.keys()\n"
        "import mmaction; assert 'mmaction.models.localizers.drn' in sys.modules and 'mmskel_ext' not in sys.modules"
    )
    run_python("wheel", "-c", program)


def test_confusion_matrix_script_runs(run_python, tacnn_dir, tmp_path):
    script, run = TOOL_DIRECTORY / "analysis_tools/confusion_matrix.py", tacnn_dir / "joint"
    run_python("wheel", script, run / "config.py", run / "final.pth", "--out", "matrix.pkl")
    assert pickle.loads((tmp_path / "matrix.pkl").read_bytes()).sum(1).tolist() == [2] * 8


def test_readme_mixing_config_trains_under_mmaction2s_script(run_python, ann_file, tmp_path):
    def rename_splits(data):
        data["split"] = {"xsub_train": data["split"]["train"][::6], "xsub_val": data["split"]["val"][:1]}

    (tmp_path / "data/skeleton").mkdir(parents=True)
    write_edited_pickle(ann_file, tmp_path / "data/skeleton/ntu120_3d.pkl", rename_splits)
    source = re.search(r"(?s)# stgcn_mix\.py\n(.*?)```", (ROOT / "README.md").read_text())[1]
    (tmp_path / "stgcn_mix.py").write_text(source)
    options = {
        "train_cfg.max_epochs": 1,
        "train_dataloader.dataset.times": 1,
        "train_dataloader.num_workers": 1,
        "model.backbone.num_stages": 1,
        "model.cls_head.in_channels": 64,
    }
    output = run_python(
        "editable", TOOL_DIRECTORY / "train.py", "stgcn_mix.py", "--no-validate", *format_cfg_options(options)
    )
    assert "SkeletonMix" in output and re.search(r"loss_cls: \d", output)
    assert (tmp_path / "work_dirs/stgcn_mix/epoch_1.pth").is_file()


def test_plugin_imports_beside_a_release_of_transformers_that_mmaction2_cannot_use(tmp_path):
    (tmp_path / "transformers-5.0.0.dist-info").mkdir()
    (tmp_path / "transformers-5.0.0.dist-info/METADATA").write_text("Name: transformers\nVersion: 5.0.0\n")
    (tmp_path / "transformers.py").touch()
    subprocess.run([sys.executable, "-c", "import mmskel_ext"], cwd=tmp_path, check=True)
