"""Ordinary but awkward inputs, each checked against an independent answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mlfast.neighbors import KNeighborsClassifier, NearestNeighbors
from tests.support.isolation import isolated

EPOCH = 1.7e9  # a Unix time in seconds


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def all_distances(X):
    difference = X[:, None].astype(float) - X[None].astype(float)
    return np.sqrt((difference**2).sum(axis=2))


def assert_exact_neighbors(X):
    found, indices = NearestNeighbors().fit(X).kneighbors(X)
    exact = all_distances(X)
    nearest = np.sort(exact, axis=1)[:, :5]
    assert_allclose(np.take_along_axis(exact, indices, axis=1), nearest, rtol=1e-12)
    assert_allclose(found, nearest, rtol=1e-12)


def test_timestamp_column(rng):
    X = rng.normal(size=(200, 20))
    X[:, 0] += EPOCH
    assert_exact_neighbors(X)


def test_float32_map_coordinates(rng):
    X = rng.uniform(0, 500, size=(400, 2)) + np.array([450_000, 5_400_000])
    assert_exact_neighbors(X.astype(np.float32))


@pytest.mark.parametrize("unit", [1, 10])
def test_ties_do_not_depend_on_algorithm(rng, unit):
    X, y = rng.integers(1, 6, size=(500, 3)) / unit, rng.integers(2, size=500)
    brute = KNeighborsClassifier(algorithm="brute").fit(X, y).predict(X)
    tree = KNeighborsClassifier(algorithm="kd_tree").fit(X, y).predict(X)
    assert_array_equal(tree, brute)


def test_string_labels_with_manhattan_distance(rng):
    X = rng.normal(size=(60, 20)) + np.repeat([0, 9], 30)[:, None]
    y = np.repeat(["cold", "warm"], 30)
    assert_array_equal(KNeighborsClassifier(p=1).fit(X, y).predict(X), y)


def test_sparse_rows_with_repeated_entries(rng):
    # Repeated column indices within a row stand for their sum.
    columns = rng.integers(8, size=600)
    X = sparse.csr_array((rng.random(600), columns, np.arange(0, 601, 10)))
    found, _ = NearestNeighbors().fit(X).kneighbors(X)
    assert_allclose(found, np.sort(all_distances(X.toarray()))[:, :5], atol=1e-6)


@isolated
def test_mostly_duplicate_rows():
    X = np.random.default_rng(0).integers(2, size=(200_000, 2)).astype(float)
    found, _ = NearestNeighbors().fit(X).kneighbors(X)
    assert not found.any()
