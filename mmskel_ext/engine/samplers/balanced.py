"""Oversampling rare classes. Each repetition is augmented independently, which a class weight in the loss is not."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from mmaction.registry import DATA_SAMPLERS
from numpy.typing import ArrayLike, NDArray

from mmskel_ext.engine.samplers.disjoint import DisjointSampler

_RARE_CLASS_FRACTION = 0.5  # of the size of the largest class
_MAX_WEIGHT = 50  # so that a class of one or two clips cannot dominate an epoch


def compute_sampling_weights(labels: ArrayLike) -> NDArray:
    """Return the weights (N,) for ``labels`` (N,): 1, or the factor that raises a rare class to half of the largest."""
    _, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return (_RARE_CLASS_FRACTION * class_sizes.max() / class_sizes).clip(1, _MAX_WEIGHT)[class_indices]


@DATA_SAMPLERS.register_module()
class BalancedSampler(DisjointSampler):
    """Oversamples each class that has fewer than half the clips of the largest. An epoch keeps its length.

    Without a rare class, it yields the same indices as ``DisjointSampler``, whose arguments it takes.
    """

    @cached_property
    def weights(self) -> NDArray:
        """The sampling weight of each clip. It is computed in the first epoch, after the loader is validated."""
        labels = [self.dataset.get_data_info(index)["label"] for index in range(len(self.dataset))]
        return compute_sampling_weights(labels)

    def __iter__(self) -> Iterator[int]:
        if self.weights.max() == 1:
            return super().__iter__()
        rng, count = np.random.default_rng([self.seed, self.epoch]), len(self.weights)
        # Systematic sampling: each clip is drawn its expected number of times, to within one.
        order = rng.permutation(count)
        edges = self.weights[order].cumsum()
        indices = order[edges.searchsorted((np.arange(count) + rng.random()) * edges[-1] / count).clip(max=count - 1)]
        indices = rng.permutation(indices) if self.shuffle else np.sort(indices)
        return iter(indices[self.rank :: self.world_size][: self.num_samples].tolist())
