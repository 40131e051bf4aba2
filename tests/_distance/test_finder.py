"""Routes are judged by the work that they count, so their choice needs no clock."""

import numpy as np
import pytest

from mlfast._distance import Metric
from mlfast._distance.finder import Finder
from mlfast._distance.routes import CellRoute, TreeRoute
from tests._kernels.distance import datasets

K = 5


def search(rows, batches):
    """Return the chosen route, and how many distances its last search's work equals."""
    finder = Finder(rows, Metric("euclidean").geometry(rows.shape[1]), 2, K)
    for queries in batches:
        found = finder.search(queries, 2, False, K, lambda s, _: s.probe_nearest(K))
        found.nearest(K)
    return finder._chosen[1], found.cost[0] / (25 + rows.shape[1] / 2)


@pytest.mark.parametrize("width", [3, 12, 50])
@pytest.mark.parametrize(
    "dataset",
    [
        datasets.isotropic,
        datasets.clustered,
        datasets.tight_and_far_apart,
        datasets.outliers,
        datasets.timestamps,
        datasets.mixed_units,
    ],
)
def test_no_data_costs_a_tenth_of_brute_force(dataset, width):
    values = dataset(np.random.default_rng(0), 25_000, width)
    assert search(values[:20_000], [values[20_000:]])[1] < 2000


def test_wide_clusters_get_cells():
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 6, (90, 60))[rng.integers(90, size=9000)]
    rows += rng.normal(size=rows.shape)
    assert isinstance(search(rows, [rows])[0], CellRoute)


def test_a_stream_of_single_queries_finds_a_better_route_too():
    rng = np.random.default_rng(0)
    rows = datasets.isotropic(rng, 5000, 3) * 1e-4
    rows += 1e6 * rng.integers(2, size=(5000, 1))
    route, work = search(rows, np.split(rows[:100], 100))
    assert isinstance(route, TreeRoute)
    assert work < 300
