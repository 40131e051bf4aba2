"""Exact nearest and radius searches over rows of any supported format."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlfast._distance.finder import Finder
from mlfast._distance.metric import Metric
from mlfast._kernels.distance.duplicates import group_rows, list_members
from mlfast._kernels.distance.screen import Screen, StoredEntries
from mlfast._kernels.distance.table import Table
from mlfast._kernels.neighbors.expand import expand
from mlfast._kernels.neighbors.search import OVERFLOW, Search

# From this share of stored entries, CSR rows are searched faster as dense ones.
DENSE_ENOUGH = 1 / 8
DENSE_CHUNK_VALUES = 1 << 22

Nearest = tuple[NDArray[np.float64], NDArray[np.intp]]


class Neighborhoods(NamedTuple):
    """Query i's neighbours lie at starts[i]:starts[i + 1] of the other two."""

    starts: NDArray[np.intp]
    indices: NDArray[np.intp]
    distances: NDArray[np.float64]


class Index:
    """Finds neighbours by the reference distance; a tie goes to the lowest index.

    Rows and queries are finite, float32 or float64, and a C-contiguous array or a
    canonical CSR matrix. Queries of None stand for each row among the others. The index
    refers to the rows, which must not change.
    """

    def __init__(self, rows: Any, metric: Metric, threads: int, k: int = 5) -> None:
        """`k` is how many neighbours searches will probably ask for."""
        metric.check(rows)
        count, width = rows.shape
        self._metric, self._geometry = metric, metric.geometry(width)
        self._given = self._rows = rows
        self._all: Finder | None = None
        self._distinct: Finder | None = None
        if metric.name == "precomputed":
            return
        if sparse.issparse(rows) and (
            rows.nnz >= DENSE_ENOUGH * count * width or metric.name == "haversine"
        ):
            self._rows = rows = rows.toarray()
        if _repeats_often(Table(rows), threads):
            self._groups, firsts = group_rows(Table(rows), count, threads)
            self._members = list_members(self._groups, len(firsts))
            self._distinct = Finder(rows[firsts], self._geometry, threads, k)
        else:
            self._all = Finder(rows, self._geometry, threads, k)

    def nearest(self, queries: Any, k: int, threads: int) -> Nearest:
        """Return each query's k nearest rows' distances and indices, nearest first."""
        parts = [
            self._nearest(chunk, k, threads, queries is None)
            for _, chunk in self._chunks(queries)
        ]
        if len(parts) == 1:
            return parts[0]
        distances, indices = zip(*parts, strict=True)
        return np.concatenate(distances), np.concatenate(indices)

    def within(
        self,
        queries: Any,
        radius: Any,
        threads: int,
        *,
        by_distance: bool = False,
        budget: int | None = None,
    ) -> Neighborhoods | None:
        """Return the rows at most `radius` (one, or one a query) from each query.

        They are ordered by index unless `by_distance`. If there are more than `budget`
        in all, it gives up early and returns None.
        """
        count = (self._rows if queries is None else queries).shape[0]
        radii = np.broadcast_to(np.asarray(radius, np.float64), count)
        parts = []
        for start, chunk in self._chunks(queries):
            reach = np.ascontiguousarray(radii[start : start + chunk.shape[0]])
            search = self._radius_search(chunk, reach, threads, queries is None)
            if (found := search.within(reach, by_distance, budget)) is None:
                return None
            parts.append(Neighborhoods(*found))
            if budget is not None:
                budget -= len(parts[-1].indices)
        if len(parts) == 1:
            return parts[0]
        starts, indices, distances = zip(*parts, strict=True)
        sizes = np.concatenate([[0], *map(np.diff, starts)])
        return Neighborhoods(
            np.cumsum(sizes), np.concatenate(indices), np.concatenate(distances)
        )

    def _chunks(self, queries: Any) -> Iterator[tuple[int, Any]]:
        """Yield the queries in the rows' format, with where each chunk starts."""
        if queries is None or queries is self._given:
            yield 0, self._rows
            return
        self._metric.check(queries)
        dense = isinstance(queries, np.ndarray)
        if dense == isinstance(self._rows, np.ndarray) or self._is_precomputed:
            yield 0, queries
        elif dense:
            yield 0, sparse.csr_array(queries)
        else:
            size = max(DENSE_CHUNK_VALUES // queries.shape[1], 256)
            for start in range(0, queries.shape[0], size):
                yield start, queries[start : start + size].toarray()

    @property
    def _is_precomputed(self) -> bool:
        return self._metric.name == "precomputed"

    def _precomputed_search(
        self, queries: Any, threads: int, skip_self: bool
    ) -> Search:
        kind = StoredEntries if sparse.issparse(queries) else Screen
        screen = kind(Table(self._rows), self._geometry)
        return Search(screen, Table(queries), threads, skip_self=skip_self)

    def _nearest(self, queries: Any, k: int, threads: int, skip_self: bool) -> Nearest:
        if self._is_precomputed:
            if sparse.issparse(queries):
                _check_row_lengths(queries, k + skip_self)
            return self._precomputed_search(queries, threads, skip_self).nearest(k)
        if self._distinct is None:
            assert self._all is not None
            return _search(self._all, queries, k, threads, skip_self).nearest(k)
        if queries is self._rows:
            groups, queries = self._groups, self._distinct.rows
        else:
            groups, firsts = group_rows(Table(queries), queries.shape[0], threads)
            queries = queries[firsts]
        n_groups = min(k + skip_self, len(self._distinct.table))
        search = _search(self._distinct, queries, n_groups, threads, False)
        found = search.nearest(n_groups, check=False)  # the last may not be needed
        found = expand(*found, *self._members, groups, k, skip_self, threads)
        if found[0][:, -1].max() == math.inf:
            raise ValueError(OVERFLOW)
        return found

    def _radius_search(
        self, queries: Any, radii: NDArray[np.float64], threads: int, skip_self: bool
    ) -> Search:
        if self._is_precomputed:
            return self._precomputed_search(queries, threads, skip_self)
        if self._all is None:  # every duplicate is in the answer, so none can be spared
            self._all = Finder(self._rows, self._geometry, threads, 1)
        return self._all.search(
            queries,
            threads,
            skip_self,
            ("radius", math.frexp(radii[0])[1]),
            lambda search, positions: search.probe_within(radii[positions]),
        )


def _search(
    finder: Finder, queries: Any, k: int, threads: int, skip_self: bool
) -> Search:
    return finder.search(
        queries,
        threads,
        skip_self,
        math.frexp(k)[1],
        lambda search, _: search.probe_nearest(k + skip_self),
    )


def _repeats_often(table: Table, threads: int) -> bool:
    """Whether a row has, on average, about two copies or more.

    Among 4 sqrt(n) rows, eight pairs collide for each copy that the average row has.
    That average is also how many more distances its search would have to measure.
    """
    draws = int(4 * math.sqrt(len(table)))
    if 2 * draws > len(table):
        return False
    return draws - len(group_rows(table, draws, threads)[1]) >= 16


def _check_row_lengths(graph: Any, k: int) -> None:
    if (shortest := np.diff(graph.indptr).min()) < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only "
            f"{shortest}. Decrease n_neighbors, or precompute a graph with more."
        )
