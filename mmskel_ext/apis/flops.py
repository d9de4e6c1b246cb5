"""Counting parameters and multiply-adds: build each network of a config or a model, and measure it on clips."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import MODELS
from mmengine import Config
from mmengine.registry import DefaultScope

from mmskel import limits
from mmskel.errors import InputError
from mmskel.utils.text import error_context
from mmskel_ext.apis.options import configure
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.checkpoints.work_dir import find_run_config, load_finished_runs
from mmskel_ext.config.datasets import (
    SPLIT_SUFFIXES,
    get_annotation_path,
    get_pickle_datasets,
    has_annotation_file,
    load_split_clips,
)
from mmskel_ext.config.loading import config_error_context, uses_skeleton_recognizer
from mmskel_ext.config.overrides import override_datasets
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.config.runs import expand_runs
from mmskel_ext.datasets.batched import load_cached_annotations
from mmskel_ext.evaluation.complexity import NetworkCost, measure_recognizer, measure_stock_config
from mmskel_ext.evaluation.sources.exported import ExportedSource
from mmskel_ext.models.metadata import decode_metadata, encode_metadata
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.parity import isolate_rng

_CONFIG_SUFFIXES = (".py", ".json", ".yaml", ".yml")
_MAX_PARAMETERS_PER_BYTE = 2  # of an exported file, whose weights may be quantized


@dataclass(frozen=True)
class ModelCost:
    """The cost of a model, which is the sum over the ``networks`` that it fuses."""

    networks: list[NetworkCost]

    @property
    def parameters(self) -> int:
        """The number of weights."""
        return sum(network.parameters for network in self.networks)

    @property
    def multiply_adds(self) -> int:
        """The mean number of multiply-adds for one test crop of a clip. Most papers call these FLOPs."""
        return sum(network.multiply_adds for network in self.networks)

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of ``mmskel flops --json``."""
        return {"parameters": self.parameters, "multiply_adds": self.multiply_adds, **asdict(self)}


def count_flops(
    source: str | Path | Config,
    ann_file: str | Path | None = None,
    max_clips: int = 64,
    cfg_options: dict[str, Any] | None = None,
) -> ModelCost:
    """Count parameters and multiply-adds by layer, as ``mmskel flops`` does. The result is the same on every engine.

    Args:
        source: A config, the name of a shipped one, a checkpoint, a work dir or an exported file. A config has a
            network for each variant. A work dir has one for each stream and variant: seeds and folds are not summed.
        ann_file: The annotation file whose clips are measured; by default the one that ``source`` names. If that does
            not exist, a dense network is measured on a placeholder clip of one person.
        max_clips: The size of the random sample of that file's clips. The sample is the same in every call.
        cfg_options: For a config, values by dotted key, as for ``--cfg-options``.
    """
    limits.validate_integer_range("--max-clips", max_clips, 1, 10**9)
    ann_path = Path(ann_file) if ann_file else None
    if ann_path:
        load_cached_annotations(ann_path)  # raises for a missing file, which a placeholder clip must not replace
    with DefaultScope.overwrite_default_scope("mmaction"), isolate_rng(0):
        if isinstance(source, Config) or _is_config(Path(source)):
            cfg = configure(source, ann_path, cfg_options=cfg_options, device="cpu")
            return ModelCost(list(_measure_config(cfg, max_clips)))
        if cfg_options:
            raise InputError(f"--cfg-options needs a config, but {source} is a trained model. Pass its config.py.")
        measure = _measure_exported_file if Path(source).suffix.lower() == ".onnx" else _measure_finished_runs
        return ModelCost(list(measure(Path(source), ann_path, max_clips)))


def _is_config(path: Path) -> bool:
    if path.exists():
        return path.is_file() and path.suffix in _CONFIG_SUFFIXES
    return path.suffix not in (".pth", ".onnx")


def _measure_config(cfg: Config, max_clips: int) -> Iterator[NetworkCost]:
    run_configs: dict[str, Config] = {}
    for run_cfg in expand_runs(cfg):
        run_configs.setdefault(run_cfg.run.member, run_cfg)
    for name, run_cfg in run_configs.items():
        if not uses_skeleton_recognizer(run_cfg):
            yield measure_stock_config(name, run_cfg, max_clips)
            continue
        dataset = next(filter(has_annotation_file, get_pickle_datasets(run_cfg, "test", "train")), None)
        if dataset or _needs_data(run_cfg):
            run_cfg = resolve_config(_replace_missing_splits(run_cfg))  # it raises the error for a missing file
        with config_error_context("model"):
            model = MODELS.build(run_cfg.model).eval()
        yield measure_recognizer(name, model, get_annotation_path(dataset) if dataset else None, max_clips)


def _replace_missing_splits(cfg: Config) -> Config:
    """Return ``cfg`` with the whole file for each split that it lacks, so that any file of its layout can be used."""
    for phase in SPLIT_SUFFIXES:
        for dataset in filter(has_annotation_file, get_pickle_datasets(cfg, phase)):
            try:
                load_split_clips(dataset)
            except InputError:
                cfg = override_datasets(cfg, phase, split=None)
    return cfg


def _needs_data(cfg: Config) -> bool:
    """Return whether the model of ``cfg`` leaves any value to the annotation file."""
    options = cfg.model.data_preprocessor
    values = [*options.values(), *options.get("cleaning", {}).values(), *options.get("augment", {}).values()]
    return None in (options.get("layout"), cfg.model.cls_head.get("num_classes")) or "auto" in values


def _measure_finished_runs(path: Path, ann_file: Path | None, max_clips: int) -> Iterator[NetworkCost]:
    checkpoints: dict[str, Checkpoint] = {}
    for checkpoint in load_finished_runs(path):
        checkpoints.setdefault(checkpoint.get_meta("member", str) or checkpoint.path.stem, checkpoint)
    for name, checkpoint in checkpoints.items():
        if checkpoint.metadata:
            stored_path = Path(checkpoint.get_meta("ann_file", str) or "")
            clip_file = ann_file or (stored_path if stored_path.is_file() else None)
            yield measure_recognizer(name, checkpoint.build_model(), clip_file, max_clips)
        elif config_path := find_run_config(checkpoint):
            yield measure_stock_config(name, configure(config_path, ann_file, device="cpu"), max_clips)
        else:
            raise InputError(f"{checkpoint.path} does not describe its network, and has no config.py. Pass its config.")


def _measure_exported_file(path: Path, ann_file: Path | None, max_clips: int) -> Iterator[NetworkCost]:
    """The networks are built from the file's metadata, so the counts are those of the checkpoints."""
    for metadata in ExportedSource.load(path).model.members:
        with error_context(path), config_error_context("model"):
            options = decode_metadata(encode_metadata(metadata)).build_recognizer_config()  # validates the networks
            with torch.device("meta"):
                parameter_count = sum(weight.numel() for weight in SkeletonRecognizer(**options).parameters())
            if parameter_count > _MAX_PARAMETERS_PER_BYTE * path.stat().st_size:
                raise InputError(f"its metadata describes {parameter_count:,} weights, which it does not contain.")
        model = SkeletonRecognizer(**options).eval()
        yield measure_recognizer(metadata.preprocessing.stream, model, ann_file, max_clips)
