"""MMEngine's runner with checkpoints that are safe to load and written atomically. MMAction2's tools build it too."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import RUNNERS
from mmengine import Config
from mmengine.model import is_model_wrapper
from mmengine.runner import IterBasedTrainLoop, Runner
from torch import nn

from mmskel.cleaning.counts import CleaningCounts
from mmskel.utils.locks import lock_directory
from mmskel.utils.logging import add_log_handlers, logger
from mmskel.utils.system import disable_malloc_trim
from mmskel_ext.checkpoints.files import (
    FINAL_CHECKPOINT_FILE,
    Checkpoint,
    load_latest_checkpoint,
    validate_no_checkpoints,
    write_checkpoint,
)
from mmskel_ext.checkpoints.training_data import TrainingData
from mmskel_ext.checkpoints.work_dir import validate_run_outputs
from mmskel_ext.compat import options
from mmskel_ext.compat.configs import format_config
from mmskel_ext.compat.data import iter_leaf_datasets, remove_fixed_worker_seeds
from mmskel_ext.compat.logs import set_log_encoding
from mmskel_ext.compat.runner import build_runner, init_cpu_process_group, override_mmengine_device, split_train_batch
from mmskel_ext.compat.worker_errors import preserve_input_errors
from mmskel_ext.config.datasets import get_pickle_datasets, load_training_data
from mmskel_ext.config.fold_version import inherit_fold_version
from mmskel_ext.config.loading import config_error_context, uses_skeleton_recognizer
from mmskel_ext.config.overrides import override_seed, remove_keys
from mmskel_ext.config.resolve import resolve_config
from mmskel_ext.config.validation import validate_training_labels
from mmskel_ext.engine.calibration import calibrate_checkpoint
from mmskel_ext.engine.checkpoint_loading import load_for_fine_tuning, load_for_testing
from mmskel_ext.engine.cuda.backend_selection import enable_fast_paths
from mmskel_ext.engine.devices import choose_device, move_to_device
from mmskel_ext.engine.hooks.seeding import iter_seeded_batches
from mmskel_ext.engine.initialization import initialize_model
from mmskel_ext.engine.loops import get_loop_position
from mmskel_ext.engine.optim.precision import get_compute_dtype, has_bfloat16
from mmskel_ext.engine.resume_state import restore_training_state
from mmskel_ext.engine.run_directory import build_checkpoint_contents, prepare_run_directory
from mmskel_ext.engine.runtime import RUNTIME_KEYS, RuntimeState
from mmskel_ext.models.layers.stem import FoldedStem

_UNSTORED_KEYS = ("load_from", "quiet", "allow_seen", "experiment_name")  # they apply to one invocation


@RUNNERS.register_module()
class SkeletonRunner(Runner):
    """MMEngine's runner, with additional config keys.

    Keys:
        device: The device name, as for ``--device``.
        calibrate: Store a temperature and pose prototypes in ``final.pth``. The default is True.
        pretrained: 'body' starts from the shipped body weights, and 'auto' does so where they apply.
        require_learning: Reject a finished run that fits its training data no better than a constant. The default is
            True.
        quiet: Print only warnings to the console.
        replaces: The files of stored runs to delete when the first checkpoint is saved, each with its modification
            time in nanoseconds.
        split_batch: ``train_dataloader.batch_size`` is the total of all processes, instead of the size for each.
        allow_seen: Test a checkpoint on clips that it was trained on.
    """

    _has_loaded: bool

    def __init__(self, *args: Any, runtime: RuntimeState | None = None, **kwargs: Any) -> None:
        self.runtime = runtime or RuntimeState()
        self.inherited_training_data = TrainingData()  # of the checkpoint that this run starts from
        self._is_directory_prepared = False
        self._resumed_position = 0
        super().__init__(*args, **kwargs)

    @classmethod
    def from_cfg(cls, cfg: Config) -> "SkeletonRunner":
        """Resolve ``cfg`` against its data, and build a runner for the result. ``cfg`` is not modified."""
        cfg, resume_path = cfg if isinstance(cfg, Config) else Config(cfg), None
        if cfg.get("resume"):
            path = cfg.get("load_from")
            if checkpoint := Checkpoint.read(path) if path else load_latest_checkpoint(Path(cfg.work_dir)):
                resume_path, seed = checkpoint.path, checkpoint.get_meta("seed", int)
                cfg = cfg if seed is None else override_seed(cfg, seed)  # the sampler is seeded before the resume
                cfg = inherit_fold_version(cfg, [checkpoint])
        cfg = resolve_config(cfg)
        runtime = RuntimeState(cfg.get("device"), cfg.get("launcher", "none"), resume_path, cfg.get("replaces"))
        return cls.from_resolved_config(remove_keys(cfg, *RUNTIME_KEYS), runtime)

    @classmethod
    def from_resolved_config(cls, cfg: Config, runtime: RuntimeState) -> "SkeletonRunner":
        """Build a runner.

        Args:
            cfg: A config without ``auto`` values, such as that of a ``RunPlan``. It is not modified.
            runtime: The device, the launcher and the stored files to resume or replace.
        """
        disable_malloc_trim()
        resume_arguments = {"resume": True, "load_from": str(runtime.resume_path)} if runtime.resume_path else {}
        return build_runner(cls, cfg, runtime=runtime, launcher=runtime.launcher, **resume_arguments)

    @property
    def bare_model(self) -> Any:
        """The model without its DDP wrapper."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    @cached_property
    def device(self) -> torch.device:
        """The model's device."""
        return choose_device(self.runtime.device_name, self.launcher)

    @cached_property
    def training_data(self) -> TrainingData:
        """The fingerprints of this run's own training splits."""
        return load_training_data(self.cfg)

    @cached_property
    def training_record(self) -> dict[str, str]:
        """What checkpoints store of ``training_data`` and of the inherited data. It is large, so it is built once."""
        return (self.training_data | self.inherited_training_data).to_dict()

    build_model = config_error_context("model")(Runner.build_model)
    build_val_loop = config_error_context("val_cfg or val_dataloader")(Runner.build_val_loop)
    build_test_loop = config_error_context("test_cfg or test_dataloader")(Runner.build_test_loop)
    build_param_scheduler = config_error_context("param_scheduler")(Runner.build_param_scheduler)
    register_hooks = config_error_context("hooks")(Runner.register_hooks)

    @config_error_context("train_cfg or train_dataloader")
    def build_train_loop(self, loop: Any) -> Any:
        if self.cfg.get("split_batch"):
            split_train_batch(self)
        loop = super().build_train_loop(loop)
        if isinstance(loop, IterBasedTrainLoop):
            loop.dataloader_iterator = iter_seeded_batches(self, loop.dataloader)
        remove_fixed_worker_seeds(loop.dataloader)
        options.validate_model_rewrites(self.bare_model, list(filter(self.cfg.get, options.MODEL_REWRITE_OPTIONS)))
        schedulers = options.list_schedulers(self.cfg.get("param_scheduler"))
        options.validate_train_loop(loop, self.hooks, schedulers, has_validation=self.cfg.get("val_cfg") is not None)
        return loop

    def build_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataloader, dict):
            dataloader = options.translate_dataset_device(options.translate_collate_fn(dataloader), self.device)
        return preserve_input_errors(Runner.build_dataloader(dataloader, *args, **kwargs))

    @config_error_context("optim_wrapper")
    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        if isinstance(optim_wrapper, dict):
            optim_wrapper = options.translate_amp_wrapper(optim_wrapper, self.device, has_bfloat16(self.device))
            optim_wrapper = options.translate_norm_decay(optim_wrapper, _list_folded_norm_parameters(self.bare_model))
        optim_wrapper = super().build_optim_wrapper(optim_wrapper)
        enable_fast_paths(self.bare_model, get_compute_dtype(optim_wrapper))
        return optim_wrapper

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        super().register_default_hooks(options.translate_default_hooks(hooks))

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        with config_error_context("hooks") if fn_name in ("before_run", "before_train") else nullcontext():
            super().call_hook(fn_name, **kwargs)

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.device.type == "cuda" and self.device.index is not None:
            torch.cuda.set_device(self.device)
        init_cpu_process_group(self.launcher, self.device)
        super().setup_env(env_cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> logging.Logger:
        runner_logger = super().build_logger(*args, **kwargs)
        set_log_encoding(runner_logger)
        for handler in runner_logger.handlers:
            if self.cfg.get("quiet") and not isinstance(handler, logging.FileHandler):
                handler.setLevel(max(handler.level, logging.WARNING))
        return runner_logger

    @config_error_context("model_wrapper_cfg or sync_bn")
    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> nn.Module:
        if self.distributed:
            model_wrapper_cfg = options.translate_model_wrapper(
                model_wrapper_cfg, self.device, self.cfg.get("find_unused_parameters", False), self.cfg.get("sync_bn")
            )
        with override_mmengine_device(self.device):
            return super().wrap_model(model_wrapper_cfg, move_to_device(model, self.device))

    def dump_config(self) -> None:
        """Do nothing: only training writes ``config.py``, together with its first checkpoint."""

    def format_config(self) -> str:
        """Return the source of the resolved config, as it is stored in ``config.py`` and in checkpoints."""
        return format_config({key: value for key, value in self.cfg.to_dict().items() if key not in _UNSTORED_KEYS})

    def train(self) -> nn.Module:
        validate_training_labels(get_pickle_datasets(self.cfg, "train"))
        directory = Path(self.work_dir)
        resumes_in_place = self._resume and Path(self._load_from).resolve().parent == directory.resolve()
        with lock_directory(directory) if self.rank == 0 else nullcontext():
            if self.runtime.replaced_files is None:
                if not resumes_in_place:
                    validate_no_checkpoints(directory)
                validate_run_outputs(directory)
            has_console = logger.hasHandlers()  # the command line prints these messages itself
            handlers = [h for h in self.logger.handlers if isinstance(h, logging.FileHandler) or not has_console]
            with add_log_handlers(handlers):
                return super().train()

    def load_or_resume(self) -> None:
        is_training = not isinstance(self._train_loop, dict | None)
        if self._load_from is not None and not self._has_loaded:
            checkpoint = Checkpoint.read(self._load_from)
            self.inherited_training_data = checkpoint.training_data or TrainingData()
            if is_training and self._resume:
                restore_training_state(self, checkpoint)
                _, self._resumed_position = get_loop_position(self)
            elif is_training:
                load_for_fine_tuning(self, checkpoint)
            else:
                load_for_testing(self, checkpoint)
            self._has_loaded = True
        if is_training and uses_skeleton_recognizer(self.cfg):  # after loading, since a checkpoint brings its own rules
            self._clean_training_data()
            if not self._resume:
                initialize_model(self, has_loaded_weights=self._load_from is not None)

    def _clean_training_data(self) -> None:
        """Let each training dataset clean its clips once, if it can, and log what that changes."""
        leaves, counts = iter_leaf_datasets(self.train_dataloader.dataset), CleaningCounts()
        datasets = [dataset for dataset in leaves if hasattr(dataset, "apply_cleaning")]
        for dataset in datasets:
            dataset.apply_cleaning(replace(self.bare_model.data_preprocessor.preprocessor.cleaner, counts=counts))
        if datasets and self.rank == 0:
            logger.info("Cleaning changed %s in the training data.", counts.format_changes())

    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        *args: Any,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        **kwargs: Any,
    ) -> None:
        if self.rank != 0:
            return
        path = Path(out_dir) / filename
        contents = build_checkpoint_contents(self, kwargs.get("meta") or {}, save_optimizer, save_param_scheduler)
        if filename == FINAL_CHECKPOINT_FILE and uses_skeleton_recognizer(self.cfg) and self.cfg.get("calibrate", True):
            calibrate_checkpoint(self, Checkpoint(path, contents))
        if not self._is_directory_prepared:
            replaced_files = self.runtime.replaced_files or ()
            prepare_run_directory(Path(self.work_dir), self.format_config(), replaced_files, self._resumed_position)
            self._is_directory_prepared = True
        write_checkpoint(path, contents)


def _list_folded_norm_parameters(model: nn.Module) -> list[str]:
    """Return the names of the scale and shift parameters of the batch norms that are folded into Ta-CNN's stems."""
    stems = [name for name, layer in model.named_modules() if isinstance(layer, FoldedStem)]
    return [f"{stem}.{parameter}" for stem in stems for parameter in ("gain", "bias")]
