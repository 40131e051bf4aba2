"""Forests: bootstraps, out-of-bag scores, warm starts, members and awkward input."""

import os
import pickle
import signal
import threading
import time

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.utils import compute_sample_weight

from mlfast.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests._kernels.trees.test_splits import needs_categories
from tests._trees.datasets import arrays_of, problem, uneven_weights
from tests.support.estimators import stock_twin
from tests.support.isolation import isolated

FORESTS = [
    (RandomForestClassifier, "gini5"),
    (RandomForestRegressor, "squared"),
    (ExtraTreesClassifier, "gini2"),
    (ExtraTreesRegressor, "squared_outputs"),
]
each_forest = pytest.mark.parametrize(("make", "task"), FORESTS)


def values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@each_forest
def test_n_jobs_does_not_change_trees_or_predictions(make, task):
    _, X, y = problem(task, 2000, width=12)
    models = [make(3, n_jobs=n, random_state=0).fit(X, y) for n in (1, 2, 3, 64)]
    for model in models[1:]:
        assert arrays_of(model) == arrays_of(models[0])
        assert_array_equal(values(model, X + 0.1), values(models[0], X + 0.1))


@each_forest
def test_a_member_is_the_tree_of_its_sample(make, task):
    _, X, y = problem(task, 300)
    model = make(3, bootstrap=True, max_samples=0.7, random_state=0).fit(X, y)
    for member, drawn in zip(model, model.estimators_samples_, strict=True):
        assert len(drawn) == 210
        alone = clone(member).fit(X, y, np.bincount(drawn, minlength=300))
        assert arrays_of(alone) == arrays_of(member)
    shares = np.mean([member.feature_importances_ for member in model], axis=0)
    assert_allclose(model.feature_importances_, shares)


def test_weights_are_the_chances_to_be_drawn():
    _, X, y = problem("squared", 20)
    weights = uneven_weights(20)
    model = RandomForestRegressor(1, max_samples=100_000, random_state=0)
    counts = np.bincount(model.fit(X, y, weights).estimators_samples_[0], minlength=20)
    assert_allclose(counts / 100_000, weights / weights.sum(), atol=0.005)
    assert not counts[weights == 0].any()


@pytest.mark.parametrize("unit", [2.0**-1070, 2.0**1020])
def test_the_unit_of_weights_does_not_change_the_draws(unit):
    _, X, y = problem("squared", 100)
    model, weights = RandomForestRegressor(2, random_state=0), np.arange(100) % 4
    expected = model.fit(X, y, weights).estimators_samples_
    assert_array_equal(model.fit(X, y, weights * unit).estimators_samples_, expected)


def test_balanced_subsample_balances_each_tree():
    _, X, y = problem("squared", 300)
    y = np.digitize(y, [1.0, 1.5])
    model = RandomForestClassifier(2, class_weight="balanced_subsample").fit(X, y)
    for member, drawn in zip(model, model.estimators_samples_, strict=True):
        assert_allclose(member.tree_.value[0], 1 / 3)
        total = compute_sample_weight("balanced", y, indices=drawn)[drawn].sum()
        assert member.tree_.weighted_n_node_samples[0] == pytest.approx(total)


@each_forest
def test_out_of_bag_values(make, task):
    _, X, y = problem(task, 60)
    model = make(30, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    is_out = [~np.isin(np.arange(60), drawn) for drawn in model.estimators_samples_]
    answers = np.array([values(member, X) for member in model])
    expected = [
        answers[out, row].mean(axis=0) for row, out in enumerate(np.array(is_out).T)
    ]
    if hasattr(model, "classes_"):
        assert_allclose(model.oob_decision_function_, expected)
        assert model.oob_score_ == np.mean(model.oob_decision_function_.argmax(1) == y)
    else:
        assert_allclose(model.oob_prediction_, expected)


@each_forest
def test_a_warm_start_ends_where_a_cold_one_does(make, task):
    _, X, y = problem(task, 100)
    warm = make(2, warm_start=True, random_state=0).fit(X, y)
    assert len(warm.estimators_) == 2
    warm.set_params(n_estimators=5).fit(X, y)
    assert arrays_of(warm) == arrays_of(make(5, random_state=0).fit(X, y))
    with pytest.warns(UserWarning, match="without increasing"):
        warm.fit(X, y)
    with pytest.raises(ValueError, match="larger or equal"):
        warm.set_params(n_estimators=4).fit(X, y)
    with pytest.raises(ValueError, match="do not match"):
        warm.set_params(n_estimators=6).fit(X[:, :2], y)
    assert len(warm) == 5


@each_forest
def test_held_out_scores_match_scikit_learn(make, task):
    _, X, y = problem(task, 1500)
    scores = np.empty((2, 20))
    for seed in range(20):
        model = make(8, min_samples_leaf=3, random_state=seed)
        for i, each in enumerate([model, stock_twin(model)]):
            scores[i, seed] = each.fit(X[:400], y[:400]).score(X[400:], y[400:])
    error = np.sqrt(scores.var(axis=1, ddof=1).sum() / 20)
    assert scores[0].mean() >= scores[1].mean() - 3 * error


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("make", [RandomForestRegressor, ExtraTreesRegressor])
def test_constrained_predictions_are_monotonic(make, criterion):
    _, X, y = problem("squared", 700)
    model = make(3, criterion=criterion, monotonic_cst=[1, 0, 0, 0, -1]).fit(X, y)
    assert (model.predict(X + np.array([0.3, 0, 0, 0, -20])) >= model.predict(X)).all()


def test_views_are_made_only_when_asked_for():
    _, X, y = problem("squared", 100)
    model = RandomForestRegressor(3, max_depth=2).fit(X, y)
    repr(model), dir(model), len(model), model.feature_importances_, model.apply(X)
    model.decision_path(X), model.estimators_samples_, pickle.dumps(model)
    assert "estimators_" not in vars(model)
    model.predict(X), model.estimators_[0].get_depth()
    assert "tree_" not in vars(model.estimators_[0])
    parts = [partial_dependence(member, X, [0])["average"] for member in model]
    assert_allclose(
        partial_dependence(model, X, [0])["average"], np.mean(parts, axis=0)
    )


@each_forest
def test_predictions_follow_edits_of_the_members(make, task):
    _, X, y = problem(task, 100)
    model, other = (make(3, random_state=seed).fit(X, y) for seed in (0, 1))
    theirs = stock_twin(make(2)).fit(X, y)
    for edit in (
        lambda: model.estimators_.pop(),
        lambda: model.estimators_.extend(other.estimators_),
        lambda: model.estimators_[0].fit(X[::-1], y),
        lambda: setattr(model, "estimators_", [*theirs.estimators_, model[1]]),
    ):
        edit()
        expected = np.mean([values(member, X + 0.1) for member in model], axis=0)
        assert_allclose(values(model, X + 0.1), expected)
        assert_allclose(values(pickle.loads(pickle.dumps(model)), X + 0.1), expected)
        assert_array_equal(model.apply(X).T, [member.apply(X) for member in model])
        paths, starts = model.decision_path(X)
        last = model[-1].decision_path(X)
        assert_array_equal(paths[:, starts[-2] :].toarray(), last.toarray())


def test_the_samples_of_scikit_learns_trees_are_not_guessed():
    _, X, y = problem("squared", 100)
    model = RandomForestRegressor(3, warm_start=True).fit(X, y)
    model.estimators_ = stock_twin(model).fit(X, y).estimators_
    model.set_params(n_estimators=4).fit(X, y)
    for merged in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match="unknown"):
            merged.estimators_samples_  # noqa: B018
        assert len(merged.estimators_) == 4
        with pytest.raises(ValueError, match="unknown"):
            merged.set_params(n_estimators=5, oob_score=True).fit(X, y)


@needs_categories
@pytest.mark.parametrize("listed", ["from_dtype", ["kind"]], ids=str)
def test_a_refitted_member_knows_the_categorical_columns(listed):
    X, y = np.arange(40).reshape(20, 2) % 7, np.arange(20)
    frame = pd.DataFrame({"size": X[:, 0], "kind": pd.Categorical(X[:, 1])})
    model = RandomForestRegressor(1, categorical_features=listed).fit(frame, y)
    assert clone(model[0]).fit(X, y).is_categorical_.tolist() == [False, True]


def test_remembered_importances_follow_the_trees_and_not_the_caller():
    _, X, y = problem("squared", 100)
    model = RandomForestRegressor(2).fit(X, y)
    model.feature_importances_[:] = 0
    assert model.feature_importances_.sum() == pytest.approx(1)
    model.estimators_.pop()
    assert_allclose(model.feature_importances_, model[0].feature_importances_)


def test_mostly_zero_weights():
    X, kept = np.random.default_rng(0).random((100, 3)), np.arange(100) < 2
    model = RandomForestRegressor(random_state=0)
    model.fit(X, np.where(kept, 5.0, -1000.0), sample_weight=kept.astype(float))
    assert_allclose(model.predict(X), 5)


def test_read_only_data_and_model(tmp_path):
    _, X, y = problem("gini2", 200)
    joblib.dump((X.astype(np.float32), y), tmp_path / "data")
    X, y = joblib.load(tmp_path / "data", mmap_mode="r")
    model = RandomForestClassifier(10).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert not mapped._forest.nodes.flags.writeable
    assert_array_equal(mapped.predict_proba(X), model.predict_proba(X))
    assert_array_equal(mapped.feature_importances_, model.feature_importances_)
    assert export_sizes(mapped) == export_sizes(model)


def export_sizes(model):
    return [member.tree_.node_count for member in model]


@each_forest
def test_a_pickle_takes_a_third_of_the_bytes_of_wide_nodes(make, task):
    _, X, y = problem(task, 1000)
    model = make(4, random_state=0).fit(X, y)
    # scikit-learn 1.10 stores 96 bytes and the values for each node.
    stock_bytes = sum(export_sizes(model)) * (96 + model[0].tree_.value[0].nbytes)
    assert len(pickle.dumps(model)) <= stock_bytes / 3


@isolated
def test_a_fit_stops_on_ctrl_c():
    _, X, y = problem("absolute", 100_000, width=20)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for trees in (1, 1000):
        model = RandomForestRegressor(trees, criterion="absolute_error")
        threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        assert not hasattr(model, "n_features_in_")


@isolated
def test_a_wide_node_with_many_outputs_stops_on_ctrl_c():
    rng = np.random.default_rng(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for make in (RandomForestRegressor, ExtraTreesRegressor):
        X, y = rng.random((500, 2000)), rng.random((500, 500))
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            make(1, criterion="absolute_error").fit(X, y)
        assert time.monotonic() - start < 2
