"""Loading a config from a file or by the name of a shipped one."""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine import Config

from mmskel.errors import InputError
from mmskel.utils.validation import get_type_name
from mmskel_ext.compat.bootstrap import CONFIG_DIRECTORY
from mmskel_ext.config.overrides import merge_options, remove_keys

_ABLATION_PATTERN = re.compile(r"(?P<config>.+):(?P<ablation>[\w-]+)")


def get_shipped_configs() -> dict[str, Path]:
    """Return the paths of the shipped configs, by name."""
    return {path.stem: path for path in sorted(CONFIG_DIRECTORY.glob("[!_]*/*.py"))}


def load_config(config: str | Path | Config) -> Config:
    """Load a config. Its ``work_dir`` defaults to ``work_dirs/<config name>``.

    Args:
        config: A path, the name of a shipped config, or a config, which is copied. After a path or a name, ``:NAME``
            applies that entry of the config's ``ablations``, and appends ``_NAME`` to its ``work_dir``.
    """
    if isinstance(config, Config):
        return remove_keys(Config(config.to_dict()), "ablations")
    match = None if Path(config).is_file() else _ABLATION_PATTERN.fullmatch(str(config))
    cfg = _read_config(match["config"] if match else config)
    ablations = cfg.pop("ablations", None) or {}
    return _apply_ablation(cfg, ablations, match["ablation"]) if match else cfg


def _apply_ablation(cfg: Config, ablations: dict[str, Any], name: str) -> Config:
    if name not in ablations:
        hint = f"Choose from {', '.join(ablations)}." if ablations else "Define it under the key ablations."
        raise InputError(f"The config {cfg.filename} has no ablation '{name}'. {hint}")
    cfg = merge_options(cfg, {"work_dir": f"{cfg.work_dir}_{name}", **ablations[name]})
    for variant, options in (cfg.get("variants") or {}).items():
        variant_cfg = merge_options(cfg, options)
        if merge_options(variant_cfg, ablations[name]).to_dict() != variant_cfg.to_dict():
            raise InputError(f"The variant '{variant}' overrides the ablation '{name}'. Use a config without variants.")
    return cfg


def _read_config(config: str | Path) -> Config:
    shipped_paths = get_shipped_configs()
    path = Path(config) if Path(config).is_file() else shipped_paths.get(str(config).removesuffix(".py"))
    if path is None:
        names = difflib.get_close_matches(Path(config).stem, shipped_paths, 4) or list(shipped_paths)
        raise InputError(f"There is no config '{config}'. Pass a file, or a shipped name: {', '.join(names)}.")
    try:
        cfg = Config.fromfile(str(path))
    except Exception as error:  # a config is a program, so it can raise any exception
        raise InputError(f"Cannot read the config {path}: {type(error).__name__}: {error}") from None
    if "model" not in cfg or "test_dataloader" not in cfg:
        raise InputError(
            f"The config {path} is incomplete: it needs model and test_dataloader. Inherit from a shipped config."
        )
    if "run" in cfg:  # a stored config.py follows its run directory when that moves; a renamed copy starts a new one
        cfg.work_dir = str(path.absolute().parent) if path.name == "config.py" else f"work_dirs/{path.stem}"
    cfg.setdefault("work_dir", f"work_dirs/{path.stem}")
    return cfg


@contextmanager
def config_error_context(section: str) -> Iterator[None]:
    """Convert the exceptions for an unknown type, option or value into an ``InputError``.

    Args:
        section: The config keys that are being built, for the message.
    """
    try:
        yield
    except InputError:
        raise
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The config's {section} cannot be built: {error}") from error


def uses_skeleton_recognizer(cfg: Config) -> bool:
    """Return whether the model of ``cfg`` is a ``SkeletonRecognizer``."""
    return isinstance(cfg.model, dict) and get_type_name(cfg.model) == "SkeletonRecognizer"
