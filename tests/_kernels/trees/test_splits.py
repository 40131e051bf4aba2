"""Every route through the split search finds what brute force finds."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor as StockTree

from mlfast.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests._trees.brute_force import Reference
from tests._trees.datasets import TASKS, arrays_of, problem, uneven_weights

SINGLE_OUTPUT = [task for task, (_, _, outputs) in TASKS.items() if outputs == 1]
VARIANTS = {
    "plain": {},
    "weights": {"is_weighted": True},
    "missing": {"missing": 0.15},
    "limits": {
        "is_weighted": True,
        "missing": 0.1,
        "min_samples_leaf": 4,
        "min_weight_fraction_leaf": 0.03,
    },
    "sparse": {"container": sparse.csr_array, "is_weighted": True},
}
needs_categories = pytest.mark.skipif(
    not hasattr(StockTree(), "categorical_features"), reason="needs scikit-learn 1.10"
)


def fit(task, rows, is_weighted=False, container=np.asarray, **options):
    model, X, y = problem(task, rows, **options)
    weights = uneven_weights(rows) if is_weighted else None
    X = container(X)
    return Reference(model.fit(X, y, sample_weight=weights), X, y, weights)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("task", TASKS)
def test_small_nodes(task, variant):
    reference = fit(task, 45, **VARIANTS[variant])
    reference.check_statistics()
    reference.check_splits()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("task", TASKS)
def test_large_nodes(task, variant):
    reference = fit(task, 640, max_depth=1, **VARIANTS[variant])
    reference.check_statistics()
    reference.check_splits()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_leaf_may_weigh_exactly_the_least_allowed(container):
    X, y = container(np.arange(1.0, 17)[:, None]), np.arange(16) >= 12
    model = DecisionTreeClassifier(min_weight_fraction_leaf=0.25).fit(X, y)
    assert model.tree_.n_node_samples.tolist() == [16, 12, 4]


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 8, 9, 16, 17, 33, 65, 129, 256, 257, 512])
@pytest.mark.parametrize("task", ["squared", "gini5"])
def test_every_size_of_sorting_network(task, rows):
    fit(task, rows, width=17, max_depth=1).check_splits()


@pytest.mark.parametrize("task", ["squared", "gini2", "gini5", "entropy5", "poisson"])
@pytest.mark.parametrize("variant", ["plain", "limits"])
def test_bounds_on_bins_never_hide_the_best_split(task, variant):
    # scikit-learn sorts all rows, and is exact on these float32 values.
    options = VARIANTS[variant].copy()
    weights = uneven_weights(6000) if options.pop("is_weighted", False) else None
    for seed in range(6):
        model, X, y = problem(task, 6000, seed, max_depth=1, **options)
        X = X.astype(np.float32)
        if seed % 2:
            np.random.default_rng(seed).shuffle(y)
        twin = model._stock_class(**model.get_params())
        found, best = (m.fit(X, y, weights).tree_ for m in (model, twin))
        assert found.impurity[1:] @ found.weighted_n_node_samples[1:] == pytest.approx(
            best.impurity[1:] @ best.weighted_n_node_samples[1:], rel=1e-11
        )


@pytest.mark.parametrize("task", ["squared", "gini5"])
def test_more_features_than_one_batch_of_histograms(task):
    model, X, y = problem(task, 600, width=5, max_depth=1)
    wide = np.hstack([np.random.default_rng(0).integers(3, size=(600, 130)), X])
    Reference(model.fit(wide, y), wide, y).check_splits()


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(("rows", "depth"), [(30, None), (600, 2)])
@pytest.mark.parametrize("task", ["squared", "poisson", "gini2", "gini5", "entropy5"])
def test_one_hot_columns(task, rows, depth, splitter):
    model, X, y = problem(task, rows, max_depth=depth, splitter=splitter)
    hot = [one_hot(X[:, j], 5) for j in range(5)]
    # Some columns are rarely low, and some rows are rare in more columns than others.
    hot = np.hstack([hot[0], 0.3 - hot[1], hot[2][:, 1:], *hot[3:]])
    X = np.hstack([X[:, 2:], hot]) if splitter == "best" else hot
    weights = uneven_weights(rows)
    reference = Reference(model.fit(X, y, weights), X, y, weights)
    reference.check_statistics()
    reference.check_splits()


@pytest.mark.parametrize("drawn", [11, 30])
@pytest.mark.parametrize("task", ["squared", "gini5", "entropy2"])
def test_drawn_one_hot_columns_split_as_they_do_when_sparse(task, drawn):
    model, X, y = problem(task, 600, max_features=drawn, min_samples_leaf=15)
    X = np.hstack([X[:, :2], *(one_hot(column, 8) for column in X.T)])
    dense, by_entries = (
        model.fit(rows, y, uneven_weights(600)).tree_
        for rows in (X, sparse.csr_array(X))
    )
    assert dense.node_count > 20
    assert dense.feature.tolist() == by_entries.feature.tolist()


def one_hot(column, levels):
    return np.eye(levels)[column.argsort().argsort() * levels // len(column)]


@pytest.mark.parametrize("rows", [60, 600])
@pytest.mark.parametrize("task", ["squared", "poisson", "gini2", "entropy2"])
def test_monotonic_constraints(task, rows):
    depth = None if rows < 100 else 2
    fit(task, rows, monotonic_cst=[1, -1, 0, 0, -1], max_depth=depth).check_splits()


@needs_categories
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("task", ["squared", "gini2", "entropy2"])
def test_categories_are_split_into_the_best_subsets(task, missing):
    options = {"categorical_features": [1, 3], "missing": missing, "max_depth": 4}
    reference = fit(task, 80, is_weighted=True, **options)
    assert 1 in reference.tree.feature
    reference.check_statistics()
    reference.check_splits()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("task", TASKS)
def test_random_splits_grow_a_consistent_tree(task, variant):
    reference = fit(task, 90, splitter="random", **VARIANTS[variant])
    reference.check_statistics()
    assert reference.tree.node_count > 5
    if variant != "limits" and task != "poisson":
        assert not reference.tree.impurity[reference.tree.children_left < 0].any()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("task", SINGLE_OUTPUT)
def test_random_splits_keep_the_best_of_their_draws(task, container):
    # With two values to a column, every threshold makes the same split.
    model, X, y = problem(task, 150, width=40, splitter="random", max_depth=2)
    X = container((X > 0.1) * np.where(np.arange(40) % 2, 1.0, -1.0))
    Reference(model.fit(X, y), X, y).check_splits()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_random_thresholds_are_uniform_over_the_range(container):
    X, y = container(np.array([[-1.0], [0], [3]])), [0, 1, 2]
    stump = DecisionTreeRegressor(splitter="random", max_depth=1)
    drawn = [
        stump.set_params(random_state=seed).fit(X, y).tree_.threshold[0]
        for seed in range(200)
    ]
    assert np.abs(np.sort(drawn) - np.linspace(-1, 3, 200)).max() < 0.45


@pytest.mark.parametrize("rows", [2, 30, 700])
def test_equal_gains_fall_to_each_feature_about_as_often(rows):
    X, y = np.tile(np.arange(rows)[:, None], 4), np.arange(rows) < rows // 2
    roots = [
        DecisionTreeClassifier(random_state=seed).fit(X, y).tree_.feature[0]
        for seed in range(120)
    ]
    assert np.bincount(roots, minlength=4).min() >= 15


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_drawing_goes_on_until_a_feature_varies(container, splitter):
    X, y = np.zeros((40, 50)), np.arange(40)
    X[:, 17] = y
    model = DecisionTreeRegressor(max_features=1, splitter=splitter).fit(
        container(X), y
    )
    assert model.get_n_leaves() == 40


@pytest.mark.parametrize("variant", ["plain", "missing", "sparse", "one-hot"])
@pytest.mark.parametrize(
    "options", [{}, {"splitter": "random"}, {"max_leaf_nodes": 50}, {"max_features": 6}]
)
@pytest.mark.parametrize("task", ["squared", "gini5", "entropy2"])
def test_the_tree_is_the_same_for_any_thread_count(task, options, variant, monkeypatch):
    missing = 0.15 * (variant == "missing")
    model, X, y = problem(task, 3000, width=14, missing=missing, **options)
    if variant == "one-hot":
        X = np.hstack([X[:, 1:], one_hot(X[:, 0], 20)])
    X = sparse.csr_array(X) if variant == "sparse" else X
    grown = []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("MLFAST_NUM_THREADS", threads)
        grown.append(arrays_of(model.fit(X, y, uneven_weights(3000))))
    assert grown[0] == grown[1] == grown[2]
