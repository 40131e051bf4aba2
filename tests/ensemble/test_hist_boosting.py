import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as stock
from sklearn.inspection import partial_dependence

from mlfast import FallbackWarning
from mlfast.ensemble import HistGradientBoostingClassifier as Classifier
from mlfast.ensemble import HistGradientBoostingRegressor as Regressor
from tests._trees.datasets import arrays_of
from tests.support.estimators import stock_twin

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 4))
SIGNAL = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3] / 2
Y = np.exp((SIGNAL + RNG.normal(size=1500) / 2) / 2)
WEIGHTS = RNG.lognormal(size=1500)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [0.8, 1.2])]


def assert_close_to_stock(model, rows, y, weights=None):
    """One split that rounding decides otherwise changes all later trees a little."""
    expected = stock_twin(model).fit(rows, y, weights)._raw_predict(rows)
    found = model.fit(rows, y, weights)._raw_predict(rows)
    assert np.median(abs(found - expected)) < 1e-3 * expected.std()
    assert abs(found - expected).mean() < 0.01 * expected.std()


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
def test_smooth_losses_match_scikit_learn(loss, weights):
    model = Regressor(loss, max_iter=4, max_leaf_nodes=8, l2_regularization=2.0)
    assert_close_to_stock(model, X, Y, weights)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("loss", ["absolute_error", "quantile"])
def test_quantile_losses_match_scikit_learn(loss, weights):
    assert_close_to_stock(
        Regressor(loss, quantile=0.3, max_iter=3, max_depth=2), X, Y, weights
    )


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("y", [LABELS, Y > 1])
def test_classes_match_scikit_learn(y, class_weight):
    model = Classifier(max_iter=3, max_depth=3, class_weight=class_weight)
    assert_close_to_stock(model, X, y, WEIGHTS)
    for name in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{name}")(X))
        assert len(stages) == model.n_iter_ == 3
        assert_array_equal(stages[-1], getattr(model, name)(X), strict=True)


def test_class_weights_go_by_label():
    weighted = Classifier(max_iter=3, class_weight={"low": 5}).fit(X, LABELS)
    by_hand = Classifier(max_iter=3).fit(X, LABELS, 1 + 4 * (LABELS == "low"))
    assert arrays_of(weighted) == arrays_of(by_hand)


@pytest.mark.parametrize("labels", [[0, 2], ["a", "c"]])
def test_class_weights_may_name_a_class_that_a_fold_lacks(labels):
    class_weight = {labels[0]: 1, 1: 9, labels[1]: 3}
    model = Classifier(max_iter=1, class_weight=class_weight).fit([[0], [0]], labels)
    assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]])


def frame_with_categories():
    kind = np.random.default_rng(1).integers(12, size=1500)
    frame = pd.DataFrame(
        {"a": X[:, 0], "kind": pd.Categorical([f"k{k}" for k in kind])}
    )
    frame.loc[::9, "kind"], frame.loc[::7, "a"] = np.nan, np.nan
    return frame, Y + np.cos(5.0 * kind)


def test_categories_match_scikit_learn_from_pandas_and_polars():
    frame, y = frame_with_categories()
    model = Regressor(max_iter=4, max_leaf_nodes=8)
    assert_close_to_stock(model, frame, y)
    expected, kinds = (
        model.predict(frame),
        [k if k == k else None for k in frame["kind"]],
    )
    for dtype in (pl.Categorical, pl.Enum(frame["kind"].cat.categories[::-1].tolist())):
        other = pl.DataFrame(
            {"a": frame["a"].to_numpy(), "kind": pl.Series(kinds, dtype=dtype)}
        )
        assert_array_equal(model.fit(other, y).predict(other), expected)
    unseen, missing = frame.assign(kind="new"), frame.assign(kind=None)
    assert_array_equal(model.predict(unseen), model.predict(missing))


def test_long_frames_are_read_by_column():
    rows = np.random.default_rng(0).integers(50, size=(10_000, 3)) * 1.0
    rows[::5, 2], y = np.nan, rows.sum(axis=1)
    expected = Regressor(max_iter=3, random_state=0).fit(rows, y).predict(rows)
    frame = pd.DataFrame(rows, columns=list("abc")).astype(
        {"a": "i1", "b": "f2", "c": "Int64"}
    )
    other = pl.DataFrame(rows, schema=list("abc")).fill_nan(None).cast(pl.Int32)
    for table in (frame, other):
        model = Regressor(max_iter=3, random_state=0).fit(table, y)
        assert_array_equal(model.predict(table), expected)
        with pytest.raises(ValueError, match="feature names should match"):
            model.predict(table[["c", "b", "a"]])


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_monotonic_constraints_hold_everywhere(loss):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = Regressor(loss, max_iter=30, monotonic_cst={"a": 1, "b": -1}).fit(frame, Y)
    assert model.score(frame, Y) > 0.3
    for name, direction in model.monotonic_cst.items():
        curves = [
            model.predict(frame.assign(**{name: v})) for v in np.linspace(-3, 3, 40)
        ]
        assert (direction * np.diff(curves, axis=0) >= -1e-12).all()


def path_columns(model):
    for index in range(len(model._forest)):
        paths = {0: frozenset()}
        for at, (_, feature, child) in enumerate(
            model._forest.tree(index).nodes.tolist()
        ):
            if child:
                paths[at + child] = paths[at + child + 1] = paths[at] | {feature}
        yield from paths.values()


@pytest.mark.parametrize(
    ("constraint", "is_allowed", "longest"),
    [
        ("no_interactions", lambda path: True, 1),
        ("pairwise", lambda path: True, 2),
        (
            [[0, 1], {1, 2}],
            lambda path: path <= {0, 1} or path <= {1, 2} or path == {3},
            2,
        ),
    ],
)
def test_interaction_constraints(constraint, is_allowed, longest):
    model = Regressor(max_iter=20, interaction_cst=constraint)
    paths = set(path_columns(model.fit(X, Y)))
    assert all(map(is_allowed, paths))
    assert max(map(len, paths)) == longest
    assert_close_to_stock(model.set_params(max_iter=4, max_leaf_nodes=6), X, Y)


def test_max_features_draws_anew_for_each_node():
    model = Regressor(max_iter=400, max_depth=1, max_features=0.25, random_state=0).fit(
        X, Y
    )
    roots = model._forest.nodes["feature"][model._forest.node_starts[:-1]]
    assert_allclose(np.bincount(roots), 100, atol=35)
    assert arrays_of(model) != arrays_of(model.set_params(random_state=1).fit(X, Y))


@pytest.mark.parametrize(
    "scoring", ["loss", None, "r2", lambda m, rows, y: m.score(rows + 0, y)]
)
def test_early_stopping_follows_the_validation_scores(scoring):
    model = Regressor(
        learning_rate=0.5, early_stopping=True, scoring=scoring, n_iter_no_change=3
    )
    model.fit(X[:1000], Y[:1000], X_val=X[1000:], y_val=Y[1000:])
    errors = np.array(
        [np.mean((p - Y[1000:]) ** 2) for p in model.staged_predict(X[1000:])]
    )
    scores = model.validation_score_
    assert_allclose(
        scores[1:], -errors / 2 if scoring == "loss" else 1 - errors / Y[1000:].var()
    )
    assert len(scores) == len(model.train_score_) == model.n_iter_ + 1 < 100
    assert scores[-3:].max() <= scores[-4] + model.tol


@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss", "accuracy"])
@pytest.mark.parametrize("fraction", [0.2, 100, None])
def test_early_stopping_holds_rows_out(fraction, scoring):
    model = Classifier(
        early_stopping=True, validation_fraction=fraction, scoring=scoring, tol=0.1
    )
    model.fit(X, LABELS, WEIGHTS)
    assert model.n_iter_ < 100
    assert model._forest.counts[0] == {0.2: 1200, 100: 1400, None: 1500}[fraction]
    assert len(model.validation_score_) == (model.n_iter_ + 1) * (fraction is not None)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_ends_where_a_cold_one_does(early_stopping):
    options = {"early_stopping": early_stopping, "max_features": 0.6, "random_state": 0}
    cold = Classifier(max_iter=9, **options).fit(X, LABELS)
    warm = Classifier(max_iter=4, warm_start=True, **options).fit(X, LABELS)
    warm = pickle.loads(pickle.dumps(warm)).set_params(max_iter=9).fit(X, LABELS)
    assert arrays_of(warm) == arrays_of(cold)
    assert_array_equal(warm.validation_score_, cold.validation_score_)
    with pytest.raises(ValueError, match="larger than or equal to n_iter_=9"):
        warm.set_params(max_iter=3).fit(X, LABELS)
    with pytest.raises(ValueError, match="same classes"):
        warm.set_params(max_iter=12).fit(X, Y > 1)
    assert warm.n_iter_ == 9


def test_a_warm_start_keeps_the_numbers_of_categories():
    frame, y = frame_with_categories()
    model = Regressor(max_iter=30, warm_start=True).fit(frame, y)
    later = (frame["kind"] != "k0").to_numpy()
    assert (
        model.set_params(max_iter=31).fit(frame[later], y[later]).score(frame, y) > 0.6
    )


def test_the_view_answers_as_the_model_does():
    rows = np.where(X > 1.5, np.nan, X)
    model = Regressor(max_iter=5).fit(rows, Y)
    empty = np.zeros((0, 8), np.uint32), np.zeros(4, np.uint32)
    trees = [tree.predict(rows, *empty, 1) for (tree,) in model._predictors]
    assert_allclose(model._baseline_prediction[0] + sum(trees), model.predict(rows))
    options = {"max_iter": 3, "max_leaf_nodes": 5}
    found, expected = (
        partial_dependence(make(**options).fit(X, Y), X, [0])["average"]
        for make in (Regressor, stock.HistGradientBoostingRegressor)
    )
    assert_allclose(found, expected, atol=1e-6)


def test_importances_are_shares_of_the_gain():
    model = Regressor(max_iter=1, max_leaf_nodes=4, learning_rate=1)
    rows = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]] * 20)
    assert_allclose(
        model.fit(rows, rows @ [2, 1, 0]).feature_importances_, [0.8, 0.2, 0]
    )


def test_a_loss_object_is_handed_over():
    loss = Regressor().fit(X, Y)._loss
    with pytest.warns(FallbackWarning, match="a loss object"):
        model = Regressor(loss, max_iter=2).fit(X, Y)
    assert model.n_iter_ == 2
    assert_array_equal(model.predict(X[:1]), stock_twin(model).fit(X, Y).predict(X[:1]))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Regressor("poisson"), {"y": -Y}, "non-negative y"),
        (Regressor("gamma"), {"y": 0 * Y}, "strictly positive y"),
        (Regressor("quantile", quantile=1), {}, "above 0 and below 1"),
        (Regressor(), {"y": np.c_[Y, Y]}, "1d array"),
        (Regressor(), {"y": Y[1:]}, "inconsistent numbers of samples"),
        (Regressor(), {"y": np.where(Y > 2, np.nan, Y)}, "NaN"),
        (Regressor(), {"sample_weight": -WEIGHTS}, "Negative values"),
        (Regressor(), {"sample_weight_val": WEIGHTS}, "needs X_val and y_val"),
        (Regressor(), {"X_val": X}, "y_val was not provided"),
        (Regressor(), {"X_val": X[:, :2], "y_val": Y}, "expecting 4 features"),
        (
            Regressor(early_stopping=False),
            {"X_val": X, "y_val": Y},
            "early_stopping is False",
        ),
        (Regressor(early_stopping=True, validation_fraction=1500), {}, "cannot divide"),
        (Regressor(learning_rate=1e9), {}, "lower the learning_rate"),
        (Regressor(monotonic_cst=[1, 0]), {}, r"shape \(2,\)"),
        (Regressor(monotonic_cst=[2, 0, 0, 0]), {}, "-1, 0 or 1"),
        (Regressor(monotonic_cst={"a": 1}), {}, "feature names"),
        (Regressor(interaction_cst=[[0, 4]]), {}, "invalid indices"),
        (Regressor(categorical_features=[0]), {}, "cardinality <= 255"),
        (Classifier(), {}, "Unknown label type"),
        (Classifier(monotonic_cst=[0] * 4), {"y": LABELS}, "multiclass"),
        (Classifier(), {"y": Y > 1, "X_val": X, "y_val": LABELS}, "unseen labels"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | arguments)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("rows", [200, 10_000])
@pytest.mark.parametrize(
    ("make", "is_categorical"),
    [
        (lambda a: pl.DataFrame({"a": pl.Series(a).cast(pl.Date), "b": 1.0}), False),
        (lambda a: pl.DataFrame({"a": pl.Series(a).cast(pl.Int128), "b": 1.0}), False),
        (lambda a: pa.table({"a": a}), False),
        (lambda a: pa.table({"a": pa.array(a).dictionary_encode()}), True),
        (lambda a: pd.DataFrame({"a": pd.Categorical([(v or 9, 0) for v in a])}), True),
    ],
)
def test_frames_of_any_length_are_read_alike(make, is_categorical, rows):
    frame, y = make([1, 2, 3, None] * (rows // 4)), np.tile([0, 1, 2, 3], rows // 4)
    model = Regressor(max_iter=1, learning_rate=1, early_stopping=False).fit(frame, y)
    assert model.feature_names_in_[0] == "a"
    assert (model.is_categorical_ is not None) == is_categorical
    assert_allclose(model.predict(frame), y, atol=1e-6)
    assert_allclose(model.predict(frame[:4]), y[:4], atol=1e-6)


def test_a_scorer_may_predict_some_of_its_rows():
    def scorer(model, rows, y):
        assert_allclose(model.predict(rows[::2]), model.predict(rows)[::2])
        return model.score(rows, y)

    model = Regressor(max_iter=3, early_stopping=True, scoring=scorer)
    assert (np.diff(model.fit(*frame_with_categories()).train_score_) > 0).all()


@pytest.mark.parametrize(("before", "after"), [(None, [0]), ([0], None), ([0], [1])])
def test_a_warm_start_refuses_other_categorical_features(before, after):
    model = Regressor(max_iter=1, warm_start=True, categorical_features=before)
    model.fit(X.round(), Y).set_params(max_iter=2).fit(X.round(), Y)
    with pytest.raises(ValueError, match="same categorical_features"):
        model.set_params(categorical_features=after).fit(X.round(), Y)
