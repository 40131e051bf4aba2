"""Passes over fitted trees: checks, inner statistics, paths and pruning."""

import heapq

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t

from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.trees.layout cimport (
    BEYOND_FLOAT32, BY_HASH, BY_SET, MISSING_RIGHT, Node, float32_limit, leaf_answer
)

NODE = np.dtype([("threshold", "f8"), ("feature", "i4"), ("child", "i4")])
FLAGS = {
    "missing_right": MISSING_RIGHT,
    "by_set": BY_SET,
    "by_hash": BY_HASH,
    "beyond_float32": BEYOND_FLOAT32,
}


def find_fault(
    tree,
    const uint8_t[::1] flags,
    Py_ssize_t width,
    Py_ssize_t answers,
    Py_ssize_t sets,
):
    """Say what makes one tree unsafe to walk, if anything."""
    cdef const Node* nodes = <const Node*>address_of(tree)
    cdef const Node* node
    cdef Py_ssize_t i, left, count = len(tree)
    cdef uint8_t[::1] has_parent = np.zeros(count, np.uint8)
    for i in range(count):
        node, left = nodes + i, i + nodes[i].child
        if not 0 <= node.feature < width:
            return "a node tests a feature that does not exist"
        if i and not has_parent[i]:
            return "a node has no parent"
        if node.child == 0:
            if node.threshold == node.threshold or flags[i]:
                return "a leaf has a test"
            if leaf_answer(node) >= answers:
                return "a leaf has no value"
            continue
        if not i < left < count - 1 or has_parent[left] or has_parent[left + 1]:
            return "the nodes do not form a tree"
        has_parent[left] = has_parent[left + 1] = True
        if flags[i] & (BY_SET | BY_HASH) and not (
            0 <= node.threshold < (sets if flags[i] & BY_SET else 4294967296.0)
        ):
            return "a node has no set of categories"
    return None


def find_depths(trees, int32_t[::1] parents_out):
    """Return each node's depth. A root is its own parent."""
    cdef const Node* nodes = <const Node*>address_of(trees)
    cdef Py_ssize_t i, child
    result = np.zeros(len(trees), np.int32)
    cdef int32_t[::1] depths = result
    for i in range(depths.shape[0]):
        if not depths[i]:
            parents_out[i] = i
        if nodes[i].child:
            for child in range(i + nodes[i].child, i + nodes[i].child + 2):
                depths[child], parents_out[child] = depths[i] + 1, i
    return result


def trace_paths(
    const int64_t[::1] leaves, const int32_t[::1] parents, const int64_t[::1] ends
):
    """Return the nodes from the root to each leaf, where `ends` says each path ends."""
    cdef Py_ssize_t i, node, at, count = leaves.shape[0]
    result = np.empty(ends[count - 1], np.int32)
    cdef int32_t[::1] paths = result
    for i in range(count):
        node = leaves[i]
        for at in range(ends[i] - 1, (ends[i - 1] if i else 0) - 1, -1):
            paths[at], node = node, parents[node]
        if i % 65536 == 0:
            PyErr_CheckSignals()
    return result


cdef inline double log_ratio_term(double value, double mean) noexcept nogil:
    return value * log(value / mean) if value > 0 else 0


def merge_children(
    tree,
    double[:, ::1] values,
    double[::1] counts,
    double[::1] weights,
    double[::1] impurities,
    bint is_logarithmic,
    double unit,
):
    """Fill in inner nodes. A unit of gain is `unit` of impurity."""
    cdef const Node* nodes = <const Node*>address_of(tree)
    cdef Py_ssize_t i, k, left, right
    cdef double left_share, right_share, one, other, gain
    for i in range(counts.shape[0] - 1, -1, -1):
        if not nodes[i].child:
            continue
        left, right, gain = i + nodes[i].child, i + nodes[i].child + 1, 0
        counts[i] = counts[left] + counts[right]
        weights[i] = weights[left] + weights[right]
        left_share = weights[left] / weights[i]
        right_share = weights[right] / weights[i]
        for k in range(values.shape[1]):
            one, other = values[left, k], values[right, k]
            values[i, k] = (
                one if one == other else left_share * one + right_share * other
            )
            if is_logarithmic:
                gain += left_share * log_ratio_term(one, values[i, k])
                gain += right_share * log_ratio_term(other, values[i, k])
            else:
                gain += left_share * right_share * (one - other) * (one - other)
        impurities[i] = (
            left_share * impurities[left]
            + right_share * impurities[right]
            + unit * max(gain, 0.0)
        )


def float32_limits(const double[::1] thresholds):
    """Return thresholds that route doubles as the given ones route their roundings."""
    result = np.empty(thresholds.shape[0])
    cdef double[::1] limits = result
    cdef Py_ssize_t i
    for i in range(limits.shape[0]):
        limits[i] = float32_limit(thresholds[i])
    return result


def prune(tree, const double[::1] risks, double alpha):
    """Mark the forks of the smallest subtree of least risk plus `alpha` a leaf."""
    cdef const Node* nodes = <const Node*>address_of(tree)
    cdef Py_ssize_t i, left, count = risks.shape[0]
    cdef double[::1] below = np.array(risks)
    cdef double[::1] leaves = np.ones(count)
    result = np.zeros(count, np.bool_)
    cdef uint8_t[::1] is_fork = result.view(np.uint8)
    for i in range(count - 1, -1, -1):
        left = i + nodes[i].child
        # The margin lets an alpha from the pruning path take its own step.
        if left > i and (
            risks[i] * (1 - 1e-13) - below[left] - below[left + 1]
            > alpha * (leaves[left] + leaves[left + 1] - 1)
        ):
            is_fork[i] = True
            below[i] = below[left] + below[left + 1]
            leaves[i] = leaves[left] + leaves[left + 1]
    for i in range(count):
        if nodes[i].child and not is_fork[i]:
            is_fork[i + nodes[i].child] = is_fork[i + nodes[i].child + 1] = False
    return result


def weakest_links(tree, const double[::1] risks):
    """Return the alpha of each step of weakest-link pruning, and the risk that it adds.

    Each subtree keeps a heap of its steps. A fork absorbs those below it that would
    come after its own, and smaller heaps are poured into larger ones.
    """
    cdef const Node* nodes = <const Node*>address_of(tree)
    cdef Py_ssize_t i, left, count = risks.shape[0]
    cdef double added, forks
    heaps = {}
    for i in range(count - 1, -1, -1):
        if not nodes[i].child:
            continue
        PyErr_CheckSignals()
        left = i + nodes[i].child
        smaller, heap = sorted([heaps.pop(left, []), heaps.pop(left + 1, [])], key=len)
        for step in smaller:
            heapq.heappush(heap, step)
        added, forks = max(risks[i] - (risks[left] + risks[left + 1]), 0.0), 1
        while heap and -heap[0][0] >= added / forks:
            step = heapq.heappop(heap)
            added, forks = added + step[1], forks + step[2]
        heapq.heappush(heap, (-added / forks, added, forks))
        heaps[i] = heap
    steps = np.array(sorted(heaps.get(0, []), reverse=True)).reshape(-1, 3)
    return -steps[:, 0], steps[:, 1]
