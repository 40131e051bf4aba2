"""Prediction by boosted trees, by the way that suits the rows."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlfast._base.columns import Columns, as_rows, row_count
from mlfast._boosting.losses import Floats, Loss
from mlfast._kernels.boosting.batch import LADDER_EDGES, MOST_NODES, Batch
from mlfast._kernels.boosting.few import FEW_ROWS, Few
from mlfast._kernels.boosting.source import Source
from mlfast._kernels.distance.table import Table
from mlfast._kernels.rows.finite import all_finite
from mlfast._kernels.trees.structure import FLAGS
from mlfast._kernels.trees.walk import Walker
from mlfast._trees.forest import Forest

# A sparse row is unpacked for each walk, so one walk serves several rounds.
_SPARSE_ROUNDS = 16


class Ladders(NamedTuple):
    """The distinct thresholds, in runs that a byte can rank among."""

    thresholds: Floats
    columns: NDArray[np.int64]
    sizes: NDArray[np.int64]
    numbers: NDArray[np.int64]  # for each fork, its ladder
    ranks: NDArray[np.int64]  # and its place there


class Booster:
    """Tree `t` adds `rate` times its value to score `t % loss.outputs`."""

    def __init__(
        self,
        forest: Forest,
        loss: Loss,
        baseline: Floats,
        rate: float = 1.0,
        *,
        needs_finite: bool = False,
    ) -> None:
        if forest.classes or forest.outputs != 1 or len(forest) % loss.outputs:
            raise ValueError("the trees do not make whole rounds of one value each.")
        if np.shape(baseline) != (loss.outputs,):
            raise ValueError("the baseline does not match the trees.")
        self.loss, self.rate = loss, rate
        self.baseline = np.array(baseline, np.float64)
        self._forest = dataclasses.replace(forest, values=forest.values * float(rate))
        self._walker = Walker(self._forest, loss.outputs)
        self.few = Few(self._walker, self.baseline, needs_finite)

    def score(
        self,
        columns: Columns,
        threads: int,
        start: Floats | None = None,
        chosen: NDArray[np.int64] | None = None,
    ) -> Floats:
        """Return scores by row and output, added into `start` or to the baseline."""
        count = row_count(columns) if chosen is None else len(chosen)
        if count > FEW_ROWS and self._batch:
            scores = np.empty((count, self.loss.outputs)) if start is None else start
            baseline = self.baseline if start is None else None
            is_sparse = sparse.issparse(columns)
            table = (
                Table(as_rows(columns, chosen))
                if is_sparse
                else Source(columns, chosen)
            )
            self._batch.score(table, baseline, scores, threads)
            return scores
        rows, scores = as_rows(columns, chosen), self._starting(count, start)
        self._walker.add_values(rows, _has_missing(rows, threads), threads, scores)
        return scores

    def score_by_round(
        self, columns: Columns, threads: int, start: Floats | None = None
    ) -> Iterator[Floats]:
        rows = as_rows(columns)
        table, has_missing = Table(rows), _has_missing(rows, threads)
        scores = self._starting(rows.shape[0], start)
        trees, outputs = len(self._forest), self.loss.outputs
        at_once = outputs * (_SPARSE_ROUNDS if sparse.issparse(rows) else 1)
        for first in range(0, trees, at_once):
            count = min(at_once, trees - first)
            values = self._walker.values_of(table, has_missing, threads, first, count)
            for column in range(0, count, outputs):
                scores += values[:, column : column + outputs]
                yield scores.copy()

    def _starting(self, count: int, start: Floats | None) -> Floats:
        return self.baseline[None].repeat(count, axis=0) if start is None else start

    @functools.cached_property
    def _batch(self) -> Batch | None:
        forest = self._forest
        sizes = np.diff(forest.node_starts)
        if sizes.max() > MOST_NODES or (forest.flags & FLAGS["by_hash"]).any():
            return None
        test_starts = np.append(0, np.cumsum(sizes // 2))
        return Batch(self._walker, test_starts, len(forest.sets), _ladders(forest))


def _has_missing(rows: Any, threads: int) -> bool:
    return not all_finite(rows.data if sparse.issparse(rows) else rows, threads)


def _ladders(forest: Forest) -> Ladders:
    nodes: Any = forest.nodes
    is_fork = nodes["child"] != 0
    forks, by_set = nodes[is_fork], forest.flags[is_fork] & FLAGS["by_set"] > 0
    # With these thresholds, a category's rank is its number.
    halves, categorical = (
        np.arange(LADDER_EDGES) + 0.5,
        np.unique(forks["feature"][by_set]),
    )
    columns = np.append(forks["feature"], categorical.repeat(LADDER_EDGES))
    thresholds = np.append(
        np.where(by_set, 0.5, forks["threshold"]), np.tile(halves, len(categorical))
    )
    order = np.lexsort((thresholds, columns))
    columns, thresholds = columns[order], thresholds[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (columns[1:] != columns[:-1]) | (thresholds[1:] != thresholds[:-1])
    columns, thresholds = columns[is_new].astype(np.int64), thresholds[is_new]
    ranks = (np.arange(len(columns)) - columns.searchsorted(columns)) % LADDER_EDGES
    numbers = np.cumsum(ranks == 0) - 1
    places = np.empty(len(order), np.int64)
    places[order] = is_new.cumsum() - 1
    places = places[: len(forks)]
    return Ladders(
        thresholds,
        columns[ranks == 0],
        np.bincount(numbers),
        numbers[places],
        ranks[places],
    )
