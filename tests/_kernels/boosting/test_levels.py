"""The level grower, against the same definitions as the tree engine."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mlfast._boosting.growers import AnyTrees, ShallowTrees, bagged
from mlfast._boosting.samples import Samples
from mlfast._trees.growing import Targets
from mlfast.tree._rules import rules_for
from tests._trees.brute_force import Reference
from tests._trees.datasets import problem, uneven_weights


def grown(model, X, y, weights=None, bag=None, threads=2, grower=ShallowTrees):
    """Put the grower's tree into an estimator, and check the leaves that it reports."""
    model.fit(X[:2], y[:2]).__dict__.pop("tree_", None)
    rules = rules_for(model, "best", Targets(y[:, None], (), None))
    others = X[::3] + 0.01
    trees = grower(
        [Samples(X, y, weights), Samples(others, y[::3], None)], rules, threads
    )
    leaves, _ = trees.grow(y, bag, 0)
    model._forest = trees.take_trees()
    assert_array_equal(leaves, model.apply(np.vstack([X, others])))
    return model


@pytest.mark.parametrize("oddity", ["none", "weights", "bag", "both"])
@pytest.mark.parametrize("depth", [1, 4])
@pytest.mark.parametrize("rows", [2, 3, 9, 70, 700])
def test_splits_are_the_best(rows, depth, oddity):
    model, X, y = problem("squared", rows, width=9, max_depth=depth)
    weights = uneven_weights(rows) if oddity in ("weights", "both") else None
    bag = np.arange(rows) % 3 != 1 if oddity in ("bag", "both") else None
    reference = Reference(grown(model, X, y, weights, bag), X, y, bagged(weights, bag))
    reference.check_statistics()
    reference.check_splits()


@pytest.mark.parametrize(
    "limit",
    [
        {"min_samples_leaf": 40},
        {"min_samples_split": 900},
        {"min_weight_fraction_leaf": 0.06},
        {"min_impurity_decrease": 0.002},
        {},
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_long_tables_get_the_engines_trees(is_weighted, limit):
    model, X, y = problem("squared", 9001, width=11, max_depth=5, **limit)
    weights = uneven_weights(9001) + 0.01 if is_weighted else None
    expected = grown(model, X, y, weights, grower=AnyTrees).predict(X)
    for threads in (1, 2, 7):
        found = grown(model, X, y, weights, threads=threads).predict(X)
        assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-140), (0, 1e140)])
def test_the_scale_of_targets_changes_no_split(offset, unit):
    model, X, y = problem("squared", 900, max_depth=3)
    y = y.round(2)
    expected = grown(model, X, y).apply(X)
    assert_array_equal(grown(model, X, offset + unit * y).apply(X), expected)


def test_a_split_without_gain_may_lead_to_one():
    model, _, _ = problem("squared", 2, max_depth=2)
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]] * 5)
    y = 1.0 * (X[:, 0] != X[:, 1])
    assert_array_equal(grown(model, X, y).predict(X), y)
