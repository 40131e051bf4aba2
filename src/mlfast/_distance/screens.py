"""The screens that suit a table, with what each costs to build and, at best, to use.

Costs are in rough CPU cycles. They only choose among screens that give one answer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.duplicates import list_members
from mlfast._kernels.distance.filter import HAS_BYTES, VECTOR_LANES, Filter
from mlfast._kernels.distance.inverted import InvertedIndex
from mlfast._kernels.distance.kdtree import KdTree
from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.panels import MAX_WIDTH, Panels
from mlfast._kernels.distance.partition import Partition
from mlfast._kernels.distance.screen import Screen
from mlfast._kernels.distance.seeds import farthest_first
from mlfast._kernels.distance.table import Table
from mlfast._kernels.neighbors.search import Search

# Up to here a tree is the likelier winner, and so is built first.
NARROW = 16
# Beyond, a tree's two float copies of the rows buy too little.
WIDEST_TREE = 128
FEWEST_SCREENED = 32
FEWEST_IN_CELLS = 1000
# Queries are worth ordering when there are this many, and the tree outgrows the cache.
FEWEST_ORDERED = 2000

Numbers = NDArray[np.int32]


class Route:
    """A screen, and the order and hints with which queries should reach it."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen

    def arrange(self, queries: Table, threads: int) -> tuple[Numbers | None, ...]:
        return None, None


class TreeRoute(Route):
    """Takes queries in spatial order, so that each finds its leaves in the cache."""

    screen: KdTree

    def arrange(self, queries: Table, threads: int) -> tuple[Numbers | None, ...]:
        tree = self.screen
        if queries is tree.table:
            return tree.partition.order, None
        if min(len(queries), len(tree.table) // 8) < FEWEST_ORDERED:
            return None, None
        return Partition(queries, tree.geometry, True, threads).order, None


class CellRoute(Route):
    """A filter with a cell around each seed, and one for rows that are far from all."""

    def __init__(
        self, table: Table, geometry: Geometry, seeds: Table, reach: float, threads: int
    ) -> None:
        self._seeds = Filter(seeds, geometry, Panels(seeds, geometry, False, threads))
        distances, cells = self._nearest_seed(table, threads)
        cells[distances > reach] = len(seeds)
        # Rounding can leave a seed without rows, as with a row of zeros by cosine.
        filled = np.bincount(cells, minlength=len(seeds) + 1) > 0
        self._cell_of_seed = np.maximum(np.cumsum(filled) - 1, 0).astype(np.int32)
        self._homes = self._cell_of_seed[cells]
        self._order, starts = list_members(self._homes, int(filled.sum()))
        panels = Panels(table, geometry, False, threads, self._order, starts)
        super().__init__(Filter(table, geometry, panels))

    def _nearest_seed(self, rows: Table, threads: int) -> tuple[Any, Any]:
        distances, seeds = Search(self._seeds, rows, threads).nearest(1, check=False)
        return distances[:, 0], seeds[:, 0]

    def arrange(self, queries: Table, threads: int) -> tuple[Numbers | None, ...]:
        if queries is self.screen.table:
            return self._order, self._homes
        homes = self._cell_of_seed[self._nearest_seed(queries, threads)[1]]
        return list_members(homes, len(self._cell_of_seed))[0], homes


@dataclass(frozen=True, eq=False)
class Option:
    build: Callable[[int], Route]  # takes the thread count
    build_cost: float = 0
    floor: float = 0  # the least that screening can cost a query
    # An option that screens in half the time, less finely, and is tried before this one.
    coarser: "Option | None" = None


def sparse_options(table: Table, geometry: Geometry, stored: int) -> list[Option]:
    if stored and geometry.name in ("euclidean", "sqeuclidean", "manhattan", "cosine"):
        return [Option(lambda _: Route(InvertedIndex(table, geometry)))]
    return [Option(lambda _: Route(Screen(table, geometry)))]


def dense_options(rows: Any, table: Table, geometry: Geometry) -> list[Option]:
    """List the options, the likeliest winner first."""
    count, width = len(table), geometry.width
    scan = Option(lambda _: Route(Screen(table, geometry)), 0, count * (10 + width / 2))
    if count < FEWEST_SCREENED or width > MAX_WIDTH:
        return [scan]
    if width <= NARROW:
        filters = _filters(table, geometry) if geometry.is_euclidean else []
        return [*_trees(table, geometry, 0), *filters, scan]
    if not geometry.is_euclidean:
        return [scan, *_trees(table, geometry, 0)]
    filters = _filters(table, geometry)
    if count < FEWEST_IN_CELLS:
        return [*filters, scan]
    contraction, cells = _cells(rows, table, geometry)
    # Where a few seeds come no nearer to the rows than one, a tree prunes little too.
    trees = _trees(table, geometry, filters[0].floor if contraction > 0.65 else 0)
    if contraction < 0.55:
        return [cells, *filters, *trees, scan]
    return [*filters, *trees, scan]


def _trees(table: Table, geometry: Geometry, floor: float) -> list[Option]:
    if geometry.width > WIDEST_TREE:
        return []
    cost = len(table) * (geometry.width + 1) * math.log2(len(table) / 16) * 0.8

    def build(precise: bool) -> Callable[[int], Route]:
        return lambda threads: TreeRoute(KdTree(table, geometry, precise, threads))

    single = Option(build(False), cost, floor)
    return [single, Option(build(True), 2 * cost, floor, single)]


def _filters(table: Table, geometry: Geometry) -> list[Option]:
    count, width = len(table), geometry.width

    def option(per_word: int, coarser: Option | None) -> Option:
        def build(threads: int) -> Route:
            panels = Panels(table, geometry, per_word == 4, threads)
            return Route(Filter(table, geometry, panels))

        floor = count * (width / per_word + 2) * 0.55 / VECTOR_LANES + 1000
        return Option(build, count * (1.5 * width + 20), floor, coarser)

    if not HAS_BYTES or width < 8:
        return [option(2, None)]
    coarse = option(4, None)
    return [coarse, option(2, coarse)]


def _cells(rows: Any, table: Table, geometry: Geometry) -> tuple[float, Option]:
    """Return by how much a few seeds shrink the rows' spread, and cells around them."""
    # Measures as many distances as there are rows.
    most = int(math.sqrt(len(table)) / 2)
    seeds, radii, point_radii, spread = farthest_first(table, geometry, 4 * most, most)
    last = int(np.argmax(point_radii <= 1.25 * point_radii[-1]))
    spread.sort()
    contraction = float(point_radii[last]) / float(spread[3 * most])

    def build(threads: int) -> Route:
        centres = Table(rows[seeds[: last + 1]])
        return CellRoute(table, geometry, centres, 1.5 * float(radii[last]), threads)

    return contraction, Option(build, len(table) * (geometry.width * 4 + 500))
