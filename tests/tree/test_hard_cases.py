"""Ordinary but awkward inputs, each checked against an independent answer."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mlfast.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests._trees.datasets import problem
from tests.support.isolation import isolated

EPOCH = 1.7e9  # a Unix time in seconds


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_splits_timestamps_seconds_apart():
    X, y = EPOCH + np.arange(60.0)[:, None], np.arange(60) >= 30
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)


@pytest.mark.parametrize("unit", [1e-9, 1e-250, 1e250])
def test_fits_tiny_and_huge_targets(rng, unit):
    X = rng.random((200, 2))
    model = DecisionTreeRegressor(max_depth=6).fit(X, unit * X[:, 0])
    assert_allclose(model.predict(X) / unit, X[:, 0], atol=0.02)


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_the_unit_of_weights_changes_nothing(rng, unit):
    model, X, y = problem("gini5", 700, max_depth=4)
    weights = rng.random(700)
    expected = model.fit(X, y, weights).predict_proba(X)
    assert_array_equal(model.fit(X, y, unit * weights).predict_proba(X), expected)
    assert model.tree_.weighted_n_node_samples[0] / unit == pytest.approx(weights.sum())


@pytest.mark.parametrize("task", ["squared", "gini2", "entropy5", "absolute"])
def test_weights_that_differ_beyond_rounding(rng, task):
    model, X, y = problem(task, 700)
    model.fit(X, y, sample_weight=10.0 ** rng.uniform(-30, 0, 700))
    assert_array_equal(model.predict(X), y)


def test_finds_step_in_offset_target(rng):
    X = rng.random((1000, 3))
    y = EPOCH + (X[:, 1] > 0.5)
    model = DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert_allclose(model.predict(X) - EPOCH, y - EPOCH, atol=1e-3)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("rows", [2, 40, 1000])
def test_splits_missing_from_constant(rows, splitter):
    y = np.arange(rows) % 2
    X = np.column_stack([np.where(y, np.nan, 7.0), np.full(rows, np.nan)])
    model = DecisionTreeClassifier(splitter=splitter).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_accepts_int64_sparse_indices_and_stored_zeros():
    model, X, y = problem("gini2", 200)
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    X.data[::7] = 0
    assert_array_equal(model.fit(X, y).predict(X.toarray()), y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [1, 600])
def test_nothing_to_split_on_gives_the_mean(container, rows):
    X, y = container(np.zeros((rows, 3))), np.arange(rows)
    model = DecisionTreeRegressor(max_features=2).fit(X, y)
    assert model.get_depth() == 0
    assert_allclose(model.predict(X), y.mean())
    assert_array_equal(model.feature_importances_, 0)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_a_class_for_every_row(rng):
    X, y = rng.random((1100, 2)), np.arange(1100)
    model = DecisionTreeClassifier(max_depth=3).fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, y) == model.get_n_leaves() / 1100


@isolated
def test_thousands_of_levels_deep():
    X, y = np.arange(4000.0)[:, None], np.arange(4000) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), y)
