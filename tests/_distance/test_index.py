"""The index gives a brute-force search's answer, whichever routes it chooses."""

import threading

import numpy as np
import pytest
from scipy import sparse

from mlfast._distance import Index, Metric
from tests._kernels.distance import brute_force
from tests._kernels.distance.brute_force import assert_identical, measured
from tests._kernels.distance.datasets import DATASETS, isotropic, mostly_zero
from tests.support.isolation import isolated

EUCLIDEAN = Metric("euclidean")


def check_index(index, queries, distances, k):
    skip_self = queries is None
    expected = brute_force.nearest(distances, k, skip_self)
    assert_identical(index.nearest(queries, k, 2), expected)
    radius = np.median(expected[0][:, -1])
    for by_distance in (False, True):
        assert_identical(
            index.within(queries, radius, 2, by_distance=by_distance),
            brute_force.within(distances, radius, by_distance, skip_self),
        )


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("width", [2, 12, 40])
def test_any_data(dataset, width):
    rng = np.random.default_rng([width, DATASETS.index(dataset)])
    metric = Metric(str(rng.choice(["euclidean", "euclidean", "manhattan", "cosine"])))
    values = dataset(rng, 1350, width)
    rows, queries = values[:1100], values[1100:]
    distances = measured(values, rows, metric.geometry(width))
    index = Index(rows, metric, 2)
    check_index(index, queries, distances[1100:], rng.integers(1, 200))
    expected = brute_force.nearest(distances[:1100], 4, skip_self=True)
    assert_identical(index.nearest(None, 4, 2), expected)


def test_many_queries_are_ordered_and_put_back():
    rng = np.random.default_rng(0)
    rows, queries = isotropic(rng, 500, 3), isotropic(rng, 2500, 3)
    distances = brute_force.all_distances(queries, rows)
    check_index(Index(rows, EUCLIDEAN, 2), queries, distances, 5)


@pytest.mark.parametrize("k", [1, 3, 50, 399])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_duplicates_with_ties_between_their_groups(k, container):
    rows = 1.0 * (np.random.default_rng(0).random((400, 20)) < 0.03)
    distances = brute_force.all_distances(rows, rows)
    index = Index(container(rows), EUCLIDEAN, 2)
    assert index._distinct is not None
    check_index(index, None, distances, k)
    check_index(index, container(rows[::3].copy()), distances[::3], k)


@pytest.mark.parametrize("rows_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("queries_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dataset", [isotropic, mostly_zero])
def test_formats_mix(rows_as, queries_as, dataset, monkeypatch):
    monkeypatch.setattr("mlfast._distance.index.DENSE_CHUNK_VALUES", 1)
    rng = np.random.default_rng(0)
    rows, queries = dataset(rng, 90, 30).astype(np.float32), dataset(rng, 600, 30)
    index = Index(rows_as(rows), EUCLIDEAN, 2)
    check_index(index, queries_as(queries), brute_force.all_distances(queries, rows), 6)


def test_precomputed_matrix():
    distances = np.random.default_rng(0).integers(30, size=(300, 300)) / 10
    index = Index(distances, Metric("precomputed"), 2)
    check_index(index, None, distances, 9)
    check_index(
        index, distances[:7].astype("f"), distances[:7].astype("f").astype("d"), 300
    )


def test_precomputed_graph_counts_stored_entries_only():
    parts = [3.0, 0, 1, 2, 2, 0, 5, 4], [2, 0, 1, 2, 0, 1, 2, 0], [0, 3, 6, 8]
    graph = sparse.csr_array(parts)
    index = Index(graph, Metric("precomputed"), 2)
    expected = [[0, 1], [0, 2], [4, 5]], [[0, 1], [1, 0], [0, 2]]
    assert_identical(index.nearest(graph, 2, 2), expected)
    with pytest.raises(ValueError, match="3 neighbors per samples are required"):
        index.nearest(graph, 3, 2)


@pytest.mark.parametrize("self_query", [False, True])
def test_a_budget_is_exact(self_query):
    rows = isotropic(np.random.default_rng(0), 500, 3)
    index, queries = Index(rows, EUCLIDEAN, 2), None if self_query else rows[:99]
    found = index.within(queries, 1.0, 2)
    assert_identical(index.within(queries, 1.0, 2, budget=len(found.indices)), found)
    assert index.within(queries, 1.0, 2, budget=len(found.indices) - 1) is None


def test_distances_beyond_float64_are_refused():
    rows = isotropic(np.random.default_rng(0), 100, 3) * 1e200
    with pytest.raises(ValueError, match="too large for float64"):
        Index(rows, Metric("sqeuclidean"), 2).nearest(None, 3, 2)


def test_only_the_distances_returned_need_be_finite():
    rows = np.repeat([[1.7e308], [-1.7e308]], 500, axis=0)
    index = Index(rows, EUCLIDEAN, 2)
    assert_identical(index.nearest(rows[:1], 3, 2), ([[0, 0, 0]], [[0, 1, 2]]))
    with pytest.raises(ValueError, match="too large for float64"):
        index.nearest(rows[:1], 501, 2)


@isolated
def test_threads_share_one_budget():
    """A budget for each of 32 threads would take 2 GB."""
    rows = np.random.default_rng(0).random((20_000, 2))
    threading.stack_size(1 << 19)  # stacks count against the child's memory
    assert Index(rows, EUCLIDEAN, 32).within(None, 2.0, 32, budget=4 << 20) is None


@isolated
def test_memory_does_not_grow_with_queries_times_rows():
    """These distances would take 13 GB, and the child is allowed 512 MB."""
    rows = isotropic(np.random.default_rng(0), 40_000, 20)
    distances, indices = Index(rows, EUCLIDEAN, 2).nearest(rows.copy(), 3, 2)
    assert (indices[:, 0] == np.arange(40_000)).all()
    assert not distances[:, 0].any()
