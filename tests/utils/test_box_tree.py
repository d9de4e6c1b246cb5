import numpy as np
import pytest

from mmskel.utils.box_tree import BoxTree


@pytest.mark.parametrize("box_count", [1, 2, 100, 128])
def test_intersections_equal_those_of_a_brute_force_search(box_count):
    rng = np.random.default_rng(box_count)
    centers, radii, queries, query_radii = (rng.random(shape) for shape in ((box_count, 3), box_count, (50, 3), 50))
    actual = BoxTree(centers, radii / 4).find_intersections(queries, query_radii / 4, 1000)
    expected = np.argwhere(abs(queries[:, None] - centers).max(2) <= (query_radii[:, None] + radii) / 4)
    assert sorted(np.transpose(actual).tolist()) == expected.tolist() != []


def test_results_are_limited_for_each_query():
    queries, _ = BoxTree(np.zeros((100, 2)), np.ones(100)).find_intersections(np.zeros((3, 2)), np.zeros(3), 8)
    assert np.bincount(queries).tolist() == [8, 8, 8]
