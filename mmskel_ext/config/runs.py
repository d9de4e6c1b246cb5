"""Deriving the config of each run from the config of an experiment: one for each seed, stream, variant and fold."""

import hashlib
import os
from collections.abc import Sequence
from copy import deepcopy
from itertools import product
from pathlib import Path

from mmengine import Config
from msgspec.structs import asdict

from mmskel.data.metadata import LEGACY_CLEANING, PreprocessConfig
from mmskel.data.metadata.preprocessing import STREAMS
from mmskel.errors import InputError
from mmskel_ext.checkpoints.work_dir import get_seed_directory
from mmskel_ext.compat.configs import format_config, parse_stream
from mmskel_ext.config.datasets import iter_dataset_configs
from mmskel_ext.config.folds import select_fold
from mmskel_ext.config.loading import uses_skeleton_recognizer
from mmskel_ext.config.overrides import merge_options, remove_keys
from mmskel_ext.config.resolve import resolve_annotation_paths
from mmskel_ext.config.training_length import resolve_training_length

_NON_RECIPE_KEYS = ("run", "work_dir", "launcher", "device", "resume", "default_hooks")


def extract_resume_option(cfg: Config, resume: bool | str | Path) -> tuple[Config, bool | str | Path]:
    """Move the ``resume`` key out of a config.

    Args:
        cfg: The config. If it sets ``resume``, its ``load_from`` is the checkpoint to resume from.
        resume: The value of ``--resume``, which takes precedence.

    Returns:
        The config without that state, and whether to resume or the checkpoint to resume from.
    """
    if cfg.get("resume") and not resume:
        return remove_keys(cfg, "resume", "load_from"), cfg.get("load_from") or True
    return remove_keys(cfg, "resume"), resume


def resolve_experiment(cfg: Config) -> Config:
    """Return ``cfg`` with the values that all its runs share: the file paths and the training length."""
    return resolve_training_length(resolve_annotation_paths(cfg))


def get_work_dir(cfg: Config) -> Path:
    """Return the absolute work directory of ``cfg``. For a run's stored config, it is the parent of that run."""
    work_dir = Path(os.path.abspath(cfg.work_dir))
    return work_dir.parent if cfg.get("run") and (work_dir / "config.py").is_file() else work_dir


def expand_runs(cfg: Config, streams: Sequence[str] | None = None, seeds: Sequence[int] = ()) -> list[Config]:
    """Return one config for each run, with its own directory in the work directory and a ``run`` section.

    Args:
        cfg: The config of an experiment, or the stored config of one run.
        streams: Stream names, or ``["all"]``; by default the config's stream.
        seeds: The seeds that each get a seed directory. A run stores its own as ``run.replicate``.
    """
    stored_run = cfg.get("run") or {}  # a stored config has this section instead of variants and folds
    work_dir = get_work_dir(cfg)
    replicates: Sequence[int | None] = seeds or [None]
    variants = cfg.get("variants") or {stored_run.get("variant"): {}}
    folds = cfg.get("folds") or [stored_run.get("fold")]
    run_configs = []
    for seed, stream, variant, fold in product(replicates, _select_streams(cfg, streams), variants, folds):
        run_cfg = merge_options(remove_keys(select_fold(cfg, fold), "variants"), variants[variant])
        if uses_skeleton_recognizer(run_cfg):
            run_cfg.model.data_preprocessor.stream = stream
        member, split = (
            "_".join(filter(None, (variant, stream))),
            next(iter_dataset_configs(run_cfg, "train")).get("split"),
        )
        run_cfg.run = {"member": member, "variant": variant, "fold": fold, "train_split": split}
        run_cfg.run.update({} if seed is None else {"replicate": seed})
        run_cfg.work_dir = str(get_seed_directory(work_dir, seed) / "_".join(filter(None, (fold, member))))
        run_configs.append(run_cfg)
    return run_configs


def _select_streams(cfg: Config, streams: Sequence[str] | None) -> list[str]:
    if not uses_skeleton_recognizer(cfg):
        stream = parse_stream(format_config({"train_dataloader": cfg.to_dict().get("train_dataloader")}))
        if list(streams or [stream]) != [stream]:
            raise InputError(f"--stream needs a config with SkeletonRecognizer. This config's pipeline sets {stream}.")
        return [stream]
    if not streams:
        streams = [cfg.model.data_preprocessor.get("stream", "joint")]
    elif "all" in streams:
        streams = list(cfg.model.get("stream_weights") or STREAMS)
    if unknown := set(streams) - set(STREAMS):
        raise InputError(f"There is no stream {', '.join(sorted(unknown))}. Choose from {', '.join(STREAMS)} or all.")
    return list(dict.fromkeys(streams))


def inherit_input_options(cfg: Config, stored: PreprocessConfig | None) -> Config:
    """Return ``cfg`` with the input options that the initial weights depend on, instead of measuring them again.

    Args:
        cfg: The config of a run.
        stored: The preprocessing options of the checkpoint that the run starts from, if it has any.
    """
    cfg = deepcopy(cfg)
    options = cfg.model.get("data_preprocessor", {})
    if stored and options.get("cues"):
        options.body_axes = stored.body_axes
    if stored and stored.grid and "cues" in options:  # only the statistics classifier reads them
        options.cues = stored.cues
    if stored and "max_travel" in options:
        options.max_travel = stored.max_travel
    if stored and cfg.get("pretrained") == "auto":
        cfg.pretrained = "body" if stored.core_bones else None
    if stored and stored.core_bones:
        options.update(center_joint=stored.center_joint, core_bones=stored.core_bones)
    if stored and stored.grid and options.get("max_persons") == "auto":  # SC4D's embedding depends on it
        options.max_persons = stored.max_persons
    if stored and options.get("confidence_scale") == "auto":  # the first layer has a channel for it, or none
        options.confidence_scale = stored.confidence_scale
    return cfg


def inherit_legacy_cleaning(cfg: Config, stored: PreprocessConfig | None) -> Config:
    """Return ``cfg`` with the fixed rules of release 0.3 if the run that it resumes, with ``stored``, has those."""
    cfg = deepcopy(cfg)
    if stored and stored.cleaning == LEGACY_CLEANING and "cleaning" in cfg.model.get("data_preprocessor", {}):
        cfg.model.data_preprocessor.cleaning = asdict(LEGACY_CLEANING)
    return cfg


def enable_fine_tuning(cfg: Config, path: Path, stored: PreprocessConfig | None) -> Config:
    """Return ``cfg`` with a checkpoint as its initial weights.

    Args:
        cfg: The config of a run.
        path: The checkpoint.
        stored: The checkpoint's preprocessing options, if it has any.
    """
    cfg = deepcopy(cfg)
    cfg.load_from = str(path)
    options = cfg.model.get("data_preprocessor", {})
    if options.get("cues"):  # the first layer has the checkpoint's input channels
        options.cues = bool(stored and stored.cues)
    if options.get("confidence_scale") == "auto" and not stored:
        options.confidence_scale = None
    return inherit_input_options(cfg, stored)


def compute_recipe_hash(cfg: Config) -> str:
    """Return the digest of all options that determine a run's weights, apart from the contents of its data.

    Checkpoints store it, so neither the serialization nor the key order may change.

    Args:
        cfg: The config of a run, before ``resolve_config``.
    """
    options = {key: value for key, value in cfg.to_dict().items() if key not in _NON_RECIPE_KEYS}
    return hashlib.sha256(format_config(options).encode()).hexdigest()[:16]
