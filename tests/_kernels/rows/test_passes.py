"""Each pass of the rows engine against its formula in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

from mlfast._kernels.rows import predict, sums
from mlfast._kernels.rows.panel import Rows
from mlfast._rows.matrix import DenseMatrix, SparseMatrix

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "CSR": sparse.csr_array,
}
# Around the sizes of vectors, panels, strips and chunks, and enough for many tasks.
SHAPES = [(1, 1), (3, 2), (33, 7), (130, 25), (6000, 9), (70, 230), (800, 128)]


def cases(layouts=tuple(LAYOUTS)):
    return pytest.mark.parametrize(
        ("shape", "layout", "dtype"),
        [
            (shape, layout, (np.float32, np.float64)[(i + j) % 2])
            for i, shape in enumerate(SHAPES)
            for j, layout in enumerate(layouts)
        ],
    )


dense_cases = cases(("C", "Fortran", "strided"))


def make(shape, layout, dtype, threads=2):
    rng = np.random.default_rng(shape)
    X = rng.normal(1, 2, shape).astype(dtype)
    if layout == "CSR":
        X *= rng.random(shape) < 0.15
    kind = SparseMatrix if layout == "CSR" else DenseMatrix
    return rng, X.astype(np.float64), kind(LAYOUTS[layout](X), threads)


def assert_close(found, expected, tol=1e-12):
    assert_allclose(found, expected, rtol=0, atol=tol * (1 + np.abs(expected).max()))


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


@cases()
def test_losses_and_gradients(shape, layout, dtype):
    rng, X, matrix = make(shape, layout, dtype)
    shift, weights = rng.normal(size=shape[1]), rng.random(shape[0])
    Z = with_ones(X - shift)
    for outputs in (1, 3, 4, 5, 14, 53):
        model = rng.normal(size=(outputs, shape[1] + 1))
        scores, targets = Z @ model.T, rng.normal(size=(shape[0], outputs))
        slope = matrix.slope(model, shift, targets, weights)
        assert_close(slope.loss, weights @ ((scores - targets) ** 2).sum(axis=1) / 2)
        assert_close(slope.gradient, (scores - targets).T * weights @ Z)
        assert_close(matrix.transposed_product(targets, shift), targets.T @ Z)

        codes = rng.integers(max(outputs, 2), size=shape[0])
        full = np.column_stack([0 * scores, scores]) if outputs == 1 else scores
        logs, truth = special.log_softmax(full, axis=1), np.eye(full.shape[1])[codes]
        written = np.empty_like(scores)
        slope = matrix.slope(model, shift, codes, None, written)
        assert_close(written, scores)
        assert_close(slope.loss, -(logs * truth).sum())
        assert_close(slope.gradient, (np.exp(logs) - truth).T[-outputs:] @ Z)


@cases()
def test_gram(shape, layout, dtype):
    rng, X, matrix = make(shape, layout, dtype)
    shift, extras = rng.normal(size=shape[1]), rng.normal(size=(shape[0], 2))
    Z = with_ones(np.column_stack([X - shift, extras]))
    assert_close(matrix.gram(shift, extras=extras), Z.T @ Z)
    chosen = np.arange(0, shape[0], 2)
    for count in (1, 3):
        factors = rng.random((len(chosen), count))
        K = (factors[:, :, None] * Z[chosen, None]).reshape(len(chosen), -1)
        for typical, tol in ((None, 1e-12), (rng.lognormal(size=Z.shape[1]), 1e-6)):
            found = matrix.gram(
                shift, factors, extras=extras, chosen=chosen, typical=typical
            )
            assert_close(found, K.T @ K, tol)


@cases()
def test_products_over_rows(shape, layout, dtype):
    rng, X, matrix = make(shape, layout, dtype)
    shares, factors = np.full(len(X), 1 / len(X)), rng.normal(size=(len(X), 3))
    mean, scales = X.mean(axis=0), rng.random((2, shape[1]))
    C = X - mean
    assert_close(matrix.row_gram_product(factors, mean, shares), C @ (C.T @ factors))
    assert_close(matrix.row_squares(mean, scales), C**2 @ scales.T)
    if layout != "CSR" and len(X) < 2000:
        assert_close(matrix.row_gram(mean), C @ C.T)
        assert_close(matrix.row_gram(mean, 2.0), C @ C.T, 1e-6)


@cases()
def test_sums_by_class(shape, layout, dtype):
    rng, X, matrix = make(shape, layout, dtype)
    codes, weights = rng.integers(3, size=len(X)), rng.random(len(X))
    members = np.eye(4)[codes].T * weights
    totals, has_negative = matrix.class_sums(4, codes, weights, None)
    assert_close(totals, members @ X)
    assert has_negative == (X < 0).any()
    assert_close(matrix.class_sums(4, codes, weights, 0.5)[0], members @ (X > 0.5))
    moments = matrix.moments(4, codes, weights)
    assert_close(moments.weights, members.sum(axis=1))
    assert_close(moments.means * moments.weights[:, None], members @ X)
    assert_close(moments.squares, members @ (X - moments.means[codes]) ** 2)
    assert_array_equal(matrix.ranges().low, X.min(axis=0))
    assert_array_equal(matrix.ranges().high, X.max(axis=0))


@cases()
def test_linear_answers(shape, layout, dtype):
    rng, X, matrix = make(shape, layout, dtype)
    for outputs in (1, 5, 26, 97):
        coef, intercept = rng.normal(size=(outputs, shape[1])), rng.normal(size=outputs)
        scores = X @ coef.T + intercept
        full = np.column_stack([0 * scores, scores]) if outputs == 1 else scores
        expected = {
            "scores": scores,
            "class": full.argmax(axis=1),
            "probability": special.softmax(full, axis=1),
            "log probability": special.log_softmax(full, axis=1),
        }
        for answer, values in expected.items():
            found, _ = matrix.answer(coef, intercept, answer, against_zero=outputs == 1)
            assert_close(found, values)
        found, _ = matrix.answer(coef, intercept, threshold=1.0, single=True)
        assert found.dtype == np.float32
        assert_close(matrix.answer(coef, intercept, single=True)[0], scores, 1e-6)
        assert_close(found, (X > 1) @ coef.T + intercept, 1e-6)


def test_probabilities_keep_their_digits_far_into_the_tail():
    scores = np.linspace(-700, 700, 4001)[:, None]
    found, _ = predict.from_scores(scores, "probability", True, False, 1)
    assert_allclose(found, special.expit(np.hstack([-scores, scores])), rtol=2e-15)
    found, _ = predict.from_scores(
        np.array([[-np.inf, 0, -1e9]]), "probability", False, False, 1
    )
    assert_array_equal(found, [[0, 1, 0]])


@dense_cases
def test_gaussian_scores(shape, layout, dtype):
    rng, X, matrix = make(shape, layout, dtype)
    means, variances = (
        rng.normal(size=(3, shape[1])),
        rng.lognormal(3, 4, (3, shape[1])),
    )
    priors = np.array([0.2, 0.3, 0.5])
    found, _ = predict.gaussian(
        Rows(matrix.values), means, variances, priors, "scores", False, 2
    )
    densities = stats.norm.logpdf(X[:, None], means, np.sqrt(variances))
    assert_allclose(found, densities.sum(axis=2) + np.log(priors), rtol=1e-11)


@dense_cases
def test_categories(shape, layout, dtype):
    rng = np.random.default_rng(shape)
    sizes = rng.integers(1, 6, shape[1])
    X, starts = rng.integers(sizes, size=shape), np.append(0, sizes.cumsum())
    rows, codes = Rows(LAYOUTS[layout](X.astype(dtype))), rng.integers(5, size=len(X))
    expected = np.zeros((5, starts[-1]))
    np.add.at(expected, (codes[:, None], X + starts[:-1]), 1)
    assert_array_equal(sums.category_counts(rows, starts, 5, codes, None, 2), expected)
    table, priors = rng.normal(size=(starts[-1], 5)), rng.normal(size=5)
    found, is_finite = predict.categorical(rows, table, starts, priors, "scores", 2)
    assert is_finite
    assert_close(found, table[X + starts[:-1]].sum(axis=1) + priors)
    unknown = Rows(sizes[None].astype(dtype))
    assert not predict.categorical(unknown, table, starts, priors, "scores", 2)[1]


@dense_cases
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_value_that_is_not_finite_shows(shape, layout, dtype, value):
    _, _, matrix = make(shape, layout, dtype)
    matrix.values[-1, -1] = value
    assert not matrix.is_finite()
    for threshold in (None, 0.0):
        assert not matrix.answer(
            np.zeros((2, shape[1])), np.zeros(2), threshold=threshold
        )[1]


@pytest.mark.parametrize("layout", ["C", "CSR"])
@pytest.mark.parametrize("shape", [(20_000, 20), (1500, 340)])
def test_threads_change_no_bit(shape, layout):
    def results(threads):
        rng, X, matrix = make(shape, layout, np.float64, threads)
        codes, shift = rng.integers(3, size=len(X)), X[0].copy()
        slope = matrix.slope(rng.normal(size=(3, shape[1] + 1)), shift, codes, None)
        moments = matrix.moments(3, codes, None)
        return slope.loss, slope.gradient, matrix.gram(shift), moments.squares

    for alone, together in zip(results(1), results(5), strict=True):
        assert_array_equal(alone, together)
