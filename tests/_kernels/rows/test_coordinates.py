"""Coordinate descent and ascent end where the conditions for an optimum hold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

from mlfast._kernels.rows import ascent, descent
from mlfast._rows.matrix import SparseMatrix


def assert_optimal(point, slopes, l1, positive):
    is_zero = point == 0
    assert 0 < is_zero.sum() < len(point)
    assert_allclose((slopes + l1 * np.sign(point))[~is_zero], 0, atol=1e-7)
    pulls = -slopes if positive else np.abs(slopes)
    assert (pulls <= l1 + 1e-7)[is_zero].all()
    assert not positive or point.min() == 0


@pytest.mark.parametrize("positive", [False, True])
def test_descent_with_a_hessian(positive):
    rng = np.random.default_rng(0)
    X, start = rng.normal(size=(40, 13)), rng.normal(size=13)
    point, slopes, l1 = np.zeros(13), start.copy(), np.full(13, 0.5)
    descent.with_hessian(point, slopes, l1, X.T @ X, positive, 1e-25, 1000)
    assert_allclose(slopes, start + X.T @ X @ point, atol=1e-12)
    assert_optimal(point, slopes, l1, positive)


@pytest.mark.parametrize(("outputs", "positive"), [(1, False), (1, True), (3, False)])
def test_descent_on_columns(outputs, positive):
    rng = np.random.default_rng(0)
    X = sparse.csc_array(rng.normal(size=(60, 9)) * (rng.random((60, 9)) < 0.4))
    masses = np.ascontiguousarray(
        special.softmax(rng.normal(size=(3, 60)), axis=0)[:outputs]
    )
    shares = masses if outputs > 1 else None
    hessian = 0.1 * np.eye(9 * outputs)
    for row, p in zip(X.toarray(), masses.T, strict=True):
        hessian += np.kron(
            np.diag(p) - np.outer(p, p) * (outputs > 1), np.outer(row, row)
        )
    size = len(hessian)
    point, start, l1 = np.zeros(size), rng.normal(size=size), np.full(size, 0.5)
    starts, full = X.indptr[:7].astype(np.int64), X[:, 6:].toarray(order="F").T
    parts = X.data, X.indices.astype(np.int32), starts, full
    descent.with_columns(
        point, start.copy(), l1, np.full(size, 0.1), *np.divmod(np.arange(size), 9),
        parts, masses, shares, (0, 0), positive, 1e-25, 1000,
    )  # fmt: skip
    assert_optimal(point, start + hessian @ point, l1, positive)


@pytest.mark.parametrize("classes", [2, 3, 50])
def test_ascent(classes):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(30, 80))
        * (rng.random((30, 80)) < 0.2)
        * rng.lognormal(size=(30, 1))
    )
    truth, weights = np.eye(classes)[rng.integers(classes, size=30)], rng.random(30)
    lanes, outputs = ascent.lanes_for(classes), 1 if classes == 2 else classes
    chances = np.pad(truth, [(0, 0), (0, lanes - classes)])
    logs, coef = 750 * (chances - 1), np.zeros((81, 1 if classes == 2 else lanes))
    rows, softness = SparseMatrix(sparse.csr_array(X), 1).rows, rng.uniform(0.5, 2, 81)
    order = np.tile(np.arange(30), 200)
    ascent.sweep(rows, order, weights, softness, classes, coef, chances, logs)
    Z, coef = np.column_stack([X, np.ones(30)]), coef[:, :outputs]
    scores = np.column_stack([np.zeros(30), Z @ coef])[:, -classes:]
    residuals = (special.softmax(scores, axis=1) - truth)[:, -outputs:]
    assert_allclose(coef / softness[:, None], -Z.T * weights @ residuals, atol=1e-9)
