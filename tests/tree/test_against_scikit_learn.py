"""Where no gains tie, a tree is scikit-learn's, and its tools give the same answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier
from sklearn.inspection import partial_dependence
from sklearn.tree import export_graphviz, export_text

from mlfast import FallbackWarning
from mlfast.ensemble import RandomForestClassifier
from mlfast.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests._kernels.trees.test_splits import needs_categories
from tests._trees.datasets import problem, uneven_weights
from tests.support.estimators import stock_twin


def fitted_pair(task, **options):
    model, X, y = problem(task, 400, **{"min_samples_leaf": 12} | options)
    X, weights = X.round(3), uneven_weights(400)
    return model.fit(X, y, weights), stock_twin(model).fit(X, y, weights), X, y


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 0.1},
        {"min_weight_fraction_leaf": 0.08},
        {"min_impurity_decrease": 0.009},
        {"ccp_alpha": 0.009},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "task", ["squared_outputs", "poisson", "gini5", "entropy_outputs"]
)
def test_limits_and_pruning(task, options):
    ours, theirs, X, _ = fitted_pair(task, **options)
    queries = X + np.random.default_rng(0).normal(size=X.shape).round(3) / 2
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 1
    assert ours.get_depth() == theirs.get_depth()
    method = "predict_proba" if hasattr(ours, "classes_") else "predict"
    assert_allclose(getattr(ours, method)(queries), getattr(theirs, method)(queries))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.5}], ids=str)
def test_class_weights(class_weight):
    ours, theirs, X, _ = fitted_pair("gini5", class_weight=class_weight)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("task", ["squared", "gini2"])
def test_monotonic_values(task):
    ours, theirs, X, _ = fitted_pair(task, monotonic_cst=[1, -1, 0, 0, 1], max_depth=4)
    assert_allclose(*(m.tree_.value[m.apply(X)] for m in (ours, theirs)), atol=1e-12)


@pytest.mark.parametrize("task", ["squared", "entropy5"])
def test_pruning_path(task):
    ours, theirs, X, y = fitted_pair(task)
    found, expected = (
        model.cost_complexity_pruning_path(X, y, uneven_weights(400))
        for model in (ours, theirs)
    )
    assert_allclose(found.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    assert_allclose(found.impurities, expected.impurities)
    pruned = (ours.set_params(ccp_alpha=alpha) for alpha in found.ccp_alphas)
    leaves = [tree.fit(X, y, uneven_weights(400)).get_n_leaves() for tree in pruned]
    assert (np.diff(leaves) < 0).all()
    assert leaves[-1] == 1


def test_missing_values_follow_the_larger_child_if_none_were_seen():
    ours, theirs, X, _ = fitted_pair("squared")
    X[np.random.default_rng(0).random(X.shape) < 0.4] = np.nan
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("task", ["gini5", "gini_outputs"])
def test_the_type_of_n_classes(task):
    ours, theirs, X, y = fitted_pair(task)
    member = RandomForestClassifier(1).fit(X, y)[0]
    assert repr(ours.n_classes_) == repr(member.n_classes_) == repr(theirs.n_classes_)


def test_tools_work_on_the_view():
    ours, theirs, X, _ = fitted_pair("squared", max_depth=3)
    assert export_text(ours, decimals=1) == export_text(theirs, decimals=1)
    assert export_graphviz(ours).count("->") == ours.tree_.node_count - 1
    assert_allclose(*(partial_dependence(m, X, [0])["average"] for m in (ours, theirs)))
    expected = ours.tree_.decision_path(X.astype(np.float32))
    assert_array_equal(ours.decision_path(X).toarray(), expected.toarray())


def test_an_assigned_tree_is_used():
    ours, _, X, _ = fitted_pair("gini5", max_depth=1)
    theirs = fitted_pair("gini5")[1]
    ours.tree_ = theirs.tree_
    assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))
    assert_array_equal(ours.apply(X), theirs.apply(X))


def test_as_the_weak_learner_of_adaboost():
    stump, X, y = problem("gini2", 300, max_depth=1)
    ours, theirs = (
        AdaBoostClassifier(tree, n_estimators=8).fit(X, y).decision_function(X)
        for tree in (stump, stock_twin(stump))
    )
    assert_allclose(ours, theirs)


def test_a_criterion_object_is_handed_over():
    from sklearn.tree._criterion import MSE

    _, X, y = problem("squared", 50)
    with pytest.warns(FallbackWarning, match="criterion"):
        model = DecisionTreeRegressor(criterion=MSE(1, 50)).fit(X, y, np.ones(50))
    assert_allclose(model.predict(X), y)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.tree_.n_leaves == model.get_n_leaves() == 50


@needs_categories
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("library", ["pandas", "polars", "list"])
def test_categories_of_any_container(library, splitter):
    def table(names):
        sizes = [1.0] * len(names)
        if library == "list":
            return [list(row) for row in zip(sizes, names, strict=True)]
        if library == "pandas":
            return pd.DataFrame({"size": sizes, "name": pd.Categorical(names)})
        return pl.DataFrame(
            {"size": sizes, "name": pl.Series(names, dtype=pl.Categorical)}
        )

    names, y = ["b", "d", "a", None, "c"], [2.0, 4.0, 1.0, 9.0, 3.0]
    features = [1] if library == "list" else "from_dtype"
    model = DecisionTreeRegressor(categorical_features=features, splitter=splitter)
    model.fit(table(names), y)
    assert model.predict(table(["c", "unseen", None, "a"])).tolist() == [3, 9, 9, 1]
    codes = np.array([[1, 1], [1, 3], [1, 0], [1, np.nan], [1, 2]], np.float32)
    assert model.tree_.predict(codes).ravel().tolist() == y


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({}, {"X": [[np.inf], [0], [1]]}, "infinity"),
        ({}, {"X": sparse.csr_array([[np.nan], [0], [1]])}, "NaN"),
        ({}, {"y": [0, 1]}, "inconsistent numbers"),
        ({}, {"sample_weight": [1, -1, 1]}, "Negative"),
        ({}, {"sample_weight": np.array([1, np.nan, 1])}, "NaN"),
        ({"class_weight": {0: 0, 1: 0, 2: 0}}, {}, "non-zero"),
        ({"monotonic_cst": [1]}, {}, "multiclass"),
        ({"monotonic_cst": [1, 0]}, {}, "shape"),
        ({"monotonic_cst": [2]}, {}, "-1, 0 or 1"),
        *(
            pytest.param(
                {"categorical_features": given}, {}, text, marks=needs_categories
            )
            for given, text in [
                ([0], "binary"),
                ([1], "integer indices"),
                (["a"], "feature names"),
                ([True, False], "boolean mask"),
            ]
        ),
    ],
)
def test_bad_input(options, changes, message):
    model = DecisionTreeClassifier(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": [[0], [1], [2]], "y": [0, 1, 2]} | changes)
    assert vars(model) == vars(DecisionTreeClassifier(**options))
