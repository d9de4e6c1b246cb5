"""Samplers that give each rank a disjoint shard of the training samples."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from mmaction.registry import DATA_SAMPLERS
from mmengine.dataset import DefaultSampler
from torch.utils.data import Dataset

from mmskel import limits

_MAX_REPEATS = 1000


@DATA_SAMPLERS.register_module()
class DisjointSampler(DefaultSampler):
    """Gives all ranks equally many clips by dropping the remainder of each epoch. MMEngine's sampler pads it.

    Args:
        dataset: The training dataset.
        shuffle: Use a new random order in each epoch.
        seed: The seed of that order, shared by all ranks.
    """

    def __init__(self, dataset: Dataset, shuffle: bool = True, seed: int | None = None) -> None:
        super().__init__(dataset, shuffle, seed, round_up=False)
        self.num_samples = self.total_size // self.world_size

    def __iter__(self) -> Iterator[int]:
        return islice(super().__iter__(), self.num_samples)


@DATA_SAMPLERS.register_module()
class RepeatSampler(DisjointSampler):
    """Yields each clip several times in an epoch. Unlike under ``RepeatDataset``, the dataset still builds the batches.

    Args:
        dataset: The training dataset.
        times: The number of repeats.
        **kwargs: The other arguments of ``DisjointSampler``.
    """

    def __init__(self, dataset: Dataset, times: int, **kwargs: Any) -> None:
        limits.validate_integer_range("RepeatSampler's times", times, 1, _MAX_REPEATS)
        super().__init__(dataset, **kwargs)
        self.total_size = times * len(self.dataset)
        self.num_samples = self.total_size // self.world_size

    def __iter__(self) -> Iterator[int]:
        indices = np.arange(self.total_size) % len(self.dataset)
        if self.shuffle:
            np.random.default_rng([self.seed, self.epoch]).shuffle(indices)
        return iter(indices[self.rank :: self.world_size][: self.num_samples].tolist())


@DATA_SAMPLERS.register_module()
class WindowSampler(DisjointSampler):
    """Adds the seed and the epoch to each index, so that a window is identical in any worker and after a resume.

    It is for ``WindowDataset``, and takes the arguments of ``DisjointSampler``.
    """

    def __iter__(self) -> Iterator[Any]:
        return ((self.seed, self.epoch, index) for index in super().__iter__())
