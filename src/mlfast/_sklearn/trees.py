"""scikit-learn's `Tree`, made from our nodes and read back into them, by field name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.trees.structure import FLAGS, NODE, float32_limits
from mlfast._sklearn.tree_edits import watched_tree_class
from mlfast._trees.forest import SET_WORDS, Forest
from mlfast._trees.nodes import Nodes

_NO_CHILD, _UNDEFINED = -1, -2
_LEAF_KIND, _NUMERIC_KIND, _SET_KIND, _HASH_KIND = -1, 0, 1, 2


def to_stock_tree(described: Nodes, category_counts: NDArray[np.intp]) -> Any:
    """Keep our numbering, which is one that best-first growth could give there too."""
    from sklearn.tree._tree import NODE_DTYPE

    tree = described.tree
    is_leaf = tree.nodes["child"] == 0
    left = np.arange(len(is_leaf)) + tree.nodes["child"]
    records = np.zeros(len(is_leaf), NODE_DTYPE)
    records["left_child"] = np.where(is_leaf, _NO_CHILD, left)
    records["right_child"] = np.where(is_leaf, _NO_CHILD, left + 1)
    records["feature"] = np.where(is_leaf, _UNDEFINED, tree.nodes["feature"])
    records["threshold"] = np.where(is_leaf, _UNDEFINED, _shown_thresholds(tree))
    records["impurity"] = described.impurities
    records["n_node_samples"] = described.counts
    records["weighted_n_node_samples"] = described.weights
    records["missing_go_to_left"] = ~is_leaf & ~_has(tree, "missing_right")
    sizes = np.array(tree.classes or [1] * tree.outputs, np.intp)
    if "split_kind" in NODE_DTYPE.names:
        _export_categories(tree, records)
        stock = watched_tree_class()(
            tree.features, sizes, tree.outputs, category_counts
        )
    elif (category_counts >= 0).any():
        raise ValueError("Trees with categorical splits need scikit-learn 1.10.")
    else:
        stock = watched_tree_class()(tree.features, sizes, tree.outputs)
    values = np.zeros((len(records), tree.outputs, sizes.max()))
    values[:, _used_values(sizes)] = described.values
    state = {"max_depth": tree.depth(), "node_count": len(records)}
    stock.__setstate__(state | {"nodes": records, "values": values})
    return stock


def _has(tree: Forest, flag: str) -> NDArray[np.bool_]:
    return (tree.flags & FLAGS[flag]).astype(bool)


def _used_values(sizes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """scikit-learn pads each output's classes to the most that any has."""
    return np.arange(sizes.max()) < sizes[:, None]


def _shown_thresholds(tree: Forest) -> NDArray[np.float64]:
    """Ours end the doubles that round to a float32; show that float32 itself."""
    thresholds = tree.nodes["threshold"]
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32)
    return np.where(_has(tree, "beyond_float32"), thresholds, rounded)


def _export_categories(tree: Forest, records: NDArray[Any]) -> None:
    by_set, by_hash = _has(tree, "by_set"), _has(tree, "by_hash")
    thresholds, bitsets = tree.nodes["threshold"], records["left_cat_bitset"]
    bitsets[by_set] = tree.sets[thresholds[by_set].astype(np.intp)]
    bitsets[by_hash, 0] = thresholds[by_hash]
    records["threshold"][by_set | by_hash] = -np.inf
    records["split_kind"] = np.select(
        [tree.nodes["child"] == 0, by_set, by_hash],
        [_LEAF_KIND, _SET_KIND, _HASH_KIND],
        _NUMERIC_KIND,
    )


def from_stock_tree(stock: Any, has_classes: bool) -> Forest:
    """Return a checked tree that answers as `stock` does, in our own numbering."""
    state = stock.__getstate__()
    records = state["nodes"]
    order = [0]
    children = np.column_stack([records["left_child"], records["right_child"]]).tolist()
    for node in order:
        if children[node][0] != _NO_CHILD and len(order) < len(records):
            order += children[node]
    records = records[order]
    is_fork = records["left_child"] != _NO_CHILD
    nodes = np.zeros(len(records), NODE)
    nodes["child"] = is_fork * (2 * is_fork.cumsum() - 1 - np.arange(len(nodes)))
    nodes["feature"] = records["feature"]
    nodes["threshold"] = float32_limits(np.ascontiguousarray(records["threshold"]))
    flags = FLAGS["missing_right"] * (records["missing_go_to_left"] == 0)
    sets = np.empty((0, SET_WORDS), np.uint32)
    if "split_kind" in records.dtype.names:
        by_set, by_hash = (records["split_kind"] == k for k in (_SET_KIND, _HASH_KIND))
        sets = records["left_cat_bitset"][by_set]
        nodes["threshold"][by_set] = np.arange(len(sets))
        nodes["threshold"][by_hash] = records["left_cat_bitset"][by_hash, 0]
        flags |= FLAGS["by_set"] * by_set | FLAGS["by_hash"] * by_hash
    values = np.ascontiguousarray(
        state["values"][order][:, _used_values(stock.n_classes)]
    )
    fields = ("n_node_samples", "weighted_n_node_samples", "impurity")
    counts, weights, impurities = (records[name].astype(np.float64) for name in fields)
    tree = Forest(
        np.empty((0, 4), np.int64),
        nodes,
        flags.astype(np.uint8),
        values,
        sets,
        counts,
        weights,
        impurities,
        features=int(stock.n_features),
        classes=tuple(stock.n_classes.tolist()) if has_classes else (),
        criterion="quadratic",
    )
    packed = Nodes(tree, values, counts, weights, impurities).pack(keeps_inner=True)
    return Forest.from_state(packed.to_state())
