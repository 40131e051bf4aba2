import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model as stock
from sklearn.exceptions import ConvergenceWarning

from mlfast.linear_model import LinearRegression, Ridge

pytestmark = pytest.mark.filterwarnings("error")

EPOCH = 1.7e9
# Longley (1967): employment, then six strongly collinear economic series.
LONGLEY = np.array(
    [
        [60323, 83.0, 234289, 2356, 1590, 107608, 1947],
        [61122, 88.5, 259426, 2325, 1456, 108632, 1948],
        [60171, 88.2, 258054, 3682, 1616, 109773, 1949],
        [61187, 89.5, 284599, 3351, 1650, 110929, 1950],
        [63221, 96.2, 328975, 2099, 3099, 112075, 1951],
        [63639, 98.1, 346999, 1932, 3594, 113270, 1952],
        [64989, 99.0, 365385, 1870, 3547, 115094, 1953],
        [63761, 100.0, 363112, 3578, 3350, 116219, 1954],
        [66019, 101.2, 397469, 2904, 3048, 117388, 1955],
        [67857, 104.6, 419180, 2822, 2857, 118734, 1956],
        [68169, 108.4, 442769, 2936, 2798, 120445, 1957],
        [66513, 110.8, 444546, 4681, 2637, 121950, 1958],
        [68655, 112.6, 482704, 3813, 2552, 123366, 1959],
        [69564, 114.2, 502601, 3931, 2514, 125368, 1960],
        [69331, 115.7, 518173, 4806, 2572, 127852, 1961],
        [70551, 116.9, 554894, 4007, 2827, 130081, 1962],
    ]
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def exact_fit(X, y, alpha=0):
    """Solve the normal equations in rational arithmetic. The intercept is last."""
    Z = np.vectorize(Fraction)(np.column_stack([X, np.ones(len(X)), y]).astype(object))
    system = Z[:, :-1].T @ Z
    for j in range(X.shape[1]):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        system[j] /= system[j, j]
        others = np.arange(len(system)) != j
        system[others] -= np.outer(system[others, j], system[j])
    return system[:, -1].astype(float)


def reference_fit(X, y, alphas, weights, centred, positive):
    mean = np.average(X, axis=0, weights=weights) * centred
    offset = np.average(y, axis=0, weights=weights) * centred
    roots, coef = np.sqrt(weights)[:, None], []
    for alpha, target in zip(alphas, ((y - offset) * roots).T, strict=True):
        rows = np.vstack([(X - mean) * roots, alpha**0.5 * np.eye(X.shape[1])])
        right = np.append(target, np.zeros(X.shape[1]))
        solved = (
            optimize.nnls(rows, right)
            if positive
            else np.linalg.lstsq(rows, right, 1e-11)
        )
        coef.append(solved[0])
    return np.array(coef), offset - np.array(coef) @ mean


def problem(rng, shape, container):
    X = rng.normal(1, 1, shape)
    if container is not np.asarray:
        X *= rng.random(shape) < 5 / min(shape)
    weights = rng.random(len(X)) * (rng.random(len(X)) < 0.9)
    return X, X[:, :2] + rng.normal(3, 1, (len(X), 2)), weights


def test_longley():
    X, y = LONGLEY[:, 1:], LONGLEY[:, 0]
    for model, alpha in ((LinearRegression(), 0), (Ridge(1e-3), 1e-3)):
        model.fit(X, y)
        found = np.append(model.coef_, model.intercept_)
        assert_allclose(found, exact_fit(X, y, alpha), rtol=1e-11)


@pytest.mark.parametrize(
    ("degree", "tol"), [(5, 1e-11), (8, 1e-8), (11, 1e-6), (14, 1e-4)]
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_polynomials(degree, tol, container, rng):
    X = np.arange(41.0)[:, None] ** np.arange(1, degree + 1)
    y = np.sin(X[:, 0] / 7) + rng.normal(size=41) / 10
    model = LinearRegression().fit(container(X), y)
    assert_allclose(np.append(model.coef_, model.intercept_), exact_fit(X, y), rtol=tol)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(80, 6), (10, 20), (30, 60), (40, 310), (1040, 256)])
@pytest.mark.parametrize("centred", [True, False])
def test_against_a_dense_solve(shape, container, centred, rng):
    X, y, weights = problem(rng, shape, container)
    for model, alphas in (
        (LinearRegression(fit_intercept=centred, tol=1e-12), [0, 0]),
        (Ridge([0.5, 20], fit_intercept=centred, tol=1e-12), [0.5, 20]),
    ):
        model.fit(container(X), y, weights)
        coef, intercept = reference_fit(X, y, alphas, weights, centred, False)
        assert_allclose(model.coef_, coef, atol=1e-9)
        assert_allclose(model.intercept_, intercept, atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(80, 12), (20, 50)])
@pytest.mark.parametrize("centred", [True, False])
def test_positive(shape, container, centred, rng):
    X, y, weights = problem(rng, shape, container)
    model = Ridge([0.5, 20], fit_intercept=centred, positive=True, tol=1e-8)
    coef, _ = reference_fit(X, y, [0.5, 20], weights, centred, True)
    assert_allclose(model.fit(container(X), y, weights).coef_, coef, atol=1e-6)
    model = LinearRegression(fit_intercept=centred, positive=True).fit(X, y, weights)
    coef, intercept = reference_fit(X, y, [0, 0], weights, centred, True)
    best = weights @ (X @ coef.T + intercept - y) ** 2
    assert model.coef_.min() >= 0
    assert_allclose(weights @ (model.predict(X) - y) ** 2, best, atol=1e-7)


@pytest.mark.parametrize("shape", [(60, 5), (20, 50)])
@pytest.mark.parametrize("y_shape", [(), (1,), (3,)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("make", [LinearRegression, Ridge])
def test_attributes_are_scikit_learns(make, dtype, y_shape, shape, rng):
    X, y = (
        rng.normal(size=shape).astype(dtype),
        rng.normal(size=(shape[0], *y_shape)).astype(dtype),
    )
    ours = pickle.loads(pickle.dumps(make().fit(X, y)))
    theirs = getattr(stock, make.__name__)().fit(X, y)
    for name in ("coef_", "intercept_", "singular_", "rank_"):
        if hasattr(theirs, name):
            assert_allclose(
                getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True
            )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5, strict=True)


@pytest.mark.parametrize("is_collinear", [False, True])
def test_float32_products_do_not_show(is_collinear, rng):
    X = rng.normal(size=(2000, 48))
    X[:, 0] = X[:, 1] + X[:, 0] * (1e-4 if is_collinear else 3e-2)
    X, y = X.astype(np.float32), rng.normal(size=2000)
    expected = LinearRegression().fit(X.astype(float), y).coef_
    assert_allclose(LinearRegression().fit(X, y).coef_, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("centred", [False, True])
def test_iterative_solvers_reach_the_minimum(positive, centred, rng):
    X = sparse.random_array((350, 2100), density=0.01, rng=rng) * rng.lognormal(
        size=2100
    )
    y, weights = rng.normal(3, 1, (350, 2)), rng.random(350)
    model = Ridge([0.5, 20], fit_intercept=centred, positive=positive, tol=1e-8)
    residuals = (model.fit(X, y, weights).predict(X) - y).T * weights
    gradient = residuals @ X + [[0.5], [20]] * model.coef_
    assert_allclose(gradient[model.coef_ != 0], 0, atol=1e-4)
    assert gradient.min() > -1e-4
    assert (model.coef_.min() == 0) == positive
    assert_allclose(residuals.sum(axis=1) * centred, 0, atol=1e-9)


def test_wide_sparse_rows_get_minimum_norm(rng):
    X, y = sparse.random_array((320, 900), density=0.03, rng=rng), rng.normal(size=320)
    found = LinearRegression(tol=1e-10).fit(X, y).coef_
    assert_allclose(found, LinearRegression().fit(X.toarray(), y).coef_, atol=1e-8)


def test_one_hot_and_constant_columns(rng):
    X = np.column_stack(
        [np.eye(4)[rng.integers(4, size=300)], np.full(300, 0.1), rng.normal(size=300)]
    )
    y = rng.normal(size=(300, 1))
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 4
    assert_allclose(
        model.coef_, reference_fit(X, y, [0], np.ones(300), True, False)[0], atol=1e-12
    )


def test_a_large_tol_cuts_weak_directions(rng):
    X = rng.normal(size=(100, 1)) + 1e-4 * rng.normal(size=(100, 2))
    assert LinearRegression().fit(X, X[:, 0]).rank_ == 2
    model = LinearRegression(tol=1e-2).fit(X, X[:, 0])
    assert model.rank_ == 1
    assert_allclose(model.coef_, 0.5, atol=1e-3)


def test_running_out_of_iterations_warns(rng):
    X, y, _ = problem(rng, (400, 1400), sparse.csr_array)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = Ridge(max_iter=2, solver="lsqr").fit(sparse.csr_array(X), y)
    assert model.n_iter_.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": [1, 2]}, "Number of targets and number of penalties"),
        ({"alpha": [-1]}, "alpha must be finite and not negative"),
        ({"solver": "lbfgs"}, "only when positive=True"),
        ({"solver": "svd", "positive": True}, "does not support positive"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        Ridge(**options).fit(np.eye(3), [1, 2, 3])


def test_assigned_coefficients_predict():
    model = LinearRegression()
    model.coef_, model.intercept_ = [1, 2], 3
    assert model.predict([[1, 1]]) == 6


def test_columns_in_very_different_units(rng):
    X = rng.random((200, 2)) * [5e7, 1]  # a revenue and a share
    assert_allclose(
        LinearRegression().fit(X, X @ [2e-8, 3]).coef_, [2e-8, 3], rtol=1e-6
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_timestamp_column(container, rng):
    Z = rng.integers(100, size=(200, 20)) * (
        rng.random((200, 20)) < np.r_[1, [0.1] * 19]
    )
    coef = rng.normal(size=20)
    model = LinearRegression().fit(container(Z + EPOCH * np.eye(20)[0]), Z @ coef)
    assert_allclose(model.coef_, coef, rtol=1e-6)


def test_collinear_columns_get_minimum_norm(rng):
    celsius = rng.normal(15, 5, size=500)
    X, y = np.column_stack([celsius, celsius + 273.15]), celsius + rng.normal(size=500)
    model = LinearRegression().fit(X, y)
    assert_allclose(model.coef_, np.polyfit(celsius, y, 1)[0] / 2, rtol=1e-6)


def test_float32_many_rows(rng):
    X = (rng.normal(size=(500_000, 2)) * [100, 1] + [0, 2000]).astype(np.float32)
    y = (X @ [0.01, 1]).astype(np.float32)
    model = LinearRegression().fit(X, y)
    assert_allclose(model.coef_, [0.01, 1], rtol=1e-3)
    assert_allclose(model.predict(X), y, atol=0.05)


@pytest.mark.parametrize(("rows", "columns"), [(400, 30), (6000, 1500)])
def test_sparse_columns_in_different_units(rows, columns, rng):
    scale = np.logspace(0, 5, columns)
    Z = sparse.random_array((rows, columns), density=6 / columns, rng=rng)
    model = LinearRegression().fit(Z * scale, Z.sum(axis=1))
    assert_allclose(model.coef_ * scale, 1, rtol=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 6), (12, 25), (50, 100)])
def test_a_vanishing_penalty_gives_the_least_norm(rng, shape, convert):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    X[:, 0] = 3 * X[:, 1]
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), 1e-10)[0]
    assert_allclose(Ridge(1e-16).fit(convert(X), y).coef_, expected, atol=1e-11)


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
def test_many_targets_give_the_same_as_each_alone(rng, convert, options):
    X, weights = convert(rng.normal([0, 5, 1e3], size=(700, 3))), rng.random(700)
    Y = rng.normal(1e3, size=(700, 600))
    model = Ridge(**options).fit(X, Y, weights)
    for target in (0, 599):
        alone = Ridge(**options).fit(X, Y[:, target], weights)
        assert_allclose(model.coef_[target], alone.coef_, atol=1e-10)
        assert_allclose(model.predict(X)[:, target], alone.predict(X), atol=1e-8)


def test_memory_is_linear_in_the_count_of_targets(rng):
    X, Y = rng.normal(size=(20, 3)), rng.normal(size=(20, 4000))
    tracemalloc.start()
    try:
        model = LinearRegression().fit(X, Y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * Y.nbytes
    assert_allclose(model.coef_, stock.LinearRegression().fit(X, Y).coef_, atol=1e-12)


@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_positive_ridge_on_few_long_rows(rng, alpha):
    X, y, weights = rng.normal(1, size=(30, 400)), rng.normal(size=30), rng.random(30)
    weights[0] = 0
    roots = np.sqrt(weights)
    rows = (X - np.average(X, 0, weights)) * roots[:, None]
    right = np.append((y - np.average(y, 0, weights)) * roots, np.zeros(400))
    expected = optimize.nnls(np.vstack([rows, alpha**0.5 * np.eye(400)]), right)[0]
    model = Ridge(alpha, positive=True).fit(X, y, weights)
    assert_allclose(model.coef_, expected, atol=1e-9)


def test_as_many_rows_as_columns(rng):
    X, y = rng.normal(size=(40, 40)), rng.normal(size=40)
    model, expected = LinearRegression().fit(X, y), stock.LinearRegression().fit(X, y)
    assert model.rank_ == 39
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [40, 45, 100])
@pytest.mark.parametrize("decades", [0, 14])
def test_wide_rows_in_mixed_units(rng, dtype, width, decades):
    X = rng.normal(size=(40, width)) * np.logspace(-decades / 2, decades / 2, width)
    X[:, 0], y = EPOCH + 1e7 * rng.normal(size=40), rng.normal(size=40)
    X[-1], y[-1] = X[0], y[0]
    X = X.astype(dtype)
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 38
    assert_allclose(
        model.predict(X.astype(float)), y, atol=1e5 * np.finfo(dtype).eps ** 0.9
    )


def test_wide_float32_ridge_beside_a_timestamp(rng):
    X, y = rng.normal(size=(8, 32)).astype(np.float32), rng.normal(size=8)
    X[:, 0] = EPOCH + 1e7 * X[:, 0]
    expected = exact_fit(X.astype(float), y, alpha=1)
    assert_allclose(Ridge().fit(X, y).coef_, expected[:-1], rtol=1e-4)
