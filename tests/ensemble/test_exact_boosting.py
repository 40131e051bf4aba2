import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from mlfast.ensemble import GradientBoostingClassifier as Classifier
from mlfast.ensemble import GradientBoostingRegressor as Regressor
from tests.support.estimators import answers, assert_same, stock_twin

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4)).astype(np.float32)
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + RNG.normal(size=600) / 2
# Uneven weights and leaves of some size keep gains from tying.
WEIGHTS = RNG.uniform(0.5, 2, 600)
UNTIED = {"n_estimators": 8, "min_samples_leaf": 25, "random_state": 0}
LABELS = np.array(["a", "b", "c"])[np.digitize(Y, [-0.5, 0.5])]


def fitted_pair(model, y, rows=X):
    return model.fit(rows, y, WEIGHTS), stock_twin(model).fit(rows, y, WEIGHTS)


def assert_matches_stock(model, y, rows=X):
    ours, theirs = fitted_pair(model, y, rows)
    assert_same(answers(ours, rows), answers(theirs, rows), 1e-9)
    if model.loss == "huber" and model.subsample < 1:
        # scikit-learn measures the start before it has chosen the loss's bend.
        assert 0 < ours.oob_improvement_[0] < 0.1
        theirs.oob_improvement_[0] = ours.oob_improvement_[0]
    assert ours.n_estimators_ == theirs.n_estimators_ == len(ours)
    for name in (
        "train_score_",
        "feature_importances_",
        "oob_improvement_",
        "oob_scores_",
    ):
        assert hasattr(ours, name) == hasattr(theirs, name)
        assert_allclose(getattr(ours, name, 0), getattr(theirs, name, 0), atol=1e-9)
    return ours, theirs


@pytest.mark.parametrize("subsample", [1.0, 0.6])
@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "quantile"]
)
def test_regression_matches_scikit_learn(loss, subsample):
    # A quantile's gradients are alike in whole nodes, where any split is as good.
    depth = 1 if loss in ("absolute_error", "quantile") else 3
    model = Regressor(
        loss=loss, subsample=subsample, alpha=0.7, max_depth=depth, **UNTIED
    )
    assert_matches_stock(model, Y)


@pytest.mark.parametrize("subsample", [1.0, 0.6])
@pytest.mark.parametrize(
    ("loss", "y"), [("log_loss", Y > 0), ("exponential", Y > 0), ("log_loss", LABELS)]
)
def test_classes_match_scikit_learn(loss, y, subsample):
    model = Classifier(loss=loss, subsample=subsample, max_depth=2, **UNTIED)
    ours, theirs = assert_matches_stock(model, y)
    for name in ("staged_predict", "staged_predict_proba", "staged_decision_function"):
        assert_same(list(getattr(ours, name)(X)), list(getattr(theirs, name)(X)), 1e-9)
    assert ours.apply(X).shape == theirs.apply(X).shape
    assert_allclose(ours.init_.class_prior_, theirs.init_.class_prior_)


@pytest.mark.parametrize(
    "options",
    [
        {"init": "zero"},
        {"init": LinearRegression()},
        {"max_leaf_nodes": 5},
        {"max_depth": None},
        {"ccp_alpha": 0.02},
        {"min_impurity_decrease": 0.02},
        {"n_iter_no_change": 2, "tol": 0.03, "n_estimators": 50},
    ],
)
def test_options_match_scikit_learn(options):
    if "min_impurity_decrease" in options or "init" in options:
        assert_allclose(
            *(m.predict(X) for m in fitted_pair(Regressor(**UNTIED | options), Y)),
            atol=1e-6,
        )
    else:
        assert_matches_stock(Regressor(**UNTIED | options), Y)


def test_sparse_rows_match_scikit_learn():
    assert_matches_stock(Regressor(**UNTIED), Y, sparse.csr_array(X * (X > -0.2)))


def test_thin_sparse_rows_match_scikit_learn():
    rows = sparse.hstack([X * (X > -0.2), sparse.csr_array((600, 200))], "csr")
    assert_matches_stock(Regressor(**UNTIED), Y, rows.astype(np.float32))


def test_a_small_sparse_table_breaks_ties_as_a_dense_one_does():
    rows = np.tile(X > 0, 3).astype(np.float32)
    dense, thin = (
        Regressor(n_estimators=5, random_state=0).fit(table, Y).feature_importances_
        for table in (rows, sparse.csr_array(rows))
    )
    assert_array_equal(dense, thin)


def test_members_are_scikit_learns_trees():
    ours, theirs = fitted_pair(Classifier(max_depth=2, **UNTIED), LABELS)
    assert ours.estimators_.shape == (8, 3)
    for one, other in zip(ours.estimators_.flat, theirs.estimators_.flat, strict=True):
        assert_allclose(one.predict(X), other.predict(X))
        for name in ("impurity", "weighted_n_node_samples"):
            found, expected = (
                np.sort(getattr(t.tree_, name), axis=None) for t in (one, other)
            )
            assert_allclose(found, expected, atol=1e-9)
    assert_array_equal(ours.apply(X)[:, 2, 1], ours.estimators_[2, 1].apply(X))
    assert_allclose(*(partial_dependence(m, X, [1])["average"] for m in (ours, theirs)))


def test_predictions_follow_edited_members_and_the_learning_rate():
    ours, theirs = fitted_pair(Regressor(**UNTIED), Y)
    for model in (ours, theirs):
        model.estimators_ = model.estimators_[2:6]
        model.estimators_[0, 0].tree_.value[:] *= 2
        model.set_params(learning_rate=0.3)
    for model in (ours, pickle.loads(pickle.dumps(ours))):
        assert_allclose(model.predict(X), theirs.predict(X))
        assert_allclose(model.predict(X[:1]), theirs.predict(X[:1]))


@pytest.mark.parametrize("options", [{}, {"subsample": 0.5}, {"max_features": 2}])
def test_a_warm_start_ends_where_a_cold_one_does(options):
    cold = Classifier(n_estimators=9, random_state=0, **options).fit(X, LABELS)
    warm = Classifier(n_estimators=4, random_state=0, warm_start=True, **options)
    warm = pickle.loads(pickle.dumps(warm.fit(X, LABELS)))
    warm.set_params(n_estimators=9).fit(X, LABELS)
    assert_array_equal(warm.predict_proba(X), cold.predict_proba(X))
    assert_array_equal(warm.train_score_, cold.train_score_)


def test_a_monitor_sees_each_stage_and_may_stop():
    seen = []

    def monitor(stage, model, variables):
        seen.append(np.mean((model.predict(X) - Y) ** 2))
        return stage == 3

    model = Regressor().fit(X, Y, monitor=monitor)
    assert model.estimators_.shape == (4, 1)
    assert_allclose(model.train_score_, seen)


def test_verbose_prints_ever_fewer_stages(capsys):
    Regressor(n_estimators=30, verbose=1, subsample=0.5).fit(X, Y)
    header, *lines = capsys.readouterr().out.splitlines()
    assert header.endswith("OOB Improve   Remaining Time")
    assert lines[-1].endswith(" 0.00s")
    assert [int(line.split()[0]) for line in lines] == [*range(1, 11), 20, 30]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Regressor(), {"X": np.where(X > 2, np.nan, X)}, "NaN"),
        (
            Regressor(init=KNeighborsRegressor()),
            {"sample_weight": WEIGHTS},
            "sample weights",
        ),
        (
            Regressor(subsample=0.01, random_state=0),
            {"sample_weight": Y.max() == Y},
            "zero weight",
        ),
        (Regressor(learning_rate=1e9), {}, "lower the learning_rate"),
        (Classifier(loss="exponential"), {"y": LABELS}, "binary classification"),
        (Classifier(init=DummyClassifier()), {"y": Y > 99}, "1 class"),
        (Classifier(), {"y": Y > 0, "sample_weight": Y > 0}, "1 class"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | arguments)


def test_one_row_is_checked_like_many():
    with pytest.raises(ValueError, match="NaN"):
        Regressor(n_estimators=2).fit(X, Y).predict(np.full((1, 4), np.nan))


def test_a_warm_start_with_another_loss_trains_on_its_own_predictions():
    y, model = Y > 1, Classifier(n_estimators=2, warm_start=True)
    model.fit(X, y).set_params(n_estimators=4, loss="exponential").fit(X, y)
    margins = np.where(y, 1, -1) * model.decision_function(X)
    assert_allclose(model.train_score_[-1], np.exp(-margins).mean())


def test_a_warm_start_resumes_any_bit_generator():
    def make(stages):
        random = np.random.RandomState(np.random.PCG64(0))
        options = {"subsample": 0.5, "warm_start": True, "random_state": random}
        return Regressor(n_estimators=stages, **options).fit(X, Y)

    warm = make(2).set_params(n_estimators=4).fit(X, Y)
    assert_array_equal(warm.predict(X), make(4).predict(X))


def test_members_keep_the_parameters_that_they_grew_by():
    model = Classifier(n_estimators=2, max_depth=1, warm_start=True).fit(X, LABELS)
    model.set_params(n_estimators=3, max_depth=2).fit(X, LABELS).set_params(max_depth=9)
    assert [tree.max_depth for tree in model.estimators_.flat] == [1] * 6 + [2] * 3


def test_a_monitor_may_read_the_rows_and_their_scores():
    def monitor(stage, model, variables):
        rows, scores = variables["X"], variables["raw_predictions"]
        assert_allclose(scores.ravel(), model.predict(rows))
        assert variables["sample_mask"].sum() == variables["sample_weight"].sum() == 540
        assert len(variables["X_val"]) == len(variables["y_val"]) == 60
        assert not variables["y"].flags.writeable
        return True

    assert Regressor(n_iter_no_change=2).fit(X, Y, monitor=monitor).n_estimators_ == 1
