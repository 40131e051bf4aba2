"""Sends searches through the cheapest screen, found by trying them on real queries.

No rule on the shape of the data picks well: pruning depends on how the rows cluster,
and a wrong pick can cost a hundredfold. So a few queries of a batch go first, the
kernels count their work, and a rival screen is built and tried whenever it could win
and its building is a small part of the job.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from mlfast._distance.screens import Option, Route, dense_options, sparse_options
from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.table import Table
from mlfast._kernels.neighbors.search import Search

# A rival must promise to cost at most this share of the present screen...
WORTH_TRYING = 0.8
# ...and to be built in this share of the time of all queries so far.
BUILD_SHARE = 0.2
FEWEST_PROBED = 200
PROBES = 12


class Finder:
    """Searches rows of one format; the queries have that format too."""

    def __init__(self, rows: Any, geometry: Geometry, threads: int) -> None:
        self.rows, self.table = rows, Table(rows)
        if isinstance(rows, np.ndarray):
            self._options = dense_options(rows, self.table, geometry)
        else:
            self._options = sparse_options(self.table, geometry, rows.nnz)
        self._chosen = self._options[0], self._options[0].build(threads)
        # Screening and measuring cost of each option tried, by the kind of search.
        self._costs: dict[Hashable, dict[Option, tuple[float, float]]] = {}
        self._served = 0

    def search(
        self,
        queries: Any,
        threads: int,
        skip_self: bool,
        kind: Hashable,
        probe: Callable[[Search, Any], object],
    ) -> Search:
        """Prepare a search. `probe` runs one like it on the queries at some positions."""
        count = queries.shape[0]
        before, self._served = self._served, self._served + count
        # A stream of small batches is looked at each time that it has doubled.
        doubled = (before >> 3).bit_length() < (self._served >> 3).bit_length()
        if len(self._options) > 1 and (count >= FEWEST_PROBED or doubled):
            self._choose(queries, threads, kind, probe)
        route = self._chosen[1]
        table = self.table if queries is self.rows else Table(queries)
        order, homes = route.arrange(table, threads)
        return Search(route.screen, table, threads, order, homes, skip_self)

    def _choose(
        self,
        queries: Any,
        threads: int,
        kind: Hashable,
        probe: Callable[[Search, Any], object],
    ) -> None:
        count = queries.shape[0]
        n_probes = min(count, PROBES * min(count // 4000 + 1, 8))
        positions = (np.arange(n_probes) * 2 + 1) * count // (2 * n_probes)
        sample = Table(queries[positions])
        costs = self._costs.setdefault(kind, {})

        def cost_of(option: Option, route: Route) -> float:
            search = Search(route.screen, sample, threads, *route.arrange(sample, threads))
            probe(search, positions)
            costs[option] = search.cost
            return sum(search.cost)

        chosen = self._chosen
        least = cost_of(*chosen)
        for option in self._options:
            if (
                option is not chosen[0]
                and _promise(option, costs) < WORTH_TRYING * least
                and option.build_cost < BUILD_SHARE * least * self._served
            ):
                route = option.build(threads)
                if (cost := cost_of(option, route)) < least:
                    chosen, least = (option, route), cost
        self._chosen = chosen


def _promise(option: Option, costs: dict[Option, tuple[float, float]]) -> float:
    """The least that a query may cost by this option, from what is known so far."""
    if option in costs:
        return sum(costs[option])
    if option.coarser in costs:
        screening, measuring = costs[option.coarser]
        return option.floor + measuring / 8 if option.floor else 2 * screening + measuring / 8
    return option.floor
