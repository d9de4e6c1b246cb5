"""A k-d tree of axis-aligned boxes that is built and queried with array operations."""

import numpy as np


class BoxTree:
    """Finds the boxes that intersect a query box, in logarithmic time.

    Args:
        centers: The centers (N, D) of the boxes.
        radii: Half the side length (N,) of each.
    """

    def __init__(self, centers: np.ndarray, radii: np.ndarray) -> None:
        depth = max(len(centers) - 1, 1).bit_length()
        padding = (0, 2**depth - len(centers))  # NaN boxes, which intersect nothing, complete the tree.
        centers = np.pad(centers, (padding, (0, 0)), constant_values=np.nan)
        order = np.arange(len(centers))
        for level in range(depth):
            nodes = order.reshape(2**level, -1)
            order = np.take_along_axis(nodes, centers[nodes, level % centers.shape[1]].argsort(), 1).ravel()
        self._box_by_leaf = order
        # The bounds of a node are its minima and its negated maxima, so that one comparison tests both.
        bounds = (np.hstack([centers, -centers]) - np.pad(radii, padding)[:, None])[order]
        self._child_bounds: list[np.ndarray] = []
        for _ in range(depth):
            self._child_bounds.insert(0, siblings := bounds.reshape(-1, 2, bounds.shape[1]))
            bounds = np.fmin(siblings[:, 0], siblings[:, 1])

    def find_intersections(
        self, centers: np.ndarray, radii: np.ndarray, max_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the query index, in ascending order, and the box index of each intersecting pair.

        Args:
            centers: The centers (Q, D) of the query boxes.
            radii: Half the side length (Q,) of each.
            max_count: The maximum number of nodes per level, and so of results, for one query.
        """
        limits = np.hstack([centers, -centers]) + radii[:, None]
        queries, nodes = np.arange(len(centers)), np.zeros(len(centers), int)
        for bounds in self._child_bounds:
            rows, children = (bounds.take(nodes, 0) <= limits.take(queries, 0)[:, None]).all(2).nonzero()
            queries, nodes = queries[rows], 2 * nodes[rows] + children
            is_kept = np.ones(len(queries), bool)
            is_kept[max_count:] = queries[max_count:] != queries[:-max_count]
            queries, nodes = queries[is_kept], nodes[is_kept]
        return queries, self._box_by_leaf[nodes]
