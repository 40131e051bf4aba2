"""A k-d tree whose nodes have 16 children, with tight boxes tested in one vector pass.

A node stores, for each column, its children's 16 lower and then 16 upper bounds. A
search enters children nearest first, and scores a leaf's points in float32.

Error, in the frame's scale: a stored coordinate is within u of its own size (u is 2**-24
or 2**-53), and a point at distance D from the query q has a size of at most |q| + D. So
rounding moves a distance by at most u * (2 |q| + D), and the float32 sum of d terms by
a further factor of 1 + (d + 3) / 2**24.
"""

import numpy as np

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t, uint64_t

from mlfast._kernels.distance.candidates cimport (
    Candidates, Gauge, offer, review, set_gauge
)
from mlfast._kernels.distance.folds cimport Absolute, Largest, Square
from mlfast._kernels.distance.frame cimport clamp
from mlfast._kernels.distance.metric cimport L1, L2, Geometry, Space, embed
from mlfast._kernels.distance.partition cimport LEAF_SIZE, Partition, offsets
from mlfast._kernels.distance.screen cimport Screen
from mlfast._kernels.distance.table cimport Table, address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport (
    LANES,
    abs_floats,
    at_most_floats,
    bits_float,
    choose_floats,
    float_bits,
    lane_min,
    lane_numbers,
    load_floats,
    load_ints,
    mask_at_most,
    max_floats,
    min_floats,
    multiply_add,
    real,
    splat_floats,
    splat_ints,
    store_floats,
    vfloat,
)

cdef enum:
    FANOUT = 16
    NODE_VECTORS = FANOUT // LANES
    GROUP = 32 // LANES  # vectors of a leaf that are scored together
    NODES_PER_TASK = 16

ctypedef fused NormTag:
    Square
    Absolute
    Largest


# A leaf if `size` is positive, with `first` its position; else the node `first`.
cdef struct Child:
    int32_t first, size


cdef struct Node:
    Child[FANOUT] children
    int32_t count


cdef struct Tree:
    Py_ssize_t width
    bint single
    const void* points
    const int32_t* numbers
    Node* nodes
    Py_ssize_t n_nodes
    void* boxes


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


cdef inline vfloat add_gaps(const NormTag* norm, vfloat sums, vfloat gaps) noexcept nogil:
    if NormTag is Square:
        return multiply_add(gaps, gaps, sums)
    elif NormTag is Absolute:
        return sums + abs_floats(gaps)
    else:
        return max_floats(abs_floats(gaps), sums)


cdef inline void scan_leaf(
    const NormTag* norm, const Tree* tree, const real* query, Child leaf, Candidates* best
) noexcept nogil:
    cdef Py_ssize_t group, j, v, size = leaf.size
    cdef const real* points = <const real*>tree.points + leaf.first * tree.width
    cdef const real* column
    cdef vfloat[GROUP] sums
    cdef float[LEAF_SIZE] scores
    cdef vfloat score, limit = splat_floats(best.limit)
    cdef uint64_t wanted = 0
    for group in range(block_count(size, GROUP * LANES)):
        column = points + group * GROUP * LANES
        for v in range(GROUP):
            sums[v] = splat_floats(0)
        for j in range(tree.width):
            for v in range(GROUP):
                sums[v] = add_gaps(norm, sums[v], offsets(column + v * LANES, query[j]))
            column += size
        for v in range(GROUP):
            j = (group * GROUP + v) * LANES
            store_floats(&scores[j], sums[v])
            wanted |= <uint64_t>mask_at_most(sums[v], limit) << j
    wanted &= ~<uint64_t>0 >> (64 - size)
    if not wanted:
        return
    for v in range(block_count(size, LANES)):
        score = load_floats(&scores[v * LANES])
        offer(
            best, score, score, load_ints(tree.numbers + leaf.first + v * LANES),
            wanted >> v * LANES & ((1 << LANES) - 1),
        )
    if best.count >= best.review_at:
        review(best)


cdef Py_ssize_t descend(
    const NormTag* norm, const Tree* tree, const real* query, Py_ssize_t number,
    Candidates* best,
) noexcept nogil:
    """Search under a node. Returns about how many points and boxes it scored."""
    cdef const Node* node = tree.nodes + number
    cdef const real* box = <const real*>tree.boxes + number * tree.width * 2 * FANOUT
    cdef vfloat[NODE_VECTORS] keys
    cdef vfloat least, gaps, zero = splat_floats(0)
    cdef Py_ssize_t j, v, _, scored = 4 * FANOUT
    cdef float nearest
    cdef Child child
    for v in range(NODE_VECTORS):
        keys[v] = splat_floats(1e-37)  # no subnormals, which a CPU may be set to flush
    for j in range(tree.width):
        for v in range(NODE_VECTORS):
            gaps = max_floats(
                offsets(box + v * LANES, query[j]),
                -offsets(box + FANOUT + v * LANES, query[j]),
            )
            keys[v] = add_gaps(norm, keys[v], max_floats(gaps, zero))
        box += 2 * FANOUT
    # A child's key is its box's score, with its own number in the last four bits.
    for v in range(NODE_VECTORS):
        keys[v] = bits_float(
            float_bits(min_floats(keys[v], splat_floats(FLT_MAX))) & splat_ints(-FANOUT)
            | lane_numbers() + splat_ints(v * LANES)
        )
    for _ in range(node.count):
        least = keys[0]
        for v in range(1, NODE_VECTORS):
            least = min_floats(keys[v], least)
        nearest = lane_min(least)
        if nearest > best.limit:
            break
        for v in range(NODE_VECTORS):
            keys[v] = choose_floats(
                at_most_floats(keys[v], splat_floats(nearest)), splat_floats(INFINITY),
                keys[v],
            )
        child = node.children[(<int32_t*>&nearest)[0] & (FANOUT - 1)]
        if child.size:
            scan_leaf(norm, tree, query, child, best)
            scored += child.size + 16
        else:
            scored += descend(norm, tree, query, child.first, best)
    return scored


cdef class KdTree(Screen):
    """`precise` stores float64 coordinates, for points that float32 runs together."""

    cdef Tree tree
    cdef readonly Partition partition
    cdef object buffers

    def __init__(self, Table table, Geometry geometry, bint precise, int threads):
        Screen.__init__(self, table, geometry)
        self.patience = 64
        cdef Partition partition = Partition(table, geometry, not precise, threads)
        self.partition = partition
        cdef Tree* tree = &self.tree
        tree.width, tree.single = partition.width, partition.single
        tree.points, tree.numbers = partition.points, partition.numbers

        cuts = partition.depths
        starts = np.concatenate(([0], np.flatnonzero(cuts > 0), [partition.count]))
        depths = cuts[starts[:len(starts) - 1]]
        cdef Leaves leaves = Leaves(
            <const Py_ssize_t*>address_of(starts), <const uint8_t*>address_of(depths)
        )
        gather(tree, &leaves, 0, len(depths))
        nodes = np.zeros(tree.n_nodes * sizeof(Node), np.uint8)
        boxes = np.empty(tree.n_nodes * tree.width * 2 * FANOUT, "d" if precise else "f")
        self.buffers = nodes, boxes
        tree.nodes, tree.boxes = <Node*>address_of(nodes), <void*>address_of(boxes)
        tree.n_nodes = 0
        gather(tree, &leaves, 0, len(depths))

        run(fill_leaf_boxes, tree, block_count(tree.n_nodes, NODES_PER_TASK), threads)
        cdef Py_ssize_t number
        for number in range(tree.n_nodes - 1, -1, -1):  # children come after parents
            fill_node(tree, number, False)

    cdef Py_ssize_t fit_block(self, Py_ssize_t most) noexcept nogil:
        return 1

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t count) noexcept nogil:
        return self.tree.width * (sizeof(double) + sizeof(float))

    cdef void sweep(
        self, Candidates* queries, Py_ssize_t count, char* scratch
    ) noexcept nogil:
        cdef const Space* space = &self.geometry.space
        cdef const Tree* tree = &self.tree
        cdef const double* centre = self.partition.frame.centre
        cdef double* point = <double*>scratch
        cdef float* rounded = <float*>(point + tree.width)
        cdef double scale = self.partition.frame.scale, size = 0
        cdef double error = embed(
            space, queries.bench.ruler.queries, queries.query, True, point
        )
        cdef Py_ssize_t j, scored
        for j in range(tree.width):
            point[j] = clamp((point[j] - centre[j]) * scale, 1e300)
            rounded[j] = clamp(point[j], 1e30)
            size += fabs(point[j])
        # The constant covers squares that underflow. Clamping brings points closer than
        # they are, but only to a query so large that this error lets every row pass.
        error = error * scale + size * (1.3e-7 if tree.single else 5e-16) + 1e-18
        if size > 1e29:
            error = INFINITY
        set_gauge(
            queries, Gauge(scale, 1 + (tree.width + 40) * 6e-8, error, space.norm == L2)
        )
        if tree.single:
            scored = search(space, tree, rounded, queries)
        else:
            scored = search(space, tree, point, queries)
        queries.bench.cost += scored * (tree.width + 3) * (1.6 if tree.single else 3.2) / LANES


cdef inline Py_ssize_t search(
    const Space* space, const Tree* tree, const real* query, Candidates* best
) noexcept nogil:
    if space.norm == L2:
        return descend(<Square*>NULL, tree, query, 0, best)
    if space.norm == L1:
        return descend(<Absolute*>NULL, tree, query, 0, best)
    return descend(<Largest*>NULL, tree, query, 0, best)
