"""Searches and graphs against scikit-learn, on data without ties."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn import neighbors as stock
from sklearn.metrics import pairwise_distances

from mlfast.neighbors import NearestNeighbors
from tests.support.estimators import answers, assert_same, stock_twin

RNG = np.random.default_rng(0)
X, QUERIES = RNG.random((80, 2)), RNG.random((15, 2))
MODES = ("connectivity", "distance")


def assert_same_searches(model, expected, queries, radius, rtol=1e-7):
    def searches(search):
        yield search.kneighbors(queries)
        yield search.kneighbors(queries, 1, return_distance=False)
        yield search.radius_neighbors(queries, radius, sort_results=True)
        for mode in MODES:
            yield search.kneighbors_graph(queries, 3, mode)
            yield search.radius_neighbors_graph(queries, radius, mode)

    assert_same(list(searches(model)), list(searches(expected)), rtol)


@pytest.mark.filterwarnings("ignore:Mind that")
@pytest.mark.parametrize("queries", [QUERIES, None], ids=["queries", "self"])
@pytest.mark.parametrize(
    "parameters",
    [
        *({"p": p} for p in (0.5, 1, 1.5, 2, 3, np.inf)),
        *({"metric": name} for name in ("euclidean", "l2", "sqeuclidean", "p")),
        *({"metric": name} for name in ("manhattan", "l1", "cityblock")),
        *(
            {"metric": name}
            for name in ("chebyshev", "infinity", "cosine", "haversine")
        ),
        *({"p": p, "metric_params": {"w": np.array([0.5, 3])}} for p in (1, 2, 3)),
        {"p": None, "metric_params": {"p": 3}},
        {"metric": "p", "p": None, "metric_params": {"p": 3}},
        {"algorithm": "ball_tree", "leaf_size": 2, "n_jobs": 2, "n_neighbors": 79},
    ],
    ids=str,
)
def test_metrics(parameters, queries):
    model = NearestNeighbors(**parameters).fit(X)
    expected = stock_twin(model).fit(X)
    assert_same_searches(model, expected, queries, 0.2)
    for name in vars(expected).keys() - {"_tree", "_fit_method"}:
        assert_same(getattr(model, name), getattr(expected, name))


@pytest.mark.parametrize("metric", ["l2", "l1", "cosine"])
@pytest.mark.parametrize("as_queries", [np.asarray, sparse.csc_array, lambda _: None])
@pytest.mark.parametrize("as_rows", [np.asarray, sparse.csr_matrix])
def test_sparse_and_dense_rows_mix(as_rows, as_queries, metric):
    rng = np.random.default_rng(1)
    rows = rng.random((70, 30)) * (rng.random((70, 30)) < 0.4)
    model = NearestNeighbors(metric=metric).fit(as_rows(rows[:60]))
    expected = stock_twin(model).fit(as_rows(rows[:60]))
    radius = np.median(expected.kneighbors()[0]) * 1.001
    assert_same_searches(model, expected, as_queries(rows[60:]), radius)


@pytest.mark.parametrize("queries", [pairwise_distances(QUERIES, X), None])
def test_precomputed_matrix(queries):
    model = NearestNeighbors(metric="precomputed").fit(pairwise_distances(X))
    expected = stock_twin(model).fit(pairwise_distances(X))
    assert_same_searches(model, expected, queries, 0.2)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil"])
def test_precomputed_graph(format):
    search = NearestNeighbors(n_neighbors=30).fit(X)
    graph = search.kneighbors_graph(X, mode="distance").asformat(format)
    queries = search.kneighbors_graph(QUERIES, mode="distance").asformat(format)
    model = NearestNeighbors(metric="precomputed").fit(graph)
    assert_same_searches(model, NearestNeighbors().fit(X), None, 0.15)
    assert_same(model.kneighbors(queries), search.kneighbors(QUERIES, 5))
    assert_array_equal(model.kneighbors(graph, 1)[1].ravel(), np.arange(len(X)))


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.uint8,
        np.float16,
        pl.DataFrame,
        sparse.lil_array,
        lambda values: pd.DataFrame(values).astype({0: "Int32", 1: "float32"}),
    ],
)
def test_data_as_users_hold_it(hold):
    rows = np.random.default_rng(2).integers(9, size=(50, 3)).astype(float)
    expected = answers(NearestNeighbors().fit(rows), rows)
    assert_same(answers(NearestNeighbors().fit(hold(rows)), hold(rows)), expected)


def test_float32_rows_take_float64_queries():
    rows = X.astype(np.float32)
    expected = answers(NearestNeighbors().fit(rows.astype(float)), QUERIES)
    assert_same(answers(NearestNeighbors().fit(rows), QUERIES), expected)


def test_a_radius_for_each_query():
    radii = np.linspace(0, 0.5, len(QUERIES))
    model = NearestNeighbors().fit(X)
    assert_same_searches(model, stock_twin(model).fit(X), QUERIES, radii)


def test_radius_results_include_the_boundary_and_are_ordered():
    model = NearestNeighbors(radius=2).fit([[2], [0], [5], [-1], [1]])
    assert model.radius_neighbors([[0]], return_distance=False)[0].tolist() == [
        0,
        1,
        3,
        4,
    ]
    assert model.radius_neighbors([[0]], sort_results=True)[1][0].tolist() == [
        1,
        3,
        4,
        0,
    ]
    graph = model.radius_neighbors_graph([[0]], mode="distance", sort_results=True)
    assert graph.data.tolist() == [0, 1, 1, 2]


def test_duplicates_find_each_other_but_not_themselves():
    model = NearestNeighbors(n_neighbors=2).fit(np.zeros((4, 1)))
    assert model.kneighbors()[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert model.radius_neighbors()[1][2].tolist() == [0, 1, 3]


@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
def test_graphs_follow_the_sparse_interface(interface):
    model = NearestNeighbors().fit(X)
    with config_context(sparse_interface=interface):
        found, expected = (
            model.kneighbors_graph(),
            stock_twin(model).fit(X).kneighbors_graph(),
        )
    assert_same(found, expected)
    assert_same(found.indices, expected.indices)


def test_estimators_can_be_fitted_on_each_other():
    ours, theirs = NearestNeighbors().fit(X), stock.NearestNeighbors().fit(X)
    assert_same_searches(NearestNeighbors().fit(theirs), theirs, QUERIES, 0.2)
    assert_same_searches(stock.NearestNeighbors().fit(ours), theirs, QUERIES, 0.2)
    assert_same(stock.kneighbors_graph(ours, 3), stock.kneighbors_graph(X, 3))


@pytest.mark.parametrize("container", [np.float32, sparse.csr_array])
def test_rows_that_scikit_learn_copies_may_be_overwritten(container):
    rows = container(X)
    model = NearestNeighbors().fit(rows)
    before = answers(model, QUERIES)
    rows *= 0
    assert_same(answers(model, QUERIES), before)


@pytest.mark.parametrize("rows", [X, np.ones((9, 16), np.float32)])
def test_other_rows_are_not_copied(rows):
    assert NearestNeighbors().fit(rows)._fit_X is rows
