"""Routes are judged by the work that they count, so their choice needs no clock."""

import numpy as np
import pytest

from mlfast._distance import Index, Metric
from mlfast._distance.finder import Finder
from mlfast._distance.routes import CellRoute, ProjectedRoute, TreeRoute
from tests._kernels.distance import datasets
from tests._kernels.distance.brute_force import assert_identical, measured, nearest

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


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dimension", [4, 9])
def test_a_decaying_spectrum_is_projected(dimension, metric):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30_000, dimension)) @ rng.normal(size=(dimension, 200))
    rows += 0.05 * rng.normal(size=rows.shape)
    index = Index(rows, Metric(metric), 2)
    distances, indices = index.nearest(rows, K, 2)
    assert isinstance(index._all._chosen[1], ProjectedRoute)
    everything = measured(rows[:100], rows, Metric(metric).geometry(200))
    assert_identical((distances[:100], indices[:100]), nearest(everything, K))
