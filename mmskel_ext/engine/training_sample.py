"""A sample of a run's training data without augmentation, for the steps before and after its training loop."""

from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader

from mmskel_ext.engine.hooks.seeding import seed_generators
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.clips import Clips

_MAX_BATCH_SIZE = 32


def load_training_batches(runner: Any, model: SkeletonRecognizer, max_clips: int) -> list[tuple[Clips, Tensor]]:
    """Return training clips in a fixed random order, with their frames sampled as for testing, and their labels.

    Args:
        runner: The ``SkeletonRunner``.
        model: The model whose preprocessing is applied.
        max_clips: The maximum number of clips in all batches together.
    """
    seed_generators(runner, runner.iter)  # a pipeline may use random numbers, and a resumed run must get the same
    loader, preprocessor = runner.train_dataloader, model.data_preprocessor
    indices = np.random.default_rng(0).permutation(len(loader.dataset))[:max_clips].tolist()
    keys = model.objective.get_dataset_keys(indices, runner.seed)
    batch_size = min(_MAX_BATCH_SIZE, 4 * (loader.batch_size or 1))  # without gradients, this fits where training did
    batches = []
    for data in DataLoader(loader.dataset, batch_size, sampler=keys, collate_fn=loader.collate_fn):
        batch = preprocessor.collect(data, training=True)
        assert batch.labels is not None
        batches.append((model.middle_crop(preprocessor.sample(batch)), batch.labels))
    return batches
