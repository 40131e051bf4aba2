"""Two ways to grow the exact trees of a booster, one after another on the same rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlfast._boosting.assembly import from_shoots
from mlfast._boosting.losses import Floats
from mlfast._boosting.samples import Samples
from mlfast._kernels.boosting.levels import SHOOT, Levels
from mlfast._kernels.boosting.presort import rows_in_a_bin
from mlfast._kernels.trees.bootstrap import Bootstrap
from mlfast._trees.forest import Forest, join
from mlfast._trees.growing import Rules, Targets, grow, rank

Bag = NDArray[np.bool_] | None

# Limits of the level grower: its histograms' memory, and the range of its sums.
_MOST_CELLS, _MOST_ROWS, _WEIGHT_RANGE = 2**24, 2**24 - 1, 2**20
_FEW_CELLS = 2**16


class AnyTrees:
    """Asks the tree engine, which follows any rules."""

    def __init__(self, parts: list[Samples], rules: Rules, threads: int) -> None:
        self._parts, self._rules, self._threads = parts, rules, threads
        self._columns = rank(parts[0].columns, False, rules, threads)
        self._every_row = Bootstrap(len(parts[0]), 0, None, False)
        self._trees: list[Forest] = []

    def grow(self, targets: Floats, bag: Bag, seed: int) -> tuple[NDArray[Any], int]:
        """Add a tree. Return each row's leaf, and the number of nodes."""
        tree = grow(
            self._columns,
            Targets(targets[:, None], (), bagged(self._parts[0].weights, bag)),
            self._rules,
            self._every_row,
            np.array([seed]),
            self._threads,
        )
        self._trees.append(tree)
        leaves = [
            tree.walker.leaves(p.columns, False, self._threads) for p in self._parts
        ]
        return np.concatenate(leaves).ravel(), len(tree.nodes)

    def take_trees(self) -> Forest:
        trees, self._trees = self._trees, []
        return join(trees)


class ShallowTrees:
    """Several times faster, for the rules that `grower_for` allows."""

    def __init__(self, parts: list[Samples], rules: Rules, threads: int) -> None:
        rows, *others = (_dense(part.columns) for part in parts)
        self._levels = Levels(
            rows, others[0] if others else None, parts[0].weights, rules, threads
        )
        self._width = rows.shape[1]
        self._trees: list[bytes] = []

    def grow(self, targets: Floats, bag: Bag, seed: int) -> tuple[NDArray[Any], int]:
        self._trees.append(self._levels.grow(targets, bag, seed))
        return self._levels.leaves, len(self._trees[-1]) // SHOOT.itemsize

    def take_trees(self) -> Forest:
        trees, self._trees = self._trees, []
        return from_shoots(trees, int(self._width))


def grower_for(
    parts: list[Samples], rules: Rules, threads: int
) -> AnyTrees | ShallowTrees:
    rows, weights = parts[0].columns, parts[0].weights
    count, width = rows.shape
    # Every node scans every bin, so the last level's nodes must not be far smaller.
    cells = 2 ** min(rules.max_depth - 1, 30) * (count // rows_in_a_bin(count))
    is_shallow = (
        not (rules.max_leaves or rules.ccp_alpha)
        and all(_may_be_dense(part.columns) for part in parts)
        and rules.max_features == width
        and cells <= min(4 * count + 256, _MOST_CELLS // width)
        and rules.max_depth <= 12
        and count <= _MOST_ROWS
        and (
            weights is None
            or weights.max() <= _WEIGHT_RANGE * weights[weights > 0].min()
        )
    )
    return (ShallowTrees if is_shallow else AnyTrees)(parts, rules, threads)


def _may_be_dense(rows: Any) -> bool:
    """Where that costs little, sparse rows get the very trees of dense ones."""
    cells = rows.shape[0] * rows.shape[1]
    return not sparse.issparse(rows) or cells <= max(_FEW_CELLS, 4 * rows.nnz)


def _dense(rows: Any) -> Any:
    return rows.toarray() if sparse.issparse(rows) else rows


def bagged(weights: Floats | None, bag: Bag) -> Floats | None:
    if bag is None:
        return weights
    return bag.astype(np.float64) if weights is None else weights * bag
