"""Seeding that depends only on the run's seed and loop position, so that a resumed run gives identical weights."""

import random
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from mmaction.registry import HOOKS
from mmengine.hooks import Hook

from mmskel_ext.engine.loops import get_loop_position, is_iteration_based
from mmskel_ext.models.data_preprocessor import SkeletonPreprocessor
from mmskel_ext.ops.augmentation_samples import draw_uniform_table


def seed_generators(runner: Any, completed_count: int) -> None:
    """Seed Python, numpy and torch for ``runner`` after ``completed_count`` epochs or iterations."""
    seed = int(np.random.SeedSequence([runner.seed, completed_count, runner.rank]).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def iter_seeded_batches(runner: Any, loader: Any) -> Iterator[Any]:
    """Yield the batches of ``loader`` indefinitely, and reseed the generators of ``runner`` for each.

    This replaces the iterator of ``IterBasedTrainLoop``, which also sleeps for two seconds after each pass.
    """
    sampler, iterations = getattr(loader.batch_sampler, "sampler", loader.sampler), count()
    seed_generators(runner, next(iterations))
    for epoch in count():
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        for batch in loader:
            yield batch
            seed_generators(runner, next(iterations))


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Reseeds all generators for each epoch, and adds the random numbers for augmentation to each training batch.

    Dataset wrappers and samplers may yield one index several times in an epoch, and on several ranks. Each occurrence
    gets its own random numbers.
    """

    def before_train_epoch(self, runner: Any) -> None:
        seed_generators(runner, runner.epoch)
        self.occurrence_counts: Counter[int] = Counter()

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if batch_idx == 0 and runner.train_dataloader.persistent_workers:
            # Starting the workers consumes a random number, but only in the first epoch after a start or resume.
            seed_generators(runner, runner.epoch)
        model = getattr(runner.model, "module", runner.model)
        if not isinstance(model.data_preprocessor, SkeletonPreprocessor):
            return
        if is_iteration_based(runner):
            self.occurrence_counts.clear()
        indices = data_batch["index"] if "index" in data_batch else [s.sample_idx for s in data_batch["data_samples"]]
        keys = []
        for index in map(int, indices):
            occurrence = self.occurrence_counts[index] * runner.world_size + runner.rank
            keys.append(occurrence << 32 | index)
            self.occurrence_counts[index] += 1
        _, completed_count = get_loop_position(runner)
        data_batch["augmentation_samples"] = draw_uniform_table(runner.seed, completed_count, keys)
