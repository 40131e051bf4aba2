import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mlfast.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
from tests.support.estimators import skip_unless_accepted, stock_twin

pytestmark = pytest.mark.filterwarnings("error")

CLASSES = [BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB]
METHODS = ["predict_joint_log_proba", "predict_log_proba", "predict_proba"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rng, classes=3):
    codes = rng.integers(classes, size=300)
    X = rng.poisson(rng.random((classes, 6))[codes] + 0.3).astype(float)
    return X, np.array(list("cab"))[codes]


def assert_same_fit(found, expected, names):
    for name in names:
        if name.endswith("_") and not name.startswith("_") and name != "classes_":
            parts = getattr(found, name), getattr(expected, name)
            parts = map(np.hstack, parts) if isinstance(parts[1], list) else parts
            assert_allclose(*parts, rtol=1e-7, strict=True)


@pytest.mark.parametrize(
    "model",
    [
        *(make() for make in CLASSES),
        GaussianNB(priors=[0.1, 0.2, 0.7], var_smoothing=0),
        MultinomialNB(alpha=np.arange(1, 7), fit_prior=False),
        ComplementNB(norm=True, alpha=0.1),
        BernoulliNB(binarize=1, class_prior=[0.1, 0.2, 0.7]),
        CategoricalNB(min_categories=[2, 9, 3, 20, 1, 1], alpha=2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_against_scikit_learn(model, container, is_weighted, rng):
    skip_unless_accepted(model, container)
    X, y = table(rng)
    X, weights = container(X), rng.random(300) if is_weighted else None
    theirs = stock_twin(model).fit(X, y, weights)
    names = set(vars(theirs)) - ({"epsilon_"} if is_weighted else set())
    assert_same_fit(model.fit(X, y, weights), theirs, names)
    assert_array_equal(model.predict(X), theirs.predict(X), strict=True)
    for name in METHODS:
        for rows in (X, X[:1]):
            assert_allclose(
                getattr(model, name)(rows), getattr(theirs, name)(rows), atol=1e-7
            )


@pytest.mark.parametrize("make", CLASSES)
def test_batches_match_one_fit(make, rng):
    X, y = table(rng)
    X[100:, 1] *= 1e5 if make is GaussianNB else 2
    order, weights = y.argsort(), rng.random(300)
    model = make()
    for batch in np.split(order, [1, 40, 200]):
        model.partial_fit(X[batch], y[batch], list("bca"), weights[batch])
        assert np.isfinite(model.predict_proba(X[batch])).all()
    whole = make().fit(X, y, weights)
    assert_same_fit(model, whole, vars(whole))


@pytest.mark.parametrize("make", CLASSES)
def test_a_bad_batch_changes_nothing(make, rng):
    X, y = table(rng)
    with pytest.raises(ValueError, match="classes must be passed"):
        make().partial_fit(X, y)
    model = make().fit(X, y)
    before = model.predict_proba(X)
    for arguments, message in [
        ((X, np.full(300, "z")), "do not exist in the initial classes"),
        ((X, y, list("ab")), "not the same as on last call"),
        ((X[:, 1:], y), "5 features"),
        ((X * np.nan, y), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("make", [CategoricalNB, ComplementNB, MultinomialNB])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_negative_counts_are_refused(make, container):
    skip_unless_accepted(make(), container)
    with pytest.raises(ValueError, match="Negative values"):
        make().fit(container([[1, 0], [0, -1]]), [0, 1])


@pytest.mark.parametrize("make", [BernoulliNB, CategoricalNB, MultinomialNB])
def test_no_smoothing_gives_certainty(make):
    model = make(alpha=0).fit(np.eye(2), [0, 1])
    assert_array_equal(model.predict_proba(np.eye(2)), np.eye(2))
    assert model.predict_log_proba(np.eye(2))[0, 1] == -np.inf


def test_assigned_probabilities_are_followed():
    model = BernoulliNB().fit(np.eye(2), [0, 1])
    model.feature_log_prob_ = model.feature_log_prob_[::-1]
    assert_array_equal(model.predict(np.eye(2)), [1, 0])


@pytest.mark.parametrize("is_loaded", [False, True])
def test_edited_categories_are_followed(is_loaded):
    model = CategoricalNB().fit([[0], [1]], [0, 1])
    model = pickle.loads(pickle.dumps(model)) if is_loaded else model
    model.feature_log_prob_[0][1] += 10
    assert_array_equal(model.predict([[0], [1]]), [1, 1])
    model.feature_log_prob_[0] = np.log([[0.1, 0.9], [0.9, 0.1]])
    assert_array_equal(model.predict([[0], [1]]), [1, 0])


def test_a_batch_builds_on_assigned_moments(rng):
    X, y = table(rng)
    model, other = (GaussianNB(var_smoothing=0).fit(X[:n], y[:n]) for n in (50, 200))
    for name in ("class_count_", "theta_", "var_"):
        setattr(model, name, getattr(other, name))
    whole = GaussianNB(var_smoothing=0).fit(X, y)
    assert_same_fit(model.partial_fit(X[200:], y[200:]), whole, vars(whole))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_float32_value_is_not_above_itself(container):
    X = container(np.float32([[0.1, 0.2], [0.2, 0.1]] * 3))
    model = BernoulliNB(binarize=0.1).fit(X, [0, 1] * 3)
    assert_array_equal(model.feature_count_, [[0, 3], [3, 0]])
    assert_array_equal(model.predict(X), [0, 1] * 3)
    assert_array_equal(model.predict(X[1:2]), [1])


def test_a_large_count_does_not_swallow_the_smoothing():
    model = ComplementNB(alpha=1e-10).fit([[1e8, 0], [0, 1]], [0, 1])
    assert model.feature_log_prob_[0, 0] == pytest.approx(-np.log(1e-10))


def test_a_column_that_is_always_set_is_certain():
    sizes = np.arange(1, 200)
    model = BernoulliNB(alpha=0).fit(np.ones((sizes.sum(), 1)), sizes.repeat(sizes))
    assert_array_equal(model.feature_log_prob_, 0)


@pytest.mark.parametrize("make", [BernoulliNB, MultinomialNB])
@pytest.mark.parametrize(
    "columns", [[5, 0, 2], [2, 0, 2]], ids=["unsorted", "repeated"]
)
def test_entries_in_any_order(make, columns, rng):
    values = rng.integers(1, 4, 300)
    X = sparse.csr_array((values, columns * 100, np.arange(0, 301, 3)), (100, 6))
    dense, y = X.toarray(), rng.integers(3, size=100)
    options = {"binarize": 2} if make is BernoulliNB else {}
    assert_allclose(
        make(**options).fit(X, y).predict_proba(X),
        make(**options).fit(dense, y).predict_proba(dense),
    )
    assert_array_equal(X.indices, columns * 100)


@pytest.mark.parametrize("make", [BernoulliNB, MultinomialNB])
@pytest.mark.parametrize(
    ("part", "place", "value", "message"),
    [
        ("indices", 1, 3, "out of range"),
        ("indices", 1, -1, "out of range"),
        ("indptr", 0, 1, "does not match data"),
        ("indptr", 1, 3, "decreases"),
        ("indptr", 3, 4, "does not match data"),
        ("data", 2, np.nan, "NaN"),
        ("data", 2, np.inf, "infinity"),
    ],
)
def test_bad_sparse_queries_are_named(make, part, place, value, message):
    X = sparse.csr_array(np.eye(3))
    model = make().fit(X, [0, 0, 1])
    getattr(X, part)[place] = value
    with pytest.raises(ValueError, match=message):
        model.predict(X)


def test_constant_columns_give_the_priors():
    X, y = np.ones((40, 2)), np.repeat([0, 1], [10, 30])
    assert_allclose(GaussianNB().fit(X, y).predict_proba(X[:1]), [[0.25, 0.75]])


def test_float32_many_rows(rng):
    X = rng.normal(1013, 1, size=(1_000_000, 2)).astype(np.float32)
    model = GaussianNB().fit(X, np.arange(len(X)) % 2)
    assert_allclose(model.theta_[0], X[::2].mean(axis=0, dtype=float), rtol=1e-6)
    assert_allclose(model.var_[0], X[::2].var(axis=0, dtype=float), rtol=1e-6)


def test_timestamps_beside_a_weightless_outlier(rng):
    X, y = rng.normal(1.7e9, 1, (200, 1)), np.arange(200) % 2
    expected = GaussianNB().fit(X[2:], y[2:])
    X[:2] = 0
    model = GaussianNB().fit(X, y, np.arange(200) > 1)
    assert_allclose(model.var_, expected.var_)


def test_categories_out_of_range_are_named():
    model = CategoricalNB().fit([[0, 0], [1, 1]] * 5, [0, 1] * 5)
    with pytest.raises(ValueError, match="Column 1 holds the category 2"):
        model.predict([[1, 2]])
    with pytest.raises(ValueError, match=r"Column 0 would have 1e\+12 categories"):
        model.fit([[0], [1e12]], [0, 1])
