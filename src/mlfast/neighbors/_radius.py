"""Searches for all neighbours within a radius."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._base.estimator import fitted_method
from mlfast._base.threads import thread_count
from mlfast._distance import Neighborhoods
from mlfast._kernels.neighbors.vote import inverse_distances
from mlfast.neighbors._base import NeighborsEstimator, Voters, graph_has_distances

# A prediction holds at most this many neighbours at once, at 24 bytes each.
_CHUNK_NEIGHBORS = 1 << 21
_FIRST_CHUNK_QUERIES = 1 << 12


class RadiusSearch(NeighborsEstimator):
    @fitted_method
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the fitted rows within a radius of each query, its boundary included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None searches each fitted row among the others.
        radius : float or array-like of shape (n_queries,), default=None
            By default the estimator's `radius`.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Order each query's neighbours by distance, and not by index.

        Returns
        -------
        distances : object ndarray of shape (n_queries,)
            A float64 array for each query. Only with `return_distance`.
        indices : object ndarray of shape (n_queries,)
            An array of row numbers for each query.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True to sort the results.")
        found = self._within(X, radius, by_distance=sort_results)
        indices = _split(found.indices, found.starts)
        if return_distance:
            return _split(found.distances, found.starts), indices
        return indices

    @fitted_method
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as CSR of shape (n_queries, n_samples_fit).

        Its values are ones for `mode="connectivity"`, or distances for "distance".
        `sort_results` applies to distances only.
        """
        has_distances = graph_has_distances(mode)
        by_distance = has_distances and sort_results
        if self._has_own_search():
            found = _joined(*self.radius_neighbors(X, radius, sort_results=by_distance))
        else:
            found = self._within(X, radius, by_distance=by_distance)
        values = found.distances if has_distances else None
        return self._graph(found.starts, found.indices, values)

    def _has_own_search(self) -> bool:
        """Tell whether a subclass replaces the search, which all methods then use."""
        return type(self).radius_neighbors is not RadiusSearch.radius_neighbors

    def _within(self, X: Any, radius: Any, *, by_distance: bool) -> Neighborhoods:
        threads = thread_count(self.n_jobs)
        queries = None if X is None else self._check_rows(X, threads)
        count = self.n_samples_fit_ if queries is None else queries.shape[0]
        radius = _check_radius(self.radius if radius is None else radius, count)
        found = self._index.within(queries, radius, threads, by_distance=by_distance)
        assert found is not None  # only a search with a budget gives up
        return found

    def _voters(self, X: Any, threads: int) -> Iterator[Voters]:
        chunks: Iterable[Neighborhoods]
        if self._has_own_search():
            chunks = [_joined(*self.radius_neighbors(X))]
        elif callable(self.weights):
            # The function may relate the queries to each other, so it sees them all.
            chunks = [self._within(X, None, by_distance=False)]
        else:
            chunks = self._within_by_chunks(X, threads)
        for found in chunks:
            yield Voters(found.starts, found.indices, self._weigh(found, threads))

    def _weigh(self, found: Neighborhoods, threads: int) -> NDArray[np.float64] | None:
        if self.weights in ("uniform", None):
            return None
        if self.weights == "distance":
            return inverse_distances(found.starts, found.distances, threads)
        given = list(self.weights(_split(found.distances, found.starts)))
        if list(map(np.size, given)) != np.diff(found.starts).tolist():
            raise ValueError("weights must return the shape that it is given.")
        return np.concatenate(given, dtype=np.float64, casting="unsafe")

    def _within_by_chunks(self, X: Any, threads: int) -> Iterator[Neighborhoods]:
        """Search successive chunks of the queries, each sized by the one before."""
        queries = self._fit_X if X is None else self._check_rows(X, threads)
        count = queries.shape[0]
        radius = _check_radius(self.radius, count)
        start, size = 0, _FIRST_CHUNK_QUERIES
        while start < count:
            size = min(size, count - start)
            part = slice(start, start + size)
            found = self._index.within(
                queries if size == count else queries[part],
                radius if isinstance(radius, float) else radius[part],
                threads,
                budget=_CHUNK_NEIGHBORS if size > 1 else None,
            )
            if found is None:
                size = max(size // 8, 1)
                continue
            yield _without_own_rows(found, start) if X is None else found
            start += size
            # Aim at half of the budget, since a chunk that exceeds it is wasted work.
            growth = min(_CHUNK_NEIGHBORS / 2 / (len(found.indices) + 1), 8)
            size = max(int(size * growth), 1)


def _check_radius(radius: Any, queries: int) -> float | NDArray[np.float64]:
    if type(radius) is float and radius >= 0:
        return radius
    radii = np.array(radius, dtype=np.float64).ravel()
    if not (radii >= 0).all():
        raise ValueError(f"radius must be a number >= 0, not {radius!r}.")
    if len(radii) not in (1, queries):
        raise ValueError(f"There are {len(radii)} radii for {queries} queries.")
    return float(radii[0]) if len(radii) == 1 else radii


def _without_own_rows(found: Neighborhoods, first_row: int) -> Neighborhoods:
    """Drop each query from its neighbours, for fitted rows from `first_row` on."""
    own = np.arange(first_row, first_row + len(found.starts) - 1)
    is_own = found.indices == np.repeat(own, np.diff(found.starts))
    starts = found.starts - np.flatnonzero(is_own).searchsorted(found.starts)
    return Neighborhoods(starts, found.indices[~is_own], found.distances[~is_own])


def _joined(distances: Any, indices: Any) -> Neighborhoods:
    """Lay the result of `radius_neighbors` end to end."""
    return Neighborhoods(
        np.cumsum([0, *map(len, indices)], dtype=np.intp),
        np.concatenate(list(indices), dtype=np.intp, casting="unsafe"),
        np.concatenate(list(distances), dtype=np.float64),
    )


def _split(values: NDArray[Any], starts: NDArray[np.intp]) -> NDArray[np.object_]:
    parts = (values[start:stop] for start, stop in pairwise(starts.tolist()))
    return np.fromiter(parts, dtype=object, count=len(starts) - 1)
