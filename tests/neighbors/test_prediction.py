"""Classifiers and regressors against scikit-learn, on data without tied distances."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import pairwise_distances

from mlfast.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    _radius,
)
from tests.support.estimators import assert_same, stock_twin
from tests.support.isolation import isolated

# scikit-learn's radius regressor casts NaN to the dtype of integer targets.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")

RNG = np.random.default_rng(0)
X = RNG.random((90, 3))
QUERIES = np.vstack([RNG.random((20, 3)), X[:3]])  # some at distance zero
WITH_OUTLIER = np.vstack([X[:2], [9, 9, 9]])
CODES = RNG.integers(4, size=(90, 3))
REALS = RNG.normal(size=(90, 3))
WORDS = np.array(["north", "east", "south", "west"])[CODES]

CLASSIFIERS = [
    (KNeighborsClassifier, {"n_neighbors": 4}),
    (RadiusNeighborsClassifier, {"radius": 0.5}),
]
REGRESSORS = [
    (KNeighborsRegressor, {"n_neighbors": 4}),
    (RadiusNeighborsRegressor, {"radius": 0.5}),
]
LABELS = {
    "integers": CODES[:, 0] * 3 - 2,
    "booleans": CODES[:, 0] > 1,
    "floats": CODES[:, 0].astype(np.float32),
    "one class": np.zeros(90, int),
    "strings": WORDS[:, 0],
    "series": pd.Series(WORDS[:, 0]),
    "outputs": CODES,
    "string outputs": WORDS,
    "multilabel": CODES % 2,
}
TARGETS = {
    "float64": REALS[:, 0],
    "float32": REALS[:, 0].astype(np.float32),
    "integers": CODES[:, 0],
    "column": REALS[:, :1],
    "outputs": REALS,
    "frame": pd.DataFrame(REALS),
}


def fading(distances):
    return 1 / (1 + distances * distances)


def weightless(distances):
    return 0 * distances


WEIGHTS = ["uniform", None, "distance", fading]


def predictions(model, queries):
    methods = [name for name in ("predict", "predict_proba") if hasattr(model, name)]
    return [getattr(model, name)(queries) for name in methods]


def assert_predicts_as_stock(model, y, rtol=1e-12, rows=X, queries=(QUERIES, None)):
    expected = stock_twin(model.fit(rows, y)).fit(rows, y)
    for each in queries:
        assert_same(predictions(model, each), predictions(expected, each), rtol)
    return expected


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("make", "parameters"), CLASSIFIERS)
def test_classifiers(make, parameters, weights, labels):
    model = make(weights=weights, **parameters)
    expected = assert_predicts_as_stock(model, LABELS[labels])
    for name in ("classes_", "outputs_2d_", "_y"):
        assert_same(getattr(model, name), getattr(expected, name))


@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("make", "parameters"), REGRESSORS)
def test_regressors(make, parameters, weights, targets):
    rtol = 1e-6 if targets == "float32" else 1e-12
    assert_predicts_as_stock(
        make(weights=weights, **parameters), TARGETS[targets], rtol
    )


@pytest.mark.parametrize("sample_weight", [None, REALS[:, 0] ** 2])
@pytest.mark.parametrize("queries", [X, None], ids=["queries", "self"])
@pytest.mark.parametrize(("make", "parameters"), CLASSIFIERS + REGRESSORS)
def test_scores(make, parameters, queries, sample_weight):
    model, y = make(**parameters).fit(X, CODES[:, 0]), CODES[:, 0]
    expected = stock_twin(model).fit(X, y).score(queries, y, sample_weight)
    assert model.score(queries, y, sample_weight) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
@pytest.mark.parametrize("make", [make for make, _ in CLASSIFIERS + REGRESSORS])
def test_sparse_rows_and_precomputed_distances(make, metric):
    if metric == "precomputed":
        rows, queries = pairwise_distances(X), pairwise_distances(QUERIES, X)
    else:
        rows, queries = sparse.csr_array(X), sparse.csr_array(QUERIES)
    model = make(metric=metric, weights="distance")
    assert_predicts_as_stock(model, CODES[:, 0], rows=rows, queries=(queries, None))


@pytest.mark.parametrize("weights", ["uniform", "distance", fading])
@pytest.mark.parametrize(
    ("y", "label"),
    [
        (CODES[:, 0], 2),
        (CODES[:, 0], "most_frequent"),
        (WORDS[:, 0], "west"),
        (CODES, 1),
        (CODES, [3, 0, 1]),
        (WORDS, "most_frequent"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_outlier_labels(y, label, weights):
    model = RadiusNeighborsClassifier(0.3, weights=weights, outlier_label=label)
    expected = assert_predicts_as_stock(model, y, queries=[WITH_OUTLIER])
    assert model.outlier_label_ == expected.outlier_label_


def test_an_outlier_label_outside_the_classes():
    model = RadiusNeighborsClassifier(outlier_label=-1).fit(X, CODES[:, 0])
    with pytest.warns(UserWarning, match="-1 is not in training classes"):
        labels, shares = predictions(model, WITH_OUTLIER)
    assert labels[-1] == -1
    assert shares.sum(axis=1) == pytest.approx([1, 1, 0])


@pytest.mark.parametrize(
    ("label", "error", "message"),
    [
        ([1, 2], ValueError, "length"),
        ([[1]], TypeError, "scalar"),
        ("far", TypeError, "dtype"),
    ],
)
def test_unfit_outlier_labels(label, error, message):
    with pytest.raises(error, match=message):
        RadiusNeighborsClassifier(outlier_label=label).fit(X, CODES[:, 0])


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RadiusNeighborsClassifier(), r"No neighbors found for the queries \[2\]"),
        (KNeighborsClassifier(weights=weightless), "zero weights"),
    ],
)
def test_a_query_without_votes_is_refused(model, message, method):
    with pytest.raises(ValueError, match=message):
        getattr(model.fit(X, CODES[:, 0]), method)(WITH_OUTLIER)


@pytest.mark.parametrize(
    ("model", "category", "is_nan"),
    [
        (RadiusNeighborsRegressor(), UserWarning, [False, False, True]),
        (KNeighborsRegressor(weights=weightless), RuntimeWarning, [True] * 3),
    ],
)
def test_a_mean_of_nothing_is_nan(model, category, is_nan):
    with pytest.warns(category, match="predicting NaN"):
        predicted = model.fit(X, CODES[:, 0]).predict(WITH_OUTLIER)
    assert_array_equal(np.isnan(predicted), is_nan)


@pytest.mark.parametrize("make", [KNeighborsRegressor, RadiusNeighborsRegressor])
def test_weights_of_the_wrong_shape_are_refused(make):
    with pytest.raises(ValueError, match="shape"):
        make(weights=lambda distances: distances[1:]).fit(X, REALS).predict(X)


@pytest.mark.parametrize("make", [KNeighborsClassifier, KNeighborsRegressor])
def test_one_row_of_weights_serves_all_queries(make):
    model = make(3, weights=lambda _: np.array([[7.0, 5.0, 3.0]]))
    assert_predicts_as_stock(model, CODES[:, 0])


@pytest.mark.parametrize("dtype", ["timedelta64[s]", "datetime64[s]"])
def test_times_are_refused_as_targets(dtype):
    with pytest.raises(ValueError, match="must hold numbers"):
        KNeighborsRegressor().fit(X, pd.Series(CODES[:, 0].astype(dtype)))


def test_a_tied_vote_goes_to_the_first_class():
    model = KNeighborsClassifier(2).fit([[0], [1]], ["b", "a"])
    assert model.predict([[0], [1]]).tolist() == ["a", "a"]


def test_predictions_use_the_search_of_a_subclass():
    class AlwaysTheLastRow(KNeighborsRegressor):
        def kneighbors(self, X=None, n_neighbors=None, return_distance=True):
            return np.ones((len(X), 1), np.float32), np.full((len(X), 1), 89, np.int32)

    model = AlwaysTheLastRow(weights="distance").fit(X, REALS)
    assert_array_equal(model.predict(X[:1]), REALS[-1:])


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("make", [RadiusNeighborsClassifier, RadiusNeighborsRegressor])
def test_radius_methods_use_the_search_of_a_subclass(make, weights):
    class Wider(make):
        def radius_neighbors(self, X=None, radius=None, **options):
            return super().radius_neighbors(X, 0.7, **options)

    model = Wider(0.3, weights=weights).fit(X, CODES)
    expected = make(0.7, weights=weights).fit(X, CODES)
    assert_same(predictions(model, QUERIES), predictions(expected, QUERIES))
    ours, theirs = (
        each.radius_neighbors_graph(QUERIES, mode="distance", sort_results=True)
        for each in (model, expected)
    )
    assert_same((ours.indices, ours.data), (theirs.indices, theirs.data))


@pytest.mark.parametrize("budget", [1, 200])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("make", [RadiusNeighborsClassifier, RadiusNeighborsRegressor])
def test_chunks_do_not_change_radius_predictions(make, container, budget, monkeypatch):
    model = make(0.5, weights="distance").fit(container(X), CODES)
    expected = predictions(model, container(QUERIES)), predictions(model, None)
    monkeypatch.setattr(_radius, "_CHUNK_NEIGHBORS", budget)
    assert_same(
        (predictions(model, container(QUERIES)), predictions(model, None)), expected
    )


@isolated
def test_radius_prediction_does_not_hold_all_neighbours():
    # All 49 million pairs, with their distances, are more than the child may allocate.
    rows = np.random.default_rng(0).random((7000, 2))
    predicted = RadiusNeighborsRegressor(2).fit(rows, rows[:, 0]).predict(rows)
    assert predicted == pytest.approx(rows[:, 0].mean())


def test_predict_builds_no_table_of_queries_and_classes():
    rows, y = np.arange(4000.0)[:, None], np.arange(4000) // 2
    model = KNeighborsClassifier(1, n_jobs=2).fit(rows, y)
    tracemalloc.start()
    try:
        assert_array_equal(model.predict(rows), y)
        assert tracemalloc.get_traced_memory()[1] < 4000 * 2000 * 8 / 10
    finally:
        tracemalloc.stop()
