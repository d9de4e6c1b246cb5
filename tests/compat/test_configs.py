"""A ``_base_`` can be given as ``package::name``."""

import subprocess
import sys

import pytest
from helpers import STGCNPP

from mmskel.errors import InputError
from mmskel_ext.compat import MMACTION_DIRECTORY
from mmskel_ext.config.loading import CONFIG_DIRECTORY, load_config

STOCK_CONFIG = MMACTION_DIRECTORY / ".mim/configs/skeleton" / STGCNPP


def remove_scopes(value):
    if isinstance(value, dict):
        return {key: remove_scopes(item) for key, item in value.items() if key != "_scope_"}
    return list(map(remove_scopes, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("mmskel_ext::tacnn/tacnn.py", CONFIG_DIRECTORY / "tacnn/tacnn.py"),
        ("mmskel_ext::sc4d", CONFIG_DIRECTORY / "sc4d/sc4d.py"),
        (f"mmaction::skeleton/{STGCNPP}", STOCK_CONFIG),
        (f"mmaction::{STOCK_CONFIG.stem}", STOCK_CONFIG),
    ],
)
def test_base_by_name_equals_base_by_path(name, path, tmp_path):
    configs = []
    for base in (name, str(path)):
        (tmp_path / "user_config.py").write_text(f"_base_ = [{base!r}]\nmodel = dict(cls_head=dict(num_classes=7))")
        configs.append(remove_scopes(load_config(tmp_path / "user_config.py").to_dict()))
    assert configs[0] == configs[1] and configs[0]["model"]["cls_head"]["num_classes"] == 7


def test_unknown_base_error_names_it(tmp_path):
    (tmp_path / "user_config.py").write_text("_base_ = 'mmskel_ext::tacnn/nothing.py'")
    with pytest.raises(InputError, match=r"tacnn/nothing\.py' must match exactly one config"):
        load_config(tmp_path / "user_config.py")


def test_mmaction_tools_find_a_base_if_the_config_imports_the_plugin(tmp_path):
    (tmp_path / "user_config.py").write_text('_base_ = __import__("mmskel_ext") and ["mmskel_ext::tacnn"]')
    tool = MMACTION_DIRECTORY / ".mim/tools/analysis_tools/print_config.py"
    result = subprocess.run([sys.executable, tool, "user_config.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "TaCNNHead" in result.stdout, result.stderr
