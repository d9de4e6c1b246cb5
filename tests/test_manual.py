"""Every command and snippet in the README and the tutorials runs, in order, on synthetic data and for one epoch."""

import re
import runpy
import shlex
import sys
import zipfile
from pathlib import Path
from unittest import mock

import pytest
import raw_files
from helpers import ROOT, format_cfg_options
from mmaction.registry import MODELS

from mmskel.cli import main
from mmskel.layouts import get_layout
from mmskel_ext.models import BackboneAdapter

pytestmark = pytest.mark.slow
SHORT = ["--epochs", "1", "--jobs", "1"]
SHORT_STOCK = {"train_dataloader.dataset.times": 1, "train_dataloader.batch_size": 4}


def read_code_blocks(page):
    """The language and text of each fenced block."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text())


def get_file_name(code):
    """A block of Python that starts with a file's name is to be saved, not run."""
    return (match := re.match(r"# (\w+\.py)\n", code)) and match[1]


def run_command(line):
    match shlex.split(line, comments=True):
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case ["export", "PYTHONPATH=."]:
            sys.path.insert(0, str(Path.cwd()))
        case ["mmskel", command, *arguments]:
            assert main([command, *arguments, *(SHORT if command == "train" else [])]) == 0, line
        case ["python", tool, *arguments]:
            arguments += SHORT if tool == "tools/train.py" else []
            arguments += ["--no-validate", *format_cfg_options(SHORT_STOCK)] if "stgcn_mix.py" in arguments else []
            with mock.patch.object(sys, "argv", [tool, *arguments]), pytest.raises(SystemExit, match=r"^0$"):
                runpy.run_path(str(ROOT / tool), run_name="__main__")
        case _:
            pytest.fail(f"This test cannot run {line!r}.")


def run_page(page):
    for language, code in read_code_blocks(page):
        if language == "bash":
            for line in code.splitlines():
                run_command(line)
        elif language == "python" and get_file_name(code):
            Path(get_file_name(code)).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            assert language == "text", f"{page} has a block that is neither run nor output."


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    """The pages' modules and backbone are unregistered afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(BackboneAdapter, "registered", dict(BackboneAdapter.registered))
    yield
    for module in ("frame_mlp", "gated_tacnn"):
        sys.modules.pop(module, None)
    MODELS.module_dict.pop("GatedTaCNN", None)


def test_the_readme(tmp_path):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    for setups, actions in (("s001_to_s017", (1, 2)), ("s018_to_s032", (61,))):
        raw_files.write_ntu_set(tmp_path / setups, actions)
        with zipfile.ZipFile(f"nturgbd_skeletons_{setups}.zip", "w") as archive:
            for path in (tmp_path / setups).iterdir():
                archive.write(path, path.name)
    clips = [f"clips/{label}/{take}.csv" for label in ("wave", "fall") for take in range(5)]
    for seed, path in enumerate([*clips, "new_clip.csv"]):
        raw_files.write_text(
            path, raw_files.format_wide_csv(raw_files.make_pixel_keypoints(seed=seed), get_layout("coco").joints, "xyc")
        )
    run_page("README.md")
    assert len(list(tmp_path.glob("work_dirs/tacnn_ntu120_xset/*/final.pth"))) == 4
    (config,) = tmp_path.glob("work_dirs/stgcn_mix/**/vis_data/config.py")
    assert "SkeletonMix" in config.read_text().partition("train_dataloader")[2].partition("train_pipeline")[0]


@pytest.mark.parametrize("page", sorted(path.name for path in (ROOT / "docs/tutorials").glob("*.md")))
def test_a_tutorial(page):
    text = (ROOT / "docs/tutorials" / page).read_text()
    for _, code in read_code_blocks("docs/tasks/extending.md"):
        if get_file_name(code) and f"`{get_file_name(code)}`" in text:
            Path(get_file_name(code)).write_text(code)
    run_page(f"docs/tutorials/{page}")
    assert list(Path("work_dirs").glob("*/*/final.pth"))
