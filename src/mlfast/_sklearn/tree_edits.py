"""Notices writes into the arrays of a scikit-learn `Tree`, as pruning recipes make.

A checksum reads the whole tree, which takes far longer than one prediction. So our own
views record when they lend an array, and are read again only if one could have been
written to since.
"""

import functools
import weakref
import zlib
from typing import Any

import numpy as np


def checksum(tree: Any) -> int:
    if type(tree) is not watched_tree_class():
        return _read_checksum(tree.__getstate__())
    if tree.known_checksum is None:
        current = _read_checksum(super(type(tree), tree).__getstate__())
        if tree.lent:
            return current
        tree.known_checksum = current
    return int(tree.known_checksum)


def _read_checksum(state: dict[str, Any]) -> int:
    return zlib.crc32(state["values"], zlib.crc32(state["nodes"].view(np.uint8)))


@functools.cache
def watched_tree_class() -> Any:
    """A subclass of `Tree`, whose copies and pickles are plain ones."""
    from sklearn.tree._tree import Tree

    class WatchedTree(Tree):
        def __init__(self, *_: Any) -> None:
            self.known_checksum: int | None = None
            self.lent: weakref.WeakValueDictionary[int, Any]
            self.lent = weakref.WeakValueDictionary()

        def lend(self, value: Any) -> Any:
            root = value
            while isinstance(root, np.ndarray) and isinstance(root.base, np.ndarray):
                root = root.base  # which every slice of the array keeps alive
            if isinstance(root, np.ndarray) and root.base is self:
                self.known_checksum, self.lent[id(root)] = None, root
            return value

        def __getstate__(self) -> dict[str, Any]:
            state = super().__getstate__()
            return {name: self.lend(value) for name, value in state.items()}

        def __setstate__(self, state: dict[str, Any]) -> None:
            self.known_checksum = None
            super().__setstate__(state)

    def watched(field: Any) -> property:
        return property(lambda tree: tree.lend(field.__get__(tree)), field.__set__)

    for name, field in vars(Tree).items():
        if hasattr(field, "__set__") and not name.startswith("_"):
            setattr(WatchedTree, name, watched(field))
    return WatchedTree
