"""Sends searches down the cheapest route, found by trying routes on real queries.

No rule on the shape of the data picks well: pruning depends on how the rows cluster,
and a wrong pick can cost a hundredfold. So a few queries of a batch go first, the
kernels count their work, and a rival is built and tried whenever it could win and its
building is a small part of the job.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from mlfast._distance.options import Option, dense_options, sparse_options
from mlfast._distance.routes import Route
from mlfast._distance.trial import Trial
from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.table import Table
from mlfast._kernels.neighbors.search import Search

# A rival must promise to cost at most this share of the present route...
WORTH_TRYING = 0.8
# ...and to be built in this share of the time of all queries so far.
BUILD_SHARE = 0.3
FEWEST_PROBED = 200
PROBES = 12

# Runs a search like the real one, on the queries at these positions.
Probe = Callable[[Search, Any], object]


class Cost(NamedTuple):
    total: float
    wasted: float  # on measuring rows that were not wanted


class Finder:
    """Searches rows of one format; the queries have that format too."""

    def __init__(self, rows: Any, geometry: Geometry, threads: int, k: int) -> None:
        self.rows, self.table, self._geometry = rows, Table(rows), geometry
        if isinstance(rows, np.ndarray):
            self._options = dense_options(rows, self.table, geometry, k)
        else:
            self._options = sparse_options(self.table, geometry, rows.nnz)
        route = self._options[0].build(threads, None)
        assert route is not None
        self._chosen = self._options[0], route
        self._costs: dict[Hashable, dict[Option, Cost]] = {}
        self._served = 0

    def search(
        self, queries: Any, threads: int, skip_self: bool, kind: Hashable, probe: Probe
    ) -> Search:
        """Prepare a search. Searches of one `kind` share what is known of the costs."""
        count = queries.shape[0]
        before, self._served = self._served, self._served + count
        # A stream of small batches is looked at each time that it has doubled.
        doubled = (before >> 3).bit_length() < (self._served >> 3).bit_length()
        if len(self._options) > 1 and (count >= FEWEST_PROBED or doubled):
            self._choose(queries, threads, self._costs.setdefault(kind, {}), probe)
        table = self.table if queries is self.rows else Table(queries)
        return self._chosen[1].search(table, threads, skip_self)

    def _choose(
        self, queries: Any, threads: int, costs: dict[Option, Cost], probe: Probe
    ) -> None:
        count = queries.shape[0]
        n_probes = min(count, PROBES * min(count // 4000 + 1, 8))
        positions = np.arange(n_probes) * (count // n_probes)
        sample = Table(queries[positions])

        def cost_of(option: Option, route: Route) -> float:
            search = route.search(sample, threads)
            probe(search, positions)
            total, wasted = search.cost
            costs[option] = Cost(total * route.slowdown(count), wasted)
            return costs[option].total

        chosen = self._chosen
        trial = Trial(sample, self._geometry, threads, chosen[1], cost_of(*chosen))
        for option in self._options:
            if (
                option is not chosen[0]
                and option.build_cost < BUILD_SHARE * trial.least * self._served
                and _promise(option, costs, trial) < WORTH_TRYING * trial.least
            ):
                route = option.build(threads, trial)
                if route is None:
                    costs[option] = Cost(math.inf, 0)
                elif (cost := cost_of(option, route)) < trial.least:
                    chosen, trial.route, trial.least = (option, route), route, cost
        self._chosen = chosen


def _promise(option: Option, costs: dict[Option, Cost], trial: Trial) -> float:
    """The least that a query may cost by this option, from what is known so far."""
    if option in costs:
        return costs[option].total
    if option.improves in costs:
        total, wasted = costs[option.improves]
        # A tree's rounding also widens what it visits; a filter's tiles stay the same.
        if option.share:
            return 1.5 * total - 4 * wasted
        return total + option.full_cost / 2 - 1.5 * wasted
    return option.full_cost * (option.share(trial) if option.share else 1)
