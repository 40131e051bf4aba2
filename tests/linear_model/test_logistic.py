import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model as stock
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from mlfast._sklearn.logistic import HAS_ALPHA
from mlfast.linear_model import LogisticRegression

pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def logistic(alpha=1.0, make=LogisticRegression, **options):
    strength = {"alpha": alpha} if HAS_ALPHA else {"C": 1 / alpha if alpha else np.inf}
    return make(**{"solver": "saga"} | strength | options)


def table(rng, shape, classes, density=1.0):
    X = rng.normal(0.5, 1, shape) * (rng.random(shape) < density)
    scores = X @ rng.normal(size=(shape[1], classes))
    y = (scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = range(classes)
    return X, y


def objective(model, X, y):
    logs = special.log_softmax(
        np.c_[np.zeros(len(y)), model.decision_function(X)][:, -len(model.classes_) :],
        axis=1,
    )
    return -logs[np.arange(len(y)), y].sum() + (model.coef_**2).sum() / 2


def assert_optimal(model, X, y, weights, alpha, ratio, tol):
    """Check the conditions for a minimum, on the mean loss."""
    outputs, coef = len(model.coef_), model.coef_
    scores = np.c_[np.zeros(len(y)), X @ coef.T + model.intercept_][
        :, -len(model.classes_) :
    ]
    residuals = special.softmax(scores, axis=1) - (y[:, None] == model.classes_)
    residuals = residuals[:, -outputs:].T * weights
    gradient = residuals @ X + alpha * (1 - ratio) * coef
    excess = np.abs(gradient + alpha * ratio * np.sign(coef)) - alpha * ratio * (
        coef == 0
    )
    assert excess.max() <= tol * weights.sum()
    if model.fit_intercept:
        assert np.abs(residuals.sum(axis=1)).max() <= tol * weights.sum()
    else:
        assert not model.intercept_.any()


@pytest.mark.parametrize(
    ("shape", "classes", "density"),
    [
        ((300, 5), 2, 1),
        ((300, 8), 4, 1),
        ((300, 40), 3, 0.1),
        ((40_000, 4), 2, 1),  # starts from a sample
        ((8000, 50), 2, 1),  # samples its Hessians
        ((500, 70), 10, 1),  # a block for each contrast
        ((60, 300), 3, 1),  # in the span of the rows
        ((200, 1300), 2, 0.02),  # dual ascent, or descent on columns
        ((200, 1300), 5, 0.02),
        ((7000, 3100), 2, 0.002),  # the diagonal alone
    ],
)
@pytest.mark.parametrize(
    ("ratio", "fit_intercept"), [(0, True), (0, False), (0.5, False), (1, True)]
)
def test_each_solver_reaches_the_minimum(
    shape, classes, density, ratio, fit_intercept, rng
):
    if shape[0] * shape[1] > 10**7:
        X = sparse.random_array(shape, density=density, rng=rng, format="csr")
        y = rng.integers(2, size=shape[0])
    else:
        X, y = table(rng, shape, classes, density)
        X = sparse.csr_array(X) if density < 1 else X
    weights = rng.random(len(y)) * (rng.random(len(y)) < 0.9)
    model = logistic(0.7, l1_ratio=ratio, fit_intercept=fit_intercept, tol=1e-7)
    assert_optimal(model.fit(X, y, weights), X, y, weights, 0.7, ratio, 1e-6)
    cold = model.n_iter_[0]
    model.set_params(warm_start=True, tol=1e-4).fit(X, y, weights)
    assert model.n_iter_[0] <= min(cold, 1)
    assert_optimal(model, X, y, weights, 0.7, ratio, 1e-4)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
@pytest.mark.parametrize("alpha", [0, 2])
def test_against_scikit_learn(classes, class_weight, alpha, rng):
    X, y = table(rng, (200, 4), classes)
    options = {"class_weight": class_weight, "solver": "newton-cg", "tol": 1e-10}
    weights = rng.random(200)
    ours = logistic(alpha, **options).fit(X, y, weights)
    theirs = logistic(alpha, stock.LogisticRegression, **options).fit(X, y, weights)
    for name in ("coef_", "intercept_", "classes_"):
        assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-7, strict=True
        )
    for name in ("decision_function", "predict", "predict_proba", "predict_log_proba"):
        assert_allclose(
            getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-7, strict=True
        )


@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize(
    ("shape", "density"), [((100, 4), 1), ((40, 200), 1), ((100, 1300), 0.02)]
)
def test_liblinear_penalises_the_intercept(ratio, shape, density, rng):
    X, y = table(rng, shape, 2, density)
    X, y[:20] = sparse.csr_matrix(X) if density < 1 else X, 1
    options = {
        "solver": "liblinear",
        "intercept_scaling": 2,
        "l1_ratio": ratio,
        "tol": 1e-8,
    }
    ours = logistic(**options).fit(X, y)
    theirs = logistic(
        make=stock.LogisticRegression, max_iter=10**4, random_state=0, **options
    ).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_unscaled_columns(classes, rng):
    Z, y = table(rng, (1000, 8), classes)
    units = np.array([1, 12, 3e4, 0.2, 150, 2e5, 5, 900])
    X = Z * units + np.r_[1.7e9, 3 * units[1:]]
    best = logistic(make=stock.LogisticRegression, solver="newton-cholesky", tol=1e-10)
    best.fit(X - X.mean(axis=0), y)
    found = objective(LogisticRegression().fit(X, y), X, y)
    assert found == pytest.approx(objective(best, X - X.mean(axis=0), y), rel=1e-6)


def test_rare_columns_and_classes(rng):
    X, y = table(rng, (30_000, 20), 3)
    X = np.c_[X, np.eye(30)[np.minimum(rng.geometric(0.3, len(X)), 29)]]
    y[X[:, 40] > 0] = 3
    X = X[:, X.any(axis=0)]
    X /= X.std(axis=0)
    model = LogisticRegression().fit(X, y)
    best = LogisticRegression(tol=1e-8).fit(X, y)
    assert_optimal(best, X, y, np.ones(len(y)), 1, 0, 1e-7)
    assert objective(model, X, y) == pytest.approx(objective(best, X, y), rel=1e-5)


def test_word_counts_with_huge_rows_and_rival_duplicates(rng):
    X = rng.poisson(rng.lognormal(3, 1.5, (400, 1)) / np.arange(1, 2001)).astype(float)
    X[1], X[2, 0] = X[0], 1e4
    y = np.arange(400) % 3
    model = LogisticRegression().fit(sparse.csr_array(X), y)
    best = LogisticRegression(tol=1e-8).fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(best, X, y), rel=1e-5)


def test_separable_rows_without_a_penalty(rng):
    X = rng.normal(size=(100, 3))
    model = logistic(0).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1
    assert np.isfinite(model.predict_log_proba(1e3 * X)).all()


@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("max_iter", [0, 1])
def test_running_out_of_iterations_warns(ratio, max_iter, rng):
    with pytest.warns(ConvergenceWarning, match="failed to converge"):
        model = logistic(max_iter=max_iter, l1_ratio=ratio).fit(
            *table(rng, (100, 3), 2)
        )
    assert model.n_iter_ == max_iter


def test_verbose_prints_each_iteration(rng, capsys):
    model = LogisticRegression(verbose=1).fit(*table(rng, (100, 3), 2))
    assert len(capsys.readouterr().out.splitlines()) == model.n_iter_


def test_sparse_coefficients_predict_alike(rng):
    X, y = table(rng, (100, 6), 3)
    model = logistic(10, l1_ratio=1).fit(X, y)
    coef, expected = model.coef_, model.predict_proba(X)
    assert_array_equal(model.sparsify().predict_proba(X), expected)
    assert_array_equal(model.densify().coef_, coef)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, [1, 1, 1], "only one class"),
        ({}, [0.5, 1, 2], "Unknown label type"),
        ({}, np.eye(3), "1d array"),
        ({"solver": "liblinear"}, [0, 1, 2], "does not support multiclass"),
        ({"solver": "lbfgs", "l1_ratio": 1}, [0, 1, 1], "supports only 'l2'"),
        ({"dual": True}, [0, 1, 1], "only dual=False"),
        ({"class_weight": {0: -1}}, [0, 1, 1], "Negative values"),
    ],
)
def test_bad_input(options, y, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**options).fit(np.eye(3), y)


def test_a_warm_start_needs_the_same_shape():
    model = LogisticRegression(warm_start=True).fit(np.eye(3), [0, 1, 1])
    with pytest.raises(ValueError, match="same columns and classes"):
        model.fit(np.eye(3), [0, 1, 2])


def test_parameters_saved_by_the_other_version_are_translated(rng):
    X, y = table(rng, (100, 4), 2)
    model = logistic(4, l1_ratio=1).fit(X, y)
    state = model.__getstate__()
    if HAS_ALPHA:
        del state["alpha"]
        state |= {"C": 0.25, "penalty": "l1", "l1_ratio": 0, "n_jobs": None}
        state |= {"dual": False, "intercept_scaling": 1}
    else:
        del state["penalty"], state["n_jobs"]
        state |= dict.fromkeys(["C", "dual", "intercept_scaling"], "deprecated")
        state |= {"alpha": 4, "solver": "auto"}
    loaded = LogisticRegression.__new__(LogisticRegression)
    loaded.__setstate__(state)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(clone(loaded).fit(X, y).coef_, model.coef_)


def test_many_separable_classes_in_mixed_units(rng):
    X, y = table(rng, (300, 130), 7, density=0.3)
    X, weights = X * 10.0 ** rng.integers(-4, 6, 130), rng.lognormal(0, 2, 300) * 1e3
    model = logistic().fit(X, y, weights)
    tight = logistic(tol=1e-9, max_iter=1000).fit(X, y, weights)
    assert_optimal(tight, X, y, weights, 1.0, 0.0, 1e-4)
    found, least = (
        (fit.coef_**2).sum() / 2 - weights @ fit.predict_log_proba(X)[range(300), y]
        for fit in (model, tight)
    )
    assert found <= least * (1 + 1e-5)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("classes", "fit_intercept"), [(2, False), (2, True), (3, True)]
)
def test_l1_on_many_nearly_parallel_columns(rng, convert, classes, fit_intercept):
    X, y = table(rng, (80, 400), classes)
    X += 30 * rng.normal(size=(80, 1))
    model = logistic(0.1, l1_ratio=0.5, fit_intercept=fit_intercept, tol=1e-8)
    assert_optimal(model.fit(convert(X), y), X, y, np.ones(80), 0.1, 0.5, 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_liblinear_intercept_with_many_columns(seed):
    X, y = table(np.random.default_rng(seed), (150, 600), 2, density=0.05)
    options = {"solver": "liblinear", "l1_ratio": 1, "tol": 1e-8, "max_iter": 1000}
    model = logistic(0.5, **options).fit(sparse.csr_array(X), y)
    model.coef_ = np.c_[model.coef_, model.intercept_]
    model.intercept_, model.fit_intercept = np.zeros(1), False
    assert_optimal(model, np.c_[X, np.ones(150)], y, np.ones(150), 0.5, 1.0, 1e-7)


def test_liblinear_gives_float64(rng):
    X, y = table(rng, (50, 3), 2)
    model = logistic(solver="liblinear").fit(X.astype(np.float32), y)
    assert model.coef_.dtype == model.intercept_.dtype == np.float64


def test_sparse_coefficients_stay_sparse_in_a_prediction(rng, monkeypatch):
    X, y = table(rng, (60, 400), 3, density=0.02)
    X[0] = 0
    X = sparse.csr_array(X)
    model = logistic(0.1, l1_ratio=1).fit(X, y)
    expected = model.predict_proba(X)
    assert_allclose(model.sparsify().predict_proba(X), expected)
    monkeypatch.setattr(model.coef_, "toarray", None, raising=False)
    for rows in (slice(0, 1), slice(0, 5)):
        assert_allclose(model.predict_proba(X[rows]), expected[rows])


@pytest.mark.parametrize(("alpha", "ratio"), [(1e-4, 0), (1e-4, 1), (0, 0)])
def test_separable_classes_with_far_outliers(rng, alpha, ratio):
    X = np.exp(4 * rng.normal(size=(3000, 5)))
    y = (X @ (np.eye(5, 4) + rng.normal(0, 0.2, (5, 4)))).argmax(axis=1)
    model = logistic(alpha, l1_ratio=ratio, max_iter=120).fit(X, y)
    assert model.score(X, y) > 0.998


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("ratio", [0, 1])
def test_one_class_holds_all_the_weight(seed, ratio):
    rng = np.random.default_rng(seed)
    X, y = table(rng, (8, 42), 2)
    model = logistic(100, l1_ratio=ratio).fit(X, y, rng.lognormal(size=8) * (y == 0))
    assert model.predict_proba(X)[:, 0].min() > 1 - 1e-9
