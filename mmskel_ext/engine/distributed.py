"""Ranks and sharding among the processes of a launcher such as ``torchrun``."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine import dist
from numpy.typing import NDArray

from mmskel_ext.compat.runner import init_cpu_process_group
from mmskel_ext.engine.devices import log_device

_RANK_VARIABLES = {"pytorch": "RANK", "slurm": "SLURM_PROCID", "mpi": "OMPI_COMM_WORLD_RANK"}


def is_main_process(launcher: str) -> bool:
    """Return whether this process has rank 0 under ``launcher``. The process group need not be initialized."""
    return launcher not in _RANK_VARIABLES or os.environ.get(_RANK_VARIABLES[launcher], "0") == "0"


def init_process_group(launcher: str, dist_cfg: dict[str, Any], device: torch.device) -> None:
    """Initialize the process group, as a runner does on startup. Rank 0 logs the device.

    Args:
        launcher: MMEngine's launcher; with 'none' there is no group.
        dist_cfg: The config's ``env_cfg.dist_cfg``.
        device: The device of this process.
    """
    if is_main_process(launcher):
        log_device(device)
    init_cpu_process_group(launcher, device)
    if launcher != "none" and not dist.is_distributed():
        dist.init_dist(launcher, **dist_cfg)


def get_rank_shard[Item](items: list[Item]) -> list[Item]:
    """Return this rank's shard of ``items``, assigned round-robin as by MMEngine's sampler."""
    return items[dist.get_rank() :: dist.get_world_size()]


def gather_shards(rows: Sequence[NDArray], count: int) -> NDArray:
    """Gather each rank's shard of ``rows``, and return the first ``count`` in their order before sharding."""
    shards = dist.all_gather_object(list(rows))
    return np.stack([shards[index % len(shards)][index // len(shards)] for index in range(count)])
