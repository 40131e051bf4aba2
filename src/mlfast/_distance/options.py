"""The routes that suit a table, with what each costs to build and, at best, to use.

Costs are in rough CPU cycles. They only choose among routes that give one answer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mlfast._distance.routes import CellRoute, ProjectedRoute, Route, TreeRoute
from mlfast._distance.spectrum import FEWEST_AXES, best_projection, most_axes
from mlfast._distance.survey import TIGHT, Survey, crest_factor
from mlfast._distance.trial import Trial
from mlfast._kernels.distance.filter import HAS_BYTES, VECTOR_LANES, Filter
from mlfast._kernels.distance.inverted import InvertedIndex
from mlfast._kernels.distance.kdtree import KdTree
from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.panels import MAX_WIDTH, Panels
from mlfast._kernels.distance.screen import Screen
from mlfast._kernels.distance.table import Table

# A tree is built first up to NARROW columns, and up to MEDIUM if the rows cluster.
NARROW = 8
MEDIUM = 16
# Beyond, a tree's two float copies of the rows buy too little.
WIDEST_TREE = 128
FEWEST_SCREENED = 20
FEWEST_FILTERED = 128  # below, the filter waits until queries have paid for it
FEWEST_SURVEYED = 1000
LONG_TAILED = 5.5  # a crest factor
TREELIKE = 0.35  # a contraction that no cloud of over NARROW dimensions shows


@dataclass(eq=False, slots=True)
class Option:
    # Takes the thread count, and a trial unless it is the first option.
    build: Callable[[int, Trial | None], Route | None]
    build_cost: float = 0
    full_cost: float = 0  # of screening every row for one query
    share: Callable[[Trial], float] | None = None  # of that, at best, if it prunes
    improves: "Option | None" = None  # the same screen, with more rows in its margin


def sparse_options(table: Table, geometry: Geometry, stored: int) -> list[Option]:
    if stored and geometry.name in ("euclidean", "sqeuclidean", "manhattan", "cosine"):
        return [Option(lambda *_: Route(InvertedIndex(table, geometry)))]
    return [Option(lambda *_: Route(Screen(table, geometry)))]


def dense_options(rows: Any, table: Table, geometry: Geometry, k: int) -> list[Option]:
    """List the options, the likeliest winner first."""
    count, width = len(table), geometry.width
    scan = Option(
        lambda *_: Route(Screen(table, geometry)), 0, count * (25 + width / 2)
    )
    if count < FEWEST_SCREENED or width > MAX_WIDTH:
        return [scan]
    trees = _trees(table, geometry) if width <= WIDEST_TREE else []
    if geometry.norm == math.inf:
        return [*trees, scan] if width <= 4 * MEDIUM else [scan, *trees]
    filters = _filters(table, geometry, k)
    if width <= NARROW:
        return [*trees, *filters, scan]
    if count < FEWEST_FILTERED:
        return [scan, *filters]
    if count < FEWEST_SURVEYED:
        return [*filters, *trees, scan]
    survey = Survey(table, geometry)

    def build_cells(threads: int, _: Trial | None) -> Route | None:
        if (found := survey.seeds()) is None:
            return None
        reach = geometry.distance_at(1.5 * found.radius)
        return CellRoute(table, geometry, Table(rows[found.numbers]), reach, threads)

    cost = count * (6 * width + 600) + survey.cost_of_seeds
    cells = [Option(build_cells, cost, filters[0].full_cost / 8)] * survey.is_clustered
    if width <= MEDIUM:
        first = (
            [*trees, *filters] if survey.contraction < TREELIKE else [*filters, *trees]
        )
        return [*first, *cells, scan]
    projected = _projected(rows, table, geometry)
    if survey.contraction < TIGHT:
        return [*cells, *projected, *trees, *filters, scan]
    return [filters[0], *cells, *projected, *filters[1:], *trees, scan]


def _trees(table: Table, geometry: Geometry) -> list[Option]:
    count, width = len(table), geometry.width

    def visited_share(trial: Trial) -> float:
        # In D dimensions, a search visits more than 2**D leaves.
        return min(float(400 + 32 * 2 ** min(trial.dimension, 32)) / count, 1)

    def option(size: int, improves: Option | None) -> Option:
        return Option(
            lambda threads, _: TreeRoute(KdTree(table, geometry, size == 8, threads)),
            count * (width + 1) * math.log2(count / 16) * size / 3,
            count * (width + 3) * size * 0.4 / VECTOR_LANES,
            visited_share,
            improves,
        )

    single = option(4, None)
    return [single, option(8, single)]


def _filters(table: Table, geometry: Geometry, k: int) -> list[Option]:
    count, width = len(table), geometry.width

    def option(
        size: int, wasted: float, improves: Option | None, headroom: float = 1
    ) -> Option:
        def build(threads: int, _: Trial | None) -> Route:
            panels = Panels(table, geometry, size == 1, threads, headroom=headroom)
            return Route(Filter(table, geometry, panels))

        tiles = count * (width * size / 4 + 2) * 0.62 / VECTOR_LANES
        full_cost = tiles + 800 + 3 * width + k * (150 + width / 2) * (1 + wasted)
        return Option(build, count * (3 * width + 20), full_cost, None, improves)

    # About this many rows lie in the margin of bytes for each one that is wanted.
    coarse = option(1, 0.2 + width / 180, None)
    has_bytes = HAS_BYTES and width >= NARROW and geometry.norm == 2
    # Long tails make a few queries very dear, and a dozen probes would miss those.
    if has_bytes and width > 4 * MEDIUM:
        has_bytes = crest_factor(table, geometry) < LONG_TAILED
    fine = option(2, 0, coarse if has_bytes else None)
    usual = [coarse, fine] if has_bytes else [fine]
    return [*sorted(usual, key=lambda each: each.full_cost), option(2, 1, fine, 32)]


def _projected(rows: Any, table: Table, geometry: Geometry) -> list[Option]:
    count, width, axes = len(table), geometry.width, most_axes(geometry.width)
    if geometry.norm != 2 or geometry.is_weighted or axes < FEWEST_AXES:
        return []
    axis_cost, distance_cost = 0.31 / VECTOR_LANES, 50 + 0.8 * width

    def build(threads: int, trial: Trial | None) -> Route | None:
        assert trial is not None
        reach = trial.chords[:, trial.chords.shape[1] // 2]
        found = best_projection(
            rows, geometry, trial.queries, reach, axis_cost / distance_cost, threads
        )
        if found is None:
            return None
        projection, passed = found
        if passed * count * distance_cost > trial.least:
            return None
        return ProjectedRoute(table, geometry, projection, threads)

    def share(trial: Trial) -> float:
        if trial.dimension > axes / 1.5:
            return math.inf
        return min(float(32 * 2**trial.dimension) / count, 1)

    cost = (
        count * width * (2 + axes / (2 * VECTOR_LANES)) + 18 * width * axes**2 + 1.4e7
    )
    # Counted double, since it often finds that no axes will do.
    return [Option(build, 2 * cost, count * axes * axis_cost, share)]
