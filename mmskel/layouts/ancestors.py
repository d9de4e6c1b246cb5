"""The ancestor relation in a forest of joints."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def build_ancestor_mask(parents: ArrayLike) -> NDArray:
    """Return (V, V): whether the column's joint is the row's or an ancestor of it. A root is its own parent."""
    parents = np.asarray(parents)
    joints = ancestors = np.arange(len(parents))
    mask = np.zeros((len(parents),) * 2, bool)
    while not mask[joints, ancestors].all():
        mask[joints, ancestors], ancestors = True, parents[ancestors]
    return mask
