"""What the neighbour estimators refuse or warn about."""

import numpy as np
import pytest
from scipy import sparse

from mlfast import neighbors
from mlfast.neighbors import NearestNeighbors
from tests.support.estimators import QUERY_METHODS, sample_data

X, Y = sample_data(neighbors.KNeighborsClassifier(), rows=10)
BAD_ROWS = {
    "NaN": X + np.array([0, np.nan, 0]),
    "infinity": X + np.array([0, np.inf, 0]),
    "0 sample": X[:0],
    "Expected 2D": X[:, 0],
}


@pytest.mark.parametrize("message", BAD_ROWS)
@pytest.mark.parametrize("name", neighbors.__all__)
def test_bad_rows_in_a_fit(name, message):
    with pytest.raises(ValueError, match=message):
        getattr(neighbors, name)().fit(BAD_ROWS[message], Y)


@pytest.mark.parametrize("name", neighbors.__all__)
def test_bad_queries(name):
    model = getattr(neighbors, name)().fit(X, Y)
    for method in set(QUERY_METHODS) & set(dir(model)):
        for message, queries in (BAD_ROWS | {"has 2 features": X[:, :2]}).items():
            with pytest.raises(ValueError, match=message):
                getattr(model, method)(queries)


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("kneighbors", (X, 11), ValueError, "n_neighbors <= n_samples_fit"),
        ("kneighbors", (None, 10), ValueError, "n_neighbors < n_samples_fit"),
        ("kneighbors", (X, 0), ValueError, "n_neighbors > 0"),
        ("kneighbors", (X, 2.0), TypeError, "only integers"),
        ("kneighbors_graph", (X, 2, "other"), ValueError, "Unsupported mode"),
        ("radius_neighbors", (X, -1.0), ValueError, ">= 0"),
        ("radius_neighbors", (X, np.nan), ValueError, ">= 0"),
        ("radius_neighbors", (X, [1, 2]), ValueError, "2 radii for 10 queries"),
        ("radius_neighbors", (X, 1, False, True), ValueError, "return_distance"),
        ("radius_neighbors_graph", (X, 1, "other"), ValueError, "Unsupported mode"),
    ],
)
def test_bad_arguments(method, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(NearestNeighbors().fit(X), method)(*arguments)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_neighbors": 0}, "'n_neighbors' parameter"),
        ({"metric": "unheard of"}, "'metric' parameter"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"p": None}, "needs p"),
        ({"p": None, "metric_params": {"p": -1}}, "p"),
        ({"metric_params": {"w": [1, 2]}}, "weight"),
        ({"metric_params": {"w": [1, 2, -3]}}, "weight"),
        ({"metric": "haversine"}, "2"),
        ({"metric": "precomputed"}, "must be square"),
        ({"metric": "cosine", "algorithm": "kd_tree"}, "not valid"),
        ({"metric_params": {"w": [1, 2, 3]}, "algorithm": "kd_tree"}, "not valid"),
        ({"p": 0.5, "algorithm": "ball_tree"}, "0 < p < 1"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**parameters).fit(X)


@pytest.mark.parametrize(
    ("parameters", "rows", "category", "message"),
    [
        ({"p": 0.5}, X, UserWarning, "0 < p < 1"),
        ({"metric_params": {"p": 3}}, X, SyntaxWarning, "found in metric_params"),
        ({"algorithm": "kd_tree"}, sparse.csr_array(X), UserWarning, "sparse input"),
    ],
)
def test_warnings_of_scikit_learn(parameters, rows, category, message):
    with pytest.warns(category, match=message):
        NearestNeighbors(**parameters).fit(rows)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_negative_precomputed_distances(container):
    model = NearestNeighbors(metric="precomputed")
    with pytest.raises(ValueError, match="Negative"):
        model.fit(container(-np.ones((6, 6))))
    with pytest.raises(ValueError, match="Negative"):
        model.fit(np.ones((6, 6))).kneighbors(container(-np.ones((1, 6))))


def test_a_precomputed_graph_with_too_few_entries():
    model = NearestNeighbors(metric="precomputed").fit(
        sparse.eye_array(6, format="csr")
    )
    with pytest.raises(ValueError, match="neighbo"):
        model.kneighbors()


@pytest.mark.parametrize("format", ["bsr", "dia", "dok"])
def test_a_precomputed_graph_in_a_format_without_explicit_zeros(format):
    with pytest.raises(TypeError, match="not supported"):
        NearestNeighbors(metric="precomputed").fit(sparse.eye_array(6, format=format))
