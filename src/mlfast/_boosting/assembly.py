"""Boosted trees as one `Forest`, which has a value and statistics for every node.

An exact tree's values are yet to be multiplied by the learning rate. A histogram tree's
have been; its weights are sums of Hessians, and its impurities are its splits' gains.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._boosting.binning import Edges
from mlfast._kernels.boosting.levels import SHOOT
from mlfast._kernels.boosting.rounds import RECORD
from mlfast._kernels.trees.structure import FLAGS, NODE
from mlfast._trees.forest import SET_WORDS, Forest
from mlfast._trees.nodes import describe, leaf_thresholds


def from_records(rounds: Sequence[bytes], edges: Edges) -> Forest:
    records: Any = np.frombuffer(b"".join(rounds), RECORD)
    tree, column, edge = records["tree"], records["column"], records["edge"]
    starts = tree.searchsorted(np.arange(tree[0], tree[-1] + 2))
    nodes: Any = np.empty(len(records), NODE)
    nodes["feature"], nodes["child"] = column, records["child"]
    thresholds = edges.values[edges.starts[column] + edge]
    nodes["threshold"] = np.where(edge < edges.counts[column], thresholds, np.inf)
    (by_set,) = np.nonzero(records["flags"] & FLAGS["by_set"])
    set_starts = by_set.searchsorted(starts)
    first_sets = set_starts[tree[by_set] - tree[0]]
    nodes["threshold"][by_set] = np.arange(len(by_set)) - first_sets
    _number_leaves(nodes, starts)
    return Forest(
        np.column_stack([starts, starts, starts, set_starts]),
        nodes,
        records["flags"].astype(np.uint8),
        records["value"].reshape(-1, 1).copy(),
        records["set"][by_set],
        records["count"].astype(np.min_scalar_type(records["count"][0])),
        records["weight"].copy(),
        records["gain"].copy(),
        features=len(edges.counts),
        classes=(),
        criterion="quadratic",
    )


def from_shoots(trees: Sequence[bytes], features: int) -> Forest:
    """Return the level grower's trees as the tree engine would: by their leaves."""
    shoots: Any = np.frombuffer(b"".join(trees), SHOOT)
    starts = np.cumsum([0, *map(len, trees)]) // SHOOT.itemsize
    leaf_starts = np.append(0, np.cumsum(np.diff(starts) // 2 + 1))
    nodes: Any = np.empty(len(shoots), NODE)
    nodes[:] = shoots[["threshold", "feature", "child"]]
    is_leaf = nodes["child"] == 0
    leaves = shoots[is_leaf]
    answers = np.arange(len(leaves)) - leaf_starts[:-1].repeat(np.diff(leaf_starts))
    nodes["threshold"][is_leaf] = leaf_thresholds(answers)
    return Forest(
        np.column_stack([starts, leaf_starts, leaf_starts, np.zeros_like(starts)]),
        nodes,
        shoots["flags"].astype(np.uint8),
        leaves["mean"][:, None],
        np.empty((0, SET_WORDS), np.uint32),
        leaves["count"],
        leaves["weight"],
        leaves["impurity"],
        features=features,
        classes=(),
        criterion="quadratic",
    )


def from_grown(forest: Forest, values: Sequence[NDArray[Any]]) -> Forest:
    """Inner nodes keep the means that the trees were grown on, as in scikit-learn."""
    described, starts = describe(forest), forest.node_starts
    is_leaf = forest.nodes["child"] == 0
    described.values[is_leaf, 0] = np.concatenate(values)[is_leaf]
    _number_leaves(forest.nodes, starts)
    return Forest(
        np.column_stack([starts, starts, starts, np.zeros_like(starts)]),
        forest.nodes,
        forest.flags,
        described.values,
        forest.sets,
        described.counts.astype(np.min_scalar_type(int(described.counts.max()))),
        described.weights,
        described.impurities,
        features=forest.features,
        classes=(),
        criterion="quadratic",
    )


def _number_leaves(nodes: Any, starts: NDArray[np.int64]) -> None:
    (leaves,) = np.nonzero(nodes["child"] == 0)
    answers = leaves - starts[:-1].repeat(np.diff(starts) // 2 + 1)
    nodes["threshold"][leaves] = leaf_thresholds(answers)
