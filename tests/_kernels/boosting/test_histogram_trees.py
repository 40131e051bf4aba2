import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from mlfast.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from tests._kernels.boosting.brute_force import check_last_round
from tests._trees.datasets import arrays_of, problem, uneven_weights


def boosting_problem(task, rows, width=5, missing=0.0, **parameters):
    _, X, y = problem(task, rows, width=width, missing=missing)
    make = (
        HistGradientBoostingRegressor
        if task == "squared"
        else HistGradientBoostingClassifier
    )
    defaults = {"max_iter": 2, "max_leaf_nodes": 12, "early_stopping": False}
    return make(**defaults | parameters), X, y


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("rows", [130, 2500])
@pytest.mark.parametrize("task", ["squared", "gini2", "gini5"])
def test_splits_are_the_best(task, rows, missing):
    model, X, y = boosting_problem(task, rows, missing=missing, min_samples_leaf=7)
    check_last_round(model.fit(X, y), X, y)


@pytest.mark.parametrize("width", [1, 2, 9, 17, 33, 41, 70, 165])
def test_every_width_of_pass_and_slab(width):
    model, X, y = boosting_problem("gini2", 400, width, max_leaf_nodes=5)
    check_last_round(model.fit(X, y), X, y)


@pytest.mark.parametrize("task", ["squared", "gini2"])
def test_weights_and_a_penalty(task):
    model, X, y = boosting_problem(task, 3000, l2_regularization=30.0, max_bins=40)
    weights = uneven_weights(3000) + 0.01
    check_last_round(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("leaves", [256, 257, None])
def test_many_leaves(leaves):
    model, X, y = boosting_problem(
        "squared", 2100, 3, min_samples_leaf=4, max_leaf_nodes=leaves
    )
    check_last_round(model.fit(X, y), X, y)


@pytest.mark.parametrize("task", ["squared", "gini2"])
def test_long_tables_empty_their_cells_in_time(task):
    """This also checks the root that squared error carries from tree to tree."""
    model, X, y = boosting_problem(task, 70_001, max_iter=6)
    check_last_round(model.fit(X, y), X, y, tolerance=0.02)


def test_huge_gradients_side_by_side_overflow_nothing():
    model, X, y = boosting_problem("squared", 50_000)
    y[:300] = np.where(X[:300, 0] > 0, 1e4, -1e4)
    check_last_round(model.fit(X, y), X, y, tolerance=0.02)


def mostly_zero(rng, rows):
    one_hot = rng.integers(40, size=(rows, 1)) == np.arange(40)
    thin = rng.normal(size=(rows, 30)) * (rng.random((rows, 30)) < 0.06)
    thin[:, :5][rng.random((rows, 5)) < 0.02] = np.nan
    X = np.hstack([one_hot, thin, rng.integers(3, size=(rows, 6)), np.zeros((rows, 1))])
    return X, np.nan_to_num(X, nan=3) @ rng.normal(size=77) + rng.normal(size=rows)


@pytest.mark.parametrize("rows", [700, 9000])
def test_bundles_and_sparse_rows_give_the_same_best_trees(rows):
    X, y = mostly_zero(np.random.default_rng(0), rows)
    model = HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=5)
    check_last_round(model.fit(X, y), X, y)
    expected = arrays_of(model)
    assert arrays_of(model.fit(sparse.csc_array(X), y)) == expected


@pytest.mark.parametrize("leaves", [31, 300])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_validation_rows_follow_the_trees_and_never_shape_them(container, leaves):
    X, y = mostly_zero(np.random.default_rng(0), 5000)
    X[4100::3, 40:] = np.nan  # also in columns that have no gaps in training
    training, held = container(X[:4100]), container(X[4100:])
    model = HistGradientBoostingRegressor(
        max_iter=4, max_leaf_nodes=leaves, min_samples_leaf=3
    )
    expected = arrays_of(model.fit(training, y[:4100]))
    model.fit(training, y[:4100], X_val=held, y_val=y[4100:])
    assert arrays_of(model) == expected
    losses = [np.mean((p - y[4100:]) ** 2) / 2 for p in model.staged_predict(held)]
    assert -model.validation_score_[1:] == pytest.approx(losses, rel=1e-12)


@pytest.mark.parametrize(
    ("task", "rows", "width"),
    [
        ("squared", 40_000, 5),
        ("gini2", 20_000, 40),
        ("gini5", 3000, 8),
        ("gini2", 900, 300),
    ],
)
def test_threads_change_nothing(monkeypatch, task, rows, width):
    model, X, y = boosting_problem(
        task, rows, width, 0.1, max_features=0.7, random_state=0
    )
    found = []
    for threads in (1, 2, 7):
        monkeypatch.setenv("MLFAST_NUM_THREADS", str(threads))
        found.append(arrays_of(model.fit(X, y)))
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("count", [3, 40, 255])
def test_one_split_separates_two_kinds_of_category(count):
    rng = np.random.default_rng(count)
    X = rng.integers(count + 1, size=(20_000, 2)) * 1.0
    y = rng.permutation(np.arange(count + 1) % 2)[X[:, 1].astype(int)]
    X[count == X] = np.nan
    model = HistGradientBoostingClassifier(
        max_iter=1, max_depth=1, learning_rate=1, categorical_features=[0, 1]
    )
    assert_array_equal(model.fit(X, y).predict(X), y)
