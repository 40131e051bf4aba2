import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mlfast._rows.gram_spectrum import gram_eigenpairs
from mlfast._rows.lapack import one_blas_thread
from mlfast._rows.matrix import DenseMatrix
from mlfast._rows.whole_numbers import whole_number_scatter

ROOTS = {
    "flat": lambda X: X,
    "graded": lambda X: X * np.logspace(-12, 12, len(X)),
    "low rank": lambda X: X[:3],
    "zero columns": lambda X: X * (np.arange(len(X)) % 3 > 0),
    "diagonal": lambda X: np.diag(np.arange(len(X)) % 4.0),
    "one-hot": lambda X: np.eye(len(X)) - 1 / len(X),
    "tiny": lambda X: X * 1e-140,
    "huge": lambda X: X * 1e140,
}


@pytest.mark.parametrize("kind", ROOTS)
@pytest.mark.parametrize("size", [64, 67, 262])
@pytest.mark.parametrize("count", [None, 1, 13, 40])
def test_eigenpairs(kind, size, count):
    with one_blas_thread:
        root = ROOTS[kind](np.random.default_rng(0).normal(size=(size, size)))
        gram = root.T @ root
        values, vectors = gram_eigenpairs(gram, count, 3)
        expected = np.linalg.eigvalsh(gram)[::-1][:count]
        error = 1e-13 * expected[0]
        assert_allclose(values, expected, rtol=0, atol=error)
        assert_allclose(vectors @ gram, values[:, None] * vectors, rtol=0, atol=error)
        assert_allclose(vectors @ vectors.T, np.eye(len(values)), atol=1e-12)
        assert_array_equal(gram_eigenpairs(gram, count, 1)[1], vectors)


def test_the_greatest_whole_numbers_are_multiplied_exactly():
    X = np.random.default_rng(0).choice([-362, -361, 361, 362], (3200, 128))
    X[::101] = 0  # the sampled rows, so that the origin is zero
    scatter = whole_number_scatter(DenseMatrix(X.astype(np.float64), 2))
    totals = X.sum(axis=0)
    assert_array_equal(scatter.products, X.T @ X - totals[:, None] * (totals / len(X)))
