"""How each library answers a `Search`.

A builder takes the library's module, the job and the data, does the fit, and returns
the query. A query returns the neighbours' row numbers, or the predicted classes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.definitions import Data
from bench.families.neighbors.search import Search

Query = Callable[[], Any]
Builder = Callable[[Any, Search, Data], Query]


def estimator(module: Any, job: Search, data: Data, **settings: Any) -> Query:
    """mlfast, scikit-learn and scikit-learn-intelex, which share an interface."""
    X, queries = data["X"], data.get("queries")
    settings["metric"] = job.metric
    if job.classify:
        model = module.KNeighborsClassifier(job.k, **settings).fit(X, data["y"])
        return lambda: model.predict(queries)
    if job.radius:
        model = module.NearestNeighbors(radius=job.radius, **settings).fit(X)
        return lambda: model.radius_neighbors(queries, return_distance=False)
    model = module.NearestNeighbors(n_neighbors=job.k, **settings).fit(X)
    return lambda: model.kneighbors(queries)[1]


def faiss_flat(faiss: Any, job: Search, data: Data) -> Query:
    X = _points(job, data["X"]).astype(np.float32, copy=False)
    if job.radius:
        index = faiss.IndexFlatL2(job.columns)
        index.add(X)
        squared_radius = job.radius**2

        def within() -> Any:
            starts, _, found = index.range_search(data["queries"], squared_radius)
            return np.split(found, starts[1:-1].astype(np.intp))

        return within
    metric = faiss.METRIC_L1 if job.metric == "manhattan" else faiss.METRIC_L2
    # faiss.knn is the flat index's search without its copy of X.
    return _nearest(job, data, lambda queries, k: faiss.knn(queries, X, k, metric)[1])


def scipy_tree(spatial: Any, job: Search, data: Data, tight_boxes: bool) -> Query:
    # Midpoint splits build faster than medians.
    tree = spatial.KDTree(
        _points(job, data["X"]),
        leafsize=32,
        balanced_tree=False,
        compact_nodes=tight_boxes,
    )
    settings = {
        "p": 1 if job.metric == "manhattan" else 2,
        "workers": 1 if job.is_one_row else -1,
    }
    if job.radius:
        return lambda: tree.query_ball_point(
            data["queries"], job.radius, return_sorted=False, **settings
        )
    return _nearest(job, data, lambda queries, k: tree.query(queries, k, **settings)[1])


def pykdtree_tree(kdtree: Any, job: Search, data: Data, leaf_size: int) -> Query:
    tree = kdtree.KDTree(_points(job, data["X"]), leafsize=leaf_size)
    return _nearest(job, data, lambda queries, k: tree.query(queries, k)[1])


def quitefastmst_tree(module: Any, job: Search, data: Data, leaf_size: int) -> Query:
    X = _points(job, data["X"])
    if job.queries is None:
        return lambda: module.knn_euclid(X, job.k, max_leaf_size=leaf_size)[1]
    return _nearest(
        job,
        data,
        lambda queries, k: module.knn_euclid(X, k, queries, max_leaf_size=leaf_size)[1],
    )


def _nearest(job: Search, data: Data, search: Callable[[Any, int], Any]) -> Query:
    """Make a query of a plain k-nearest `search`, adding self-queries and the vote."""

    def query() -> Any:
        if job.queries is None:
            return search(_points(job, data["X"]), job.k + 1)[:, 1:]
        found = search(_points(job, data["queries"]), job.k)
        return _vote(data["y"][found]) if job.classify else found

    return query


def _vote(labels: Any) -> Any:
    rows, classes = len(labels), labels.max() + 1
    cells = labels + classes * np.arange(rows)[:, None]
    votes = np.bincount(cells.ravel(), minlength=rows * classes)
    return votes.reshape(rows, classes).argmax(axis=1)


def _points(job: Search, X: Any) -> Any:
    """Map angular metrics onto the unit sphere, where Euclidean order is the same."""
    if job.metric == "cosine":
        return X / np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    if job.metric == "haversine":
        latitude, longitude = X.T
        ring = np.cos(latitude)
        return np.column_stack(
            [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
        )
    return X
