"""The reference distance against its definition and against exact arithmetic."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

from mlfast._distance import Metric
from tests._kernels.distance.brute_force import all_distances, measured


def distances(queries, rows, *metric):
    return measured(queries, rows, Metric(*metric).geometry(rows.shape[1]))


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_summation_order_at_every_width(name, dtype):
    rng = np.random.default_rng(0)
    for width in [*range(1, 35), 300]:
        rows = rng.normal(size=(12, width)).astype(dtype)
        assert_array_equal(distances(rows, rows, name), all_distances(rows, rows, name))


@pytest.mark.parametrize("width", [3, 8, 21, 128])
def test_bits_equal_numpy_up_to_128_columns(width):
    rows = np.random.default_rng(0).normal(size=(20, width))
    expected = np.sqrt(((rows[:, None] - rows) ** 2).sum(axis=2))
    assert_array_equal(distances(rows, rows, "euclidean"), expected)


@pytest.mark.parametrize("p", [0.3, 1, 1.5, 1.7, 2, 3, 4, 12.3, np.inf])
@pytest.mark.parametrize("weighted", [False, True])
def test_minkowski_equals_scipy(p, weighted):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 19)) * (rng.random((30, 19)) < 0.7)
    weights = rng.random(19) * (np.arange(19) % 5 > 0) if weighted else None
    expected = cdist(rows, rows, "minkowski", p=p, w=weights)
    assert_allclose(
        distances(rows, rows, "minkowski", p, weights), expected, rtol=1e-13
    )


@pytest.mark.parametrize("p", [0.5, 2, 3, 80.5, 2000])
@pytest.mark.parametrize("unit", [1e-305, 1e-160, 1e-3, 1e160, 1e300])
def test_minkowski_neither_overflows_nor_underflows(p, unit):
    rows = np.random.default_rng(0).normal(size=(2, 11)) * unit
    with localcontext(prec=40, Emax=10**7, Emin=-(10**7)):
        powers = (abs(Decimal(a) - Decimal(b)) ** Decimal(p) for a, b in rows.T)
        exact = float(sum(powers) ** (1 / Decimal(p)))
    assert_allclose(distances(rows, rows, "minkowski", p)[0], [0, exact], rtol=1e-12)


@pytest.mark.parametrize(
    "metric", [("chebyshev",), ("minkowski", 3), ("minkowski", 1.7)]
)
def test_sparse_rows_have_the_dense_bits(metric):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 61)) * (rng.random((30, 61)) < 0.2)
    csr = sparse.csr_array(rows)
    assert_array_equal(distances(csr, csr, *metric), distances(rows, rows, *metric))


@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_cosine_equals_scikit_learn_at_any_magnitude(unit):
    rows = np.random.default_rng(0).normal(size=(30, 13))
    rows[3] = 0
    expected = cosine_distances(rows, rows.copy())
    assert_allclose(distances(rows * unit, rows, "cosine"), expected, atol=1e-14)


def test_cosine_keeps_small_angles_and_exact_ties():
    rows = np.array([[3, 0, 0], [3, 3e-9, 0], [0, 0.7, 0.1], [0, 0, 0]])
    found = distances(rows[:1], rows, "cosine")[0]
    assert_array_equal(found[[0, 2, 3]], [0, 1, 1])
    assert found[1] == pytest.approx(5e-19, rel=1e-12, abs=0)


def test_haversine_equals_scikit_learn():
    rows = np.random.default_rng(0).uniform(-1, 1, (40, 2)) * [np.pi / 2, np.pi]
    expected = haversine_distances(rows)
    assert_allclose(distances(rows, rows, "haversine"), expected, rtol=1e-13)


def test_haversine_keeps_small_distances_past_a_pole():
    rows = np.array([[1.0, 0.5], [np.pi - 1 - 1e-10, 0.5 + np.pi]])
    assert distances(rows, rows, "haversine")[0, 1] == pytest.approx(1e-10, rel=1e-5)
