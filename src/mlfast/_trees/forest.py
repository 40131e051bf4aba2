"""Fitted trees as a few flat arrays. `_kernels/trees/layout.pxd` explains the nodes."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.trees.structure import NODE, find_depths, find_fault, trace_paths
from mlfast._kernels.trees.walk import Walker

SET_WORDS = 8
CRITERIA = ("quadratic", "logarithmic", "absolute")

# The column of `starts` that divides each array among the trees.
_NODES, _VALUES, _STATISTICS, _SETS = range(4)
_PARTS = {
    "nodes": _NODES,
    "flags": _NODES,
    "values": _VALUES,
    "sets": _SETS,
    "counts": _STATISTICS,
    "weights": _STATISTICS,
    "impurities": _STATISTICS,
}
_EXACT_TYPES = {
    "starts": np.dtype(np.int64),
    "nodes": NODE,
    "flags": np.dtype(np.uint8),
    "values": np.dtype(np.float64),
    "sets": np.dtype(np.uint32),
}


@dataclasses.dataclass(eq=False)
class Forest:
    """One tree or many, end to end. The arrays are never changed.

    A tree has statistics for its leaves alone, in their order, or else statistics and a
    value for every node. They take the narrowest type that holds them exactly.
    """

    starts: NDArray[np.int64]
    nodes: NDArray[Any]
    flags: NDArray[np.uint8]
    values: NDArray[np.float64]  # a column for each output, or each class of each
    sets: NDArray[np.uint32]
    counts: NDArray[Any]
    weights: NDArray[Any]
    impurities: NDArray[Any]
    features: int
    classes: tuple[int, ...]  # of each output; empty for regression
    criterion: str
    # Kept by `nodes.feature_importances`: users read them in loops over the features.
    importances: NDArray[np.float64] | None = dataclasses.field(
        default=None, init=False
    )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.to_state(),)

    @property
    def outputs(self) -> int:
        return len(self.classes) or self.values.shape[1]

    @property
    def named_classes(self) -> int:
        """Return how many answers of a leaf name a class, and need no row of values."""
        return self.classes[0] if len(self.classes) == 1 else 0

    @property
    def node_starts(self) -> NDArray[np.int64]:
        return self.starts[:, _NODES]

    @property
    def value_starts(self) -> NDArray[np.int64]:
        return self.starts[:, _VALUES]

    @functools.cached_property
    def walker(self) -> Walker:
        return Walker(self)

    @functools.cached_property
    def _ancestry(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Each node's depth and parent, so that one row's path costs no full pass."""
        parents = np.empty(len(self.nodes), np.int32)
        return find_depths(self.nodes, parents), parents

    def tree(self, index: int) -> Self:
        """Return one tree, on the same memory."""
        starts = self.starts[index : index + 2]
        first, last = starts.tolist()
        parts = {
            name: getattr(self, name)[first[part] : last[part]]
            for name, part in _PARTS.items()
        }
        return dataclasses.replace(self, starts=starts - starts[0], **parts)

    def mean_values(self, rows: Any, has_missing: bool, threads: int) -> NDArray[Any]:
        sums = np.zeros((rows.shape[0], self.values.shape[1]))
        self.walker.add_values(rows, has_missing, threads, sums)
        if len(self) > 1:
            sums /= len(self)
        return sums

    def depth(self) -> int:
        return int(find_depths(self.nodes, np.empty(len(self.nodes), np.int32)).max())

    def paths(self, leaves: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the indices and row starts of the nodes above each row's leaves."""
        depths, parents = self._ancestry
        targets = (leaves + self.node_starts[:-1]).ravel()
        ends = np.cumsum(depths[targets] + 1, dtype=np.int64)
        row_ends = ends[len(self) - 1 :: len(self)]
        return trace_paths(targets, parents, ends), np.append(0, row_ends)

    def to_state(self) -> dict[str, Any]:
        names = ("starts", *_PARTS, "features", "classes", "criterion")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Raise ValueError unless kernels can trust the state."""
        arrays = {name: _plain(name, state[name]) for name in ("starts", *_PARTS)}
        forest = cls(**{**state, **arrays})
        forest._check_shapes()
        for index in range(len(forest)):
            forest.tree(index)._check_tree()
        return forest

    def _check_shapes(self) -> None:
        starts, sizes = self.starts, (self.features, *self.classes)
        _require(all(type(n) is int and n > 0 for n in sizes), "sizes are not positive")
        _require(self.criterion in CRITERIA, "the criterion is unknown")
        _require(starts.shape[1:] == (4,) and len(starts) > 1, "there are no trees")
        is_ordered = not starts[0].any() and (starts[1:] >= starts[:-1]).all()
        _require(is_ordered, "the trees overlap")
        width = sum(self.classes) or max(self.values.shape[1], 1)
        row_shapes = {"values": (width,), "sets": (SET_WORDS,)}
        for name, part in _PARTS.items():
            shape = (starts[-1, part], *row_shapes.get(name, ()))
            _require(getattr(self, name).shape == shape, f"{name} has the wrong shape")

    def _check_tree(self) -> None:
        nodes, described = len(self.nodes), len(self.counts)
        _require(nodes % 2, "a tree has an even number of nodes")
        _require(
            described == nodes // 2 + 1 or described == nodes == len(self.values),
            "a tree's statistics do not match its nodes",
        )
        answers = self.named_classes + len(self.values)
        fault = find_fault(
            self.nodes, self.flags, self.features, answers, len(self.sets)
        )
        _require(fault is None, fault)


def join(forests: Sequence[Forest]) -> Forest:
    """Trees of another criterion than the first's must store their inner nodes."""
    first = forests[0]
    if len({(f.features, f.classes, f.values.shape[1]) for f in forests}) > 1:
        raise ValueError("The trees differ in their features, outputs or classes.")
    sizes = np.concatenate([np.diff(f.starts, axis=0) for f in forests])
    parts: dict[str, Any] = {
        name: np.concatenate([getattr(f, name) for f in forests]) for name in _PARTS
    }
    starts = np.vstack([first.starts[:1], sizes.cumsum(axis=0)])
    return dataclasses.replace(first, starts=starts, **parts)


def _plain(name: str, array: Any) -> NDArray[Any]:
    _require(isinstance(array, np.ndarray), f"{name} is not an array")
    dtype = array.dtype.newbyteorder("=")
    is_right = (
        dtype == _EXACT_TYPES[name] if name in _EXACT_TYPES else dtype.kind in "uf"
    )
    _require(is_right, f"{name} has the wrong type")
    return np.require(np.asarray(array), dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _require(condition: object, fault: str | None) -> None:
    if not condition:
        raise ValueError(f"{fault}.")
