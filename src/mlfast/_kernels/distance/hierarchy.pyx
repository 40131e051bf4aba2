"""Gathers a partition's leaves under nodes of 16 children, each with a tight box."""

import numpy as np

from libc.stdint cimport uint8_t

from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport lane_max, load_floats

cdef enum:
    NODES_PER_TASK = 16


cdef struct Leaves:
    const Py_ssize_t* starts  # and the end of the last
    const uint8_t* depths


cdef Py_ssize_t first_split(
    const Leaves* leaves, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t leaf, best = first + 1
    for leaf in range(first + 2, end):
        if leaves.depths[leaf] < leaves.depths[best]:
            best = leaf
    return best


cdef int32_t gather(
    Tree* tree, const Leaves* leaves, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """Make the node over these leaves, from the top of their binary splits.

    Splitting stops where the children fit one level fewer, so the lowest nodes, which
    are the most visited, are the full ones. With `tree.nodes` NULL it only counts.
    """
    cdef Py_ssize_t[FANOUT + 1] cuts
    cdef Py_ssize_t i, largest, count = 1, fitting = 1
    cdef int32_t number = tree.n_nodes
    cdef Child child
    tree.n_nodes += 1
    while fitting * FANOUT < end - first:
        fitting *= FANOUT
    cuts[0], cuts[1] = first, end
    while count < FANOUT:
        largest = 0
        for i in range(1, count):
            if cuts[i + 1] - cuts[i] > cuts[largest + 1] - cuts[largest]:
                largest = i
        if cuts[largest + 1] - cuts[largest] <= fitting:
            break
        for i in range(count, largest, -1):
            cuts[i + 1] = cuts[i]
        cuts[largest + 1] = first_split(leaves, cuts[largest], cuts[largest + 1])
        count += 1
    for i in range(count):
        first, end = cuts[i], cuts[i + 1]
        if end - first == 1:
            child = Child(leaves.starts[first], leaves.starts[end] - leaves.starts[first])
        else:
            child = Child(gather(tree, leaves, first, end), 0)
        if tree.nodes:
            tree.nodes[number].children[i], tree.nodes[number].count = child, count
    return number


cdef inline void enclose(
    const real* lows, const real* highs, Py_ssize_t count, real* box_out
) noexcept nogil:
    cdef real[4] low, high
    cdef Py_ssize_t i, lane, block
    cdef vfloat least, most
    if real is float:
        if count >= LANES:
            least, most = load_floats(lows + count - LANES), load_floats(highs + count - LANES)
            for block in range(count // LANES):
                least = min_floats(least, load_floats(lows + block * LANES))
                most = max_floats(most, load_floats(highs + block * LANES))
            box_out[0], box_out[FANOUT] = lane_min(least), lane_max(most)
            return
    for lane in range(4):
        low[lane], high[lane] = lows[count - 1], highs[count - 1]
    for block in range(block_count(count - 1, 4)):
        for lane in range(4):
            i = min(4 * block + lane, count - 1)
            low[lane], high[lane] = min(low[lane], lows[i]), max(high[lane], highs[i])
    box_out[0] = min(low[0], low[1], low[2], low[3])
    box_out[FANOUT] = max(high[0], high[1], high[2], high[3])


cdef void fill_boxes(
    const Tree* tree, real* boxes, Py_ssize_t number, bint of_leaves
) noexcept nogil:
    """Fill a node's boxes: its leaves' and empty ones, or those of its filled nodes."""
    cdef const Node* node = tree.nodes + number
    cdef Py_ssize_t i, j, width = tree.width
    cdef const real* values
    cdef real* box
    cdef Child child
    for i in range(FANOUT):
        child = node.children[i]
        for j in range(width if of_leaves == (i >= node.count or child.size > 0) else 0):
            box = boxes + (number * width + j) * 2 * FANOUT + i
            if i >= node.count:
                box[0] = box[FANOUT] = INFINITY
            elif child.size:
                values = <const real*>tree.points + child.first * width + j * child.size
                enclose(values, values, child.size, box)
            else:
                values = boxes + (child.first * width + j) * 2 * FANOUT
                enclose(values, values + FANOUT, tree.nodes[child.first].count, box)


cdef void fill_node(const Tree* tree, Py_ssize_t number, bint of_leaves) noexcept nogil:
    if tree.single:
        fill_boxes(tree, <float*>tree.boxes, number, of_leaves)
    else:
        fill_boxes(tree, <double*>tree.boxes, number, of_leaves)


cdef int fill_leaf_boxes(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Tree* tree = <const Tree*>context
    cdef Py_ssize_t number, first = block * NODES_PER_TASK
    for number in range(first, min(first + NODES_PER_TASK, tree.n_nodes)):
        fill_node(tree, number, True)
    return 0


cdef class Hierarchy:
    def __init__(self, Partition partition not None, int threads):
        cdef Tree* tree = &self.tree
        tree.width, tree.single = partition.width, partition.single
        tree.points, tree.numbers = partition.points, partition.numbers

        cdef const uint8_t[::1] cuts = partition.depths
        cdef Py_ssize_t position, n_leaves = 1
        for position in range(partition.count):
            n_leaves += cuts[position] != 0
        cdef Py_ssize_t[::1] starts = np.zeros(n_leaves + 1, np.intp)
        cdef uint8_t[::1] depths = np.zeros(n_leaves + 1, np.uint8)
        n_leaves = 1
        for position in range(partition.count):
            starts[n_leaves], depths[n_leaves] = position, cuts[position]
            n_leaves += cuts[position] != 0
        starts[n_leaves] = partition.count
        cdef Leaves leaves = Leaves(&starts[0], &depths[0])
        gather(tree, &leaves, 0, n_leaves)
        nodes = np.zeros(tree.n_nodes * sizeof(Node), np.uint8)
        boxes = np.empty(tree.n_nodes * tree.width * 2 * FANOUT, "f" if tree.single else "d")
        self.buffers = partition, nodes, boxes
        tree.nodes, tree.boxes = <Node*>address_of(nodes), <void*>address_of(boxes)
        tree.n_nodes = 0
        gather(tree, &leaves, 0, n_leaves)

        run(fill_leaf_boxes, tree, block_count(tree.n_nodes, NODES_PER_TASK), threads)
        cdef Py_ssize_t number
        for number in range(tree.n_nodes - 1, -1, -1):  # children come after parents
            fill_node(tree, number, False)
