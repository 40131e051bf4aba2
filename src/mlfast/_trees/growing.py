"""Growing trees from clean rows: rank the columns once, grow all trees, prune."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.trees.bootstrap import Bootstrap
from mlfast._kernels.trees.columns import Columns
from mlfast._kernels.trees.nursery import grow_trees
from mlfast._trees.forest import Forest
from mlfast._trees.nodes import impurity_of_unit_gain, prune_forest

# Scores hold the fourth power of weights and the square of targets. Beyond these powers
# of two, both are rescaled so that no score overflows or vanishes.
_WEIGHT_EXPONENT, _TARGET_EXPONENT = 30, 100


@dataclasses.dataclass(frozen=True)
class Rules:
    criterion: str
    is_random: bool
    max_features: int
    max_depth: int
    max_leaves: int  # 0 grows depth first
    min_split: int
    min_leaf: int
    min_weight_share: float
    min_impurity_decrease: float
    ccp_alpha: float
    directions: NDArray[np.int8] | None
    is_categorical: NDArray[np.bool_] | None


@dataclasses.dataclass(frozen=True)
class Targets:
    values: NDArray[Any]  # rows x outputs; for classes, their numbers in each output
    classes: tuple[int, ...]
    weights: NDArray[np.float64] | None


def rank(rows: Any, has_missing: bool, rules: Rules, threads: int) -> Columns:
    return Columns(rows, has_missing, not rules.is_random, threads)


def grow(
    columns: Columns,
    targets: Targets,
    rules: Rules,
    bootstrap: Bootstrap,
    seeds: NDArray[Any],
    threads: int,
) -> Forest:
    """Grow a tree for each seed. A row weighs its weight times its draws."""
    values = np.ascontiguousarray(targets.values, dtype=np.float64)
    if len(targets.classes) > 1:
        values = values + np.cumsum([0, *targets.classes[:-1]])
    values, target_shift = _moderate(values, _TARGET_EXPONENT)
    weights, weight_shift = targets.weights, 0
    if weights is not None:
        weights, weight_shift = _moderate(weights, _WEIGHT_EXPONENT)
    impurity_shift = target_shift * (2 if rules.criterion == "quadratic" else 1)
    unit = impurity_of_unit_gain(
        rules.criterion, bool(targets.classes), values.shape[1]
    )
    with np.errstate(over="ignore", under="ignore"):
        min_gain = np.ldexp(float(rules.min_impurity_decrease), -impurity_shift) / unit
        arrays = grow_trees(
            columns,
            values,
            sum(targets.classes),
            weights,
            _ranks(values) if rules.criterion == "absolute" else None,
            rules,
            min_gain,
            bootstrap,
            np.ascontiguousarray(seeds, dtype=np.uint64),
            threads,
        )
        forest = Forest(*arrays, columns.width, targets.classes, rules.criterion)
        if target_shift or weight_shift:
            forest.values = np.ldexp(forest.values, target_shift)
            forest.weights = np.ldexp(forest.weights.astype(float), weight_shift)
            forest.impurities = np.ldexp(
                forest.impurities.astype(float), impurity_shift
            )
    return prune_forest(forest, rules.ccp_alpha) if rules.ccp_alpha else forest


def _moderate(
    values: NDArray[np.float64], limit: int
) -> tuple[NDArray[np.float64], int]:
    """Divide extreme values by a power of two, and return that power too."""
    _, exponent = math.frexp(max(values.max(), -values.min()))
    if abs(exponent) <= limit:
        return values, 0
    return np.ldexp(values, -exponent), exponent


def _ranks(values: NDArray[np.float64]) -> NDArray[np.int32]:
    ranks = [np.unique(output, return_inverse=True)[1] for output in values.T]
    return np.ascontiguousarray(np.column_stack(ranks), dtype=np.int32)
