"""A route is a screen, with the order and hints in which queries should reach it."""

from typing import Any

import numpy as np

from mlfast._distance.metric import Metric
from mlfast._kernels.distance.duplicates import list_members
from mlfast._kernels.distance.filter import Filter
from mlfast._kernels.distance.kdtree import KdTree
from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.panels import Panels
from mlfast._kernels.distance.partition import Partition
from mlfast._kernels.distance.projection import Projection
from mlfast._kernels.distance.screen import Screen
from mlfast._kernels.distance.table import Table
from mlfast._kernels.neighbors.search import Search

# Queries are worth ordering when those next to each other would share leaves.
ROWS_PER_QUERY = 6
FEWEST_ORDERED = 2000
WIDEST_PROJECTED_TREE = 16
ORDERING_AXES = 8
CACHED_VALUES = 1 << 22


class Route:
    """Takes queries as they come."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen

    def search(self, queries: Table, threads: int, skip_self: bool = False) -> Search:
        return Search(self.screen, queries, threads, None, None, skip_self)

    def slowdown(self, n_queries: int) -> float:
        """By what factor cache misses add to the work that a search counts."""
        return 1


class TreeRoute(Route):
    """Takes queries in spatial order, so that they share leaves and traversals."""

    screen: KdTree

    def search(self, queries: Table, threads: int, skip_self: bool = False) -> Search:
        tree, order = self.screen, None
        if queries is tree.table:
            order = tree.partition.order
        elif self._are_dense(len(queries)):
            order = Partition(queries, tree.geometry, True, threads).order
        return Search(tree, queries, threads, order, None, skip_self)

    def slowdown(self, n_queries: int) -> float:
        values = len(self.screen.table) * self.screen.geometry.width
        return (
            1 if self._are_dense(n_queries) else 1 + 2 * min(values / CACHED_VALUES, 1)
        )

    def _are_dense(self, n_queries: int) -> bool:
        return n_queries >= max(len(self.screen.table) / ROWS_PER_QUERY, FEWEST_ORDERED)


class CellRoute(Route):
    """A filter with a cell around each seed, and one for rows beyond `reach` of all."""

    def __init__(
        self, table: Table, geometry: Geometry, seeds: Table, reach: float, threads: int
    ) -> None:
        self._seeds = Filter(seeds, geometry, Panels(seeds, geometry, False, threads))
        distances, cells = self._nearest_seed(table, threads)
        cells[distances > reach] = len(seeds)
        # A seed can be left without rows, as a row of zeros is by cosine.
        filled = np.bincount(cells, minlength=len(seeds) + 1) > 0
        self._cell_of_seed = np.maximum(np.cumsum(filled) - 1, 0).astype(np.int32)
        self._homes = self._cell_of_seed[cells]
        self._order, starts = list_members(self._homes, int(filled.sum()))
        panels = Panels(table, geometry, False, threads, self._order, starts)
        super().__init__(Filter(table, geometry, panels))

    def _nearest_seed(self, rows: Table, threads: int) -> tuple[Any, Any]:
        distances, seeds = Search(self._seeds, rows, threads).nearest(1, check=False)
        return distances[:, 0], seeds[:, 0]

    def search(self, queries: Table, threads: int, skip_self: bool = False) -> Search:
        order, homes = self._order, self._homes
        if queries is not self.screen.table:
            homes = self._cell_of_seed[self._nearest_seed(queries, threads)[1]]
            order = list_members(homes, len(self._cell_of_seed))[0]
        return Search(self.screen, queries, threads, order, homes, skip_self)


class ProjectedRoute(Route):
    """Screens rows along a few axes, which bounds their distances from below."""

    def __init__(
        self, table: Table, geometry: Geometry, projection: Projection, threads: int
    ) -> None:
        self._table, self._geometry, self._projection = table, geometry, projection
        self._points, self._errors = projection.apply(table, False, threads)
        shadows, plain = Table(self._points), _euclidean(self._points)
        self._tree: TreeRoute | None = None
        if plain.width <= WIDEST_PROJECTED_TREE:
            self._tree = TreeRoute(KdTree(shadows, plain, False, threads))
            super().__init__(self._tree.screen)
        else:
            panels = Panels(shadows, plain, False, threads)
            super().__init__(Filter(shadows, plain, panels))

    def search(self, queries: Table, threads: int, skip_self: bool = False) -> Search:
        points, errors, shadows = self._points, self._errors, self.screen.table
        # By cosine, a row of zeros has another point as a query.
        if queries is not self._table or self._geometry.name == "cosine":
            points, errors = self._projection.apply(queries, True, threads)
            shadows = Table(points)
        if self._tree:
            search = self._tree.search(shadows, threads, skip_self)
        else:
            # Queries that follow their like measure rows that are still in the cache.
            leading, order = points[:, :ORDERING_AXES], None
            if len(points) >= FEWEST_ORDERED:
                order = Partition(
                    Table(leading), _euclidean(leading), True, threads
                ).order
            search = Search(self.screen, shadows, threads, order, None, skip_self)
        stretch = self._projection.stretch
        search.measure_by(self._table, queries, self._geometry, stretch, errors)
        return search

    def slowdown(self, n_queries: int) -> float:
        return self._tree.slowdown(n_queries) if self._tree else 1


def _euclidean(points: Any) -> Geometry:
    return Metric("euclidean").geometry(points.shape[1])
