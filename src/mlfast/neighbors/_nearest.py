"""Searches for a fixed number of neighbours."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from mlfast._base.estimator import fitted_method
from mlfast._base.threads import thread_count
from mlfast._kernels.neighbors.vote import inverse_distances
from mlfast.neighbors._base import NeighborsEstimator, Voters, graph_has_distances


class NearestSearch(NeighborsEstimator):
    @fitted_method
    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Find each query's nearest fitted rows, nearest first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None searches each fitted row among the others.
        n_neighbors : int, default=None
            How many rows to find; by default the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : float64 ndarray of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            Rows at equal distances come in the order of their indices.
        """
        k = _check_count(self.n_neighbors if n_neighbors is None else n_neighbors)
        threads = thread_count(self.n_jobs)
        queries = None if X is None else self._check_rows(X, threads)
        if k > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}."
            )
        distances, indices = self._index.nearest(queries, k, threads)
        return (distances, indices) if return_distance else indices

    @fitted_method
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as CSR of shape (n_queries, n_samples_fit).

        Its values are ones for `mode="connectivity"`, or distances for "distance".
        """
        has_distances = graph_has_distances(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.intp)
        values = distances.ravel() if has_distances else None
        return self._graph(starts, indices.ravel(), values)

    def _voters(self, X: Any, threads: int) -> Iterator[Voters]:
        # Through the public method, which subclasses replace with their own search.
        distances, indices = self.kneighbors(X)
        starts = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.intp)
        if self.weights in ("uniform", None):
            weights = None
        elif self.weights == "distance":
            flat = np.asarray(distances, np.float64).ravel()
            weights = inverse_distances(starts, flat, threads)
        else:
            given = np.asarray(self.weights(distances), np.float64)
            if given.shape not in (distances.shape, (1, distances.shape[1])):
                raise ValueError("weights must return the shape that it is given.")
            weights = np.broadcast_to(given, distances.shape).ravel()
        yield Voters(starts, np.asarray(indices, np.intp).ravel(), weights)


def _check_count(k: Any) -> int:
    if type(k) is not int and not isinstance(k, Integral):
        raise TypeError(f"n_neighbors does not take {type(k)} values, only integers.")
    if k <= 0:
        raise ValueError(f"Expected n_neighbors > 0, not {k}.")
    return int(k)
