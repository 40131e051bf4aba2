"""Batches, walks and single rows all give the bits of a plain descent."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from mlfast import ensemble
from tests._kernels.boosting.brute_force import scores_by_hand
from tests._trees.datasets import problem


def assert_all_ways_agree(model, X):
    expected = scores_by_hand(model, X)
    for count in (1, 2, 24, 25, 129, 513, len(X)):
        for layout in (np.asarray, np.asfortranarray):
            assert_array_equal(
                model._raw_predict(layout(X[-count:])), expected[-count:]
            )
    assert_array_equal(list(model._staged_raw_predict(X))[-1], expected)
    rows = np.concatenate([model.predict(row[None]) for row in X[:30]])
    assert_array_equal(rows, model.predict(X)[:30], strict=True)
    assert_array_equal(model.predict(X[:9]), rows[:9], strict=True)
    return expected


@pytest.mark.parametrize("leaves", [2, 31, 256, 300])
@pytest.mark.parametrize("task", ["squared", "gini2", "gini5"])
def test_histogram_trees(task, leaves):
    _, X, y = problem(task, 1500, missing=0.1)
    name = "HistGradientBoosting" + ("Regressor" if task == "squared" else "Classifier")
    model = getattr(ensemble, name)(
        max_iter=5, max_leaf_nodes=leaves, min_samples_leaf=2
    )
    model.fit(X, y)
    forks = model._forest.nodes[model._forest.nodes["child"] != 0][:200]
    X[np.arange(len(forks)), forks["feature"]] = forks["threshold"]
    X[-40::3, 4], X[-41::3, 0], X[-42::3, 2] = np.nan, np.inf, -np.inf
    expected = assert_all_ways_agree(model, X)
    assert_array_equal(model._raw_predict(sparse.csr_array(X)), expected)
    assert_all_ways_agree(model, X.astype(np.float32).astype(float))


def test_more_thresholds_in_a_column_than_a_byte_can_rank():
    _, X, y = problem("squared", 2000, width=1)
    model = ensemble.GradientBoostingRegressor(n_estimators=41, max_depth=7).fit(X, y)
    assert len(np.unique(model._forest.nodes["threshold"])) > 2 * 254
    assert_all_ways_agree(model, X)


def test_categories():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.integers(255, size=9000), rng.random(9000), rng.integers(3, size=9000)]
    )
    y = rng.normal(size=255)[X[:, 0].astype(int)] * X[:, 2] + X[:, 1]
    X[::7, 0] = np.nan
    model = ensemble.HistGradientBoostingRegressor(
        max_iter=6, categorical_features=[0, 2]
    )
    model.fit(X, y)
    X[::5, 2] = np.nan
    assert_all_ways_agree(model, X)
