"""One tree with the value and statistics of every node: for views and for pruning."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.trees.structure import merge_children, prune, weakest_links
from mlfast._trees.forest import Forest, join

_LEAF_BITS = np.uint64(0x7FF8 << 48)


@dataclasses.dataclass
class Nodes:
    tree: Forest
    """Its nodes, flags, sets and sizes apply, and the arrays below replace the rest."""
    values: NDArray[np.float64]
    counts: NDArray[np.float64]
    weights: NDArray[np.float64]
    impurities: NDArray[np.float64]

    def risks(self) -> NDArray[np.float64]:
        risks: NDArray[np.float64] = self.impurities * (self.weights / self.weights[0])
        return risks

    def gains(self) -> NDArray[np.float64]:
        """Return the fall in impurity at each feature's splits."""
        nodes, risks = self.tree.nodes, self.risks()
        (forks,) = nodes["child"].nonzero()
        left = forks + nodes["child"][forks]
        gains = (risks[forks] - risks[left] - risks[left + 1]).clip(min=0)
        return np.bincount(nodes["feature"][forks], gains, self.tree.features)

    def pruning_path(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the alphas at which the tree shrinks, and its leaves' risk at each."""
        risks = self.risks()
        alphas, added = weakest_links(self.tree.nodes, risks)
        full = risks[self.tree.nodes["child"] == 0].sum()
        return np.append(0.0, alphas), np.append(full, added).cumsum()

    def pruned(self, alpha: float) -> Self:
        is_fork = prune(self.tree.nodes, self.risks(), alpha)
        (forks,) = is_fork.nonzero()
        left = forks + self.tree.nodes["child"][forks]
        kept = np.sort(np.concatenate([[0], left, left + 1]))
        nodes = self.tree.nodes[kept]
        nodes["child"] = 0
        places = kept.searchsorted(forks)
        nodes["child"][places] = kept.searchsorted(left) - places
        tree = dataclasses.replace(self.tree, nodes=nodes, flags=self.tree.flags[kept])
        columns = self.values, self.counts, self.weights, self.impurities
        return type(self)(tree, *(column[kept] for column in columns))

    def pack(self, *, keeps_inner: bool) -> Forest:
        tree, named = self.tree, self.tree.named_classes
        nodes, is_leaf = tree.nodes.copy(), tree.nodes["child"] == 0
        described = is_leaf | keeps_inner
        is_stored = described.copy()
        if named and not keeps_inner:
            is_stored &= np.count_nonzero(self.values, axis=1) > 1
        answers = np.where(
            is_stored, named + is_stored.cumsum() - 1, self.values.argmax(axis=1)
        )
        nodes["threshold"][is_leaf] = leaf_thresholds(answers[is_leaf])
        nodes["feature"][is_leaf] = 0
        sizes = [len(nodes), is_stored.sum(), described.sum(), len(tree.sets)]
        return dataclasses.replace(
            tree,
            starts=np.array([[0] * len(sizes), sizes], np.int64),
            nodes=nodes,
            flags=tree.flags * ~is_leaf,
            values=self.values[is_stored],
            counts=self.counts[described].astype(
                np.min_scalar_type(int(self.counts[0]))
            ),
            weights=self.weights[described],
            impurities=self.impurities[described],
        )


def leaf_thresholds(answers: NDArray[np.integer]) -> NDArray[np.float64]:
    return (answers.astype(np.uint64) | _LEAF_BITS).view(np.float64)


def stores_inner_nodes(tree: Forest) -> bool:
    return len(tree.counts) == len(tree.nodes) == len(tree.values)


def describe(tree: Forest) -> Nodes:
    """Take one tree, or many that all store their inner nodes or all do not."""
    statistics = tree.counts, tree.weights, tree.impurities
    if stores_inner_nodes(tree):
        return Nodes(tree, tree.values, *(s.astype(np.float64) for s in statistics))
    (leaves,) = np.nonzero(tree.nodes["child"] == 0)
    answers = (tree.nodes["threshold"][leaves].view(np.int64)) & 0xFFFFFFFF
    is_named = answers < tree.named_classes
    if len(tree) > 1:
        leaf_counts = np.diff(tree.node_starts) // 2 + 1
        answers += ~is_named * tree.value_starts[:-1].repeat(leaf_counts)
    values = np.zeros((len(tree.nodes), tree.values.shape[1]))
    values[leaves[is_named], answers[is_named]] = 1
    values[leaves[~is_named]] = tree.values[answers[~is_named] - tree.named_classes]
    counts, weights, impurities = columns = np.empty((3, len(tree.nodes)))
    columns[:, leaves] = statistics
    is_logarithmic = tree.criterion == "logarithmic"
    unit = impurity_of_unit_gain(tree.criterion, bool(tree.classes), tree.outputs)
    merge_children(
        tree.nodes, values, counts, weights, impurities, is_logarithmic, unit
    )
    return Nodes(tree, values, counts, weights, impurities)


def impurity_of_unit_gain(criterion: str, has_classes: bool, outputs: int) -> float:
    """Gains are sums over outputs, in nats; impurity is a mean, entropy in bits."""
    is_entropy = has_classes and criterion == "logarithmic"
    return 1 / (outputs * (math.log(2) if is_entropy else 1))


def shares(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
    return amounts / (amounts.sum() or 1.0)


def feature_importances(
    forest: Forest, *, weighs_trees_alike: bool = True
) -> NDArray[np.float64]:
    if forest.importances is None:
        total = np.zeros(forest.features)
        for index in range(len(forest)):
            gains = describe(forest.tree(index)).gains()
            total += shares(gains) if weighs_trees_alike else gains
        forest.importances = shares(total)
    return forest.importances.copy()


def prune_forest(forest: Forest, alpha: float) -> Forest:
    trees = map(forest.tree, range(len(forest)))
    return join(
        [
            describe(t).pruned(alpha).pack(keeps_inner=stores_inner_nodes(t))
            for t in trees
        ]
    )


def merge(forests: Sequence[Forest]) -> Forest:
    """Join trees that may have been grown by different criteria."""
    parts = []
    for forest in forests:
        if forest.criterion == forests[0].criterion:
            parts.append(forest)
        else:
            trees = map(forest.tree, range(len(forest)))
            parts += [describe(tree).pack(keeps_inner=True) for tree in trees]
    return join(parts)
