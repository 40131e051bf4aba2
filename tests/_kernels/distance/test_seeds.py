import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from mlfast._distance import Metric
from mlfast._kernels.distance.seeds import farthest_first
from mlfast._kernels.distance.table import Table
from tests._kernels.distance.brute_force import all_distances

ROWS = np.random.default_rng(0).normal(size=(60, 5))
GEOMETRY = Metric("euclidean").geometry(5)


def test_each_seed_is_the_farthest_from_those_before():
    distances = all_distances(ROWS, ROWS)
    expected = [30]
    while len(expected) < 9:
        expected.append(distances[expected].min(axis=0).argmax())

    seeds, radii, to_first, _ = farthest_first(Table(ROWS), GEOMETRY, 60, 9)
    assert_array_equal(seeds, expected)
    assert_allclose(radii, np.minimum.accumulate(distances[expected]).max(axis=1))
    assert_allclose(to_first, distances[30], atol=1e-200)


def test_traversal_ends_when_all_rows_are_covered():
    seeds, _, _, uncovered = farthest_first(Table(ROWS), GEOMETRY, 60, 60, 2.5)
    assert len(seeds) < 30
    assert len(uncovered) == 0
    assert all_distances(ROWS[seeds], ROWS).min(axis=0).max() <= 2.5
