"""Workarounds for MMEngine's runner, loops, hooks, schedulers and device selection."""

import copy
import itertools
import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mmengine.device.utils
import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from mmskel.errors import InputError

# The message hub state that ``Runner.resume`` requires. The real state has objects that are not safe to load.
EMPTY_MESSAGE_HUB: dict[str, Any] = {"log_scalars": {}, "runtime_info": {}, "resumed_keys": {}}

_SLURM_VARIABLES = {"RANK": "SLURM_PROCID", "LOCAL_RANK": "SLURM_LOCALID", "WORLD_SIZE": "SLURM_NTASKS"}

_runner_ids = itertools.count(1)


def build_runner[R: Runner](runner_class: type[R], cfg: Config, **arguments: Any) -> R:
    """Build a runner as ``Runner.from_cfg`` does, which can take constructor arguments only from the config.

    Args:
        runner_class: The class to build.
        cfg: The config. It is not modified.
        **arguments: Constructor arguments, which take precedence over the config's values.
    """
    # Runners that start in the same second would share one logger, message hub and visualizer.
    arguments["experiment_name"] = f"{cfg.get('experiment_name') or 'run'}_{next(_runner_ids)}"
    # A runner formats its config with yapf three times, which takes longer than building a model.
    cfg = copy.copy(cfg)
    object.__setattr__(cfg, "_format_python_code", False)
    return Runner.from_cfg.__func__(lambda **config_arguments: runner_class(**config_arguments | arguments), cfg)


def set_loop_position(loop: Any, epoch: int, iteration: int) -> None:
    """Move ``loop`` to ``epoch`` and ``iteration``. ``Runner.resume`` would execute a checkpoint's config source."""
    loop._epoch, loop._iter = epoch, iteration


def is_validation_due(loop: Any, completed_count: int) -> bool:
    """Return whether ``loop`` validates after ``completed_count`` epochs or iterations. MMEngine skips it on resume."""
    loop._decide_current_val_interval()
    return completed_count % loop.val_interval == 0


def select_best_metric(hook: CheckpointHook, metric: str) -> None:
    """Resolve ``save_best="auto"`` in ``hook`` to ``metric``. MMEngine does that only while it saves a checkpoint."""
    hook._init_rule(hook.rules, [metric])


def get_peak_learning_rates(optimizer: Any) -> list[float]:
    """Return the ``eta_max`` for ``OneCycleLR``, which ignores the ``lr`` of ``optimizer`` and ``--auto-scale-lr``."""
    return [group["lr"] for group in optimizer.param_groups]


def get_default_device() -> torch.device:
    """Return MMEngine's device, except for MPS, which it selects on any Mac but which must be requested here."""
    return torch.device("cpu" if get_device() == "mps" else get_device())


@contextmanager
def override_mmengine_device(device: torch.device) -> Iterator[None]:
    """Make the runner move its model to ``device``. MMEngine has no option for that, and selects one on import."""
    previous_type, mmengine.device.utils.DEVICE = mmengine.device.utils.DEVICE, device.type
    try:
        yield
    finally:
        mmengine.device.utils.DEVICE = previous_type


def init_cpu_process_group(launcher: str, device: torch.device) -> None:
    """Join a gloo process group if ``device`` is a CPU. MMEngine's ``launcher`` selects a CUDA device in any case."""
    if launcher not in ("pytorch", "slurm") or device.type != "cpu" or torch.distributed.is_initialized():
        return
    if launcher == "slurm":
        if missing := sorted({*_SLURM_VARIABLES.values(), "MASTER_ADDR", "MASTER_PORT"} - os.environ.keys()):
            raise InputError(f"--launcher slurm needs the variables {', '.join(missing)}. Submit tools/slurm.sh.")
        os.environ.update({name: os.environ[slurm_name] for name, slurm_name in _SLURM_VARIABLES.items()})
    torch.distributed.init_process_group("gloo")


def split_train_batch(runner: Runner) -> None:
    """Divide the training batch size of ``runner`` among its processes. MMEngine gives each the config's size."""
    total_size, process_count = runner._train_dataloader.get("batch_size", 1), runner.world_size
    if total_size % process_count:
        raise InputError(
            f"The config has split_batch=True, and its batch size {total_size} is not a multiple of the "
            f"{process_count} processes. Change either, or add --cfg-options split_batch=False."
        )
    runner._train_dataloader = {**runner._train_dataloader, "batch_size": total_size // process_count}


def reset_start_method() -> None:
    """Clear the start method of a spawned process. A runner there would replace it, and warn about that."""
    multiprocessing.set_start_method(None, force=True)
