"""A k-d tree whose nodes have 16 children, with tight boxes tested in one vector pass.

A search enters children nearest first, and scores a leaf's points in float32. Queries
that come in spatial order go several at a time: see packet.pyx.

Error, in the frame's scale: a stored coordinate is within u of its own size (u is 2**-24
or 2**-53), and a point at distance D from the query q has a size of at most |q| + D. So
rounding moves a distance by at most u * (2 |q| + D), and the float32 sum of d terms by
a further factor of 1 + (d + 3) / 2**24.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t

from mlfast._kernels.distance.candidates cimport (
    Candidates, Gauge, limit_by, offer, review, set_gauge
)
from mlfast._kernels.distance.folds cimport Absolute, Largest, Square
from mlfast._kernels.distance.frame cimport Frame, clamp
from mlfast._kernels.distance.hierarchy cimport (
    FANOUT,
    NODE_VECTORS,
    Child,
    Hierarchy,
    Node,
    NormTag,
    Tree,
    add_gaps,
    child_number,
    key_children,
    pop_least,
)
from mlfast._kernels.distance.metric cimport L1, L2, Geometry, Space, embed
from mlfast._kernels.distance.packet cimport (
    LARGEST_PACKET_K, PACKET_BLOCK, WIDEST_PACKET, search_packets
)
from mlfast._kernels.distance.partition cimport LEAF_SIZE, Partition, offsets
from mlfast._kernels.distance.screen cimport Screen
from mlfast._kernels.distance.table cimport Table
from mlfast._kernels.runtime.mlfast_pool cimport block_count
from mlfast._kernels.runtime.simd cimport (
    LANES,
    load_floats,
    load_ints,
    mask_at_most,
    real,
    splat_floats,
    store_floats,
    vfloat,
)

cdef enum:
    GROUP = 32 // LANES  # vectors of a leaf that are scored together


cdef inline void scan_leaf(
    const NormTag* norm, const Tree* tree, const real* query, Child leaf, Candidates* best
) noexcept nogil:
    cdef Py_ssize_t group, j, v, size = leaf.size
    cdef const real* points = <const real*>tree.points + leaf.first * tree.width
    cdef const real* column
    cdef vfloat[GROUP] sums
    cdef float[LEAF_SIZE + LANES] scores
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
    # The first leaf can set a limit by itself, and then need not be sifted.
    cdef bint first = best.limit == INFINITY and 0 < 4 * best.bench.k <= size
    if first:
        limit_by(best, scores, size, best.bench.k)
        limit = splat_floats(best.limit)
    for v in range(block_count(size, LANES)):
        score = load_floats(&scores[v * LANES])
        offer(
            best, score, score, load_ints(tree.numbers + leaf.first + v * LANES),
            wanted >> v * LANES & mask_at_most(score, limit),
        )
    if first and best.count < size:
        best.review_at = min(3 * best.count // 2 + 1, best.bench.capacity)
    if best.count >= best.review_at:
        review(best, best.bench.k)


cdef Py_ssize_t descend(
    const NormTag* norm, const Tree* tree, const real* query, Py_ssize_t number,
    Candidates* best,
) noexcept nogil:
    """Search under a node. Returns about how many points and boxes it scored."""
    cdef const Node* node = tree.nodes + number
    cdef vfloat[NODE_VECTORS] keys
    cdef Py_ssize_t _, scored = 4 * FANOUT
    cdef float key
    cdef Child child
    key_children(norm, tree, query, number, keys)
    for _ in range(node.count):
        key = pop_least(keys)
        if key > best.limit:
            break
        child = node.children[child_number(key)]
        if child.size:
            scan_leaf(norm, tree, query, child, best)
            scored += child.size + 16
        else:
            scored += descend(norm, tree, query, child.first, best)
    return scored


cdef inline Py_ssize_t search(
    const Space* space, const Tree* tree, const real* query, Candidates* best
) noexcept nogil:
    if space.norm == L2:
        return descend(<Square*>NULL, tree, query, 0, best)
    if space.norm == L1:
        return descend(<Absolute*>NULL, tree, query, 0, best)
    return descend(<Largest*>NULL, tree, query, 0, best)


cdef class KdTree(Screen):
    """`precise` stores float64 coordinates, for points that float32 runs together."""

    cdef readonly Partition partition
    cdef Hierarchy hierarchy

    def __init__(self, Table table, Geometry geometry, bint precise, int threads):
        Screen.__init__(self, table, geometry)
        self.patience = 64
        self.partition = Partition(table, geometry, not precise, threads)
        self.hierarchy = Hierarchy(self.partition, threads)

    cdef Py_ssize_t fit_block(
        self, Py_ssize_t most, Py_ssize_t k, double density
    ) noexcept nogil:
        # Packets pay when their queries' neighbourhoods overlap.
        cdef bint suited = 0 < k <= LARGEST_PACKET_K and self.partition.width <= WIDEST_PACKET
        return PACKET_BLOCK if suited and density * (k + 3) >= 2.5 else 1

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t count) noexcept nogil:
        return (count + 1) * self.partition.width * sizeof(double)

    cdef inline void place(self, Candidates* best, double* point_out) noexcept nogil:
        """Put a query into the tree's frame, and set its gauge."""
        cdef const Space* space = &self.geometry.space
        cdef const Frame* frame = &self.partition.frame
        cdef double size = 0
        cdef double error = embed(space, best.bench.points, best.query, True, point_out)
        cdef Py_ssize_t j
        for j in range(space.width):
            point_out[j] = clamp((point_out[j] - frame.centre[j]) * frame.scale, 1e300)
            size += fabs(point_out[j])
        # The constant covers squares that underflow. Clamping brings points closer than
        # they are, so a query near the clamp lets every row pass.
        error = error * frame.scale + 1e-18
        error += size * (1.3e-7 if self.partition.single else 5e-16)
        set_gauge(
            best,
            Gauge(
                frame.scale, 1 + (space.width + 40) * 6e-8,
                error if size < 1e29 else INFINITY, space.norm == L2,
            ),
        )

    cdef void sweep(
        self, Candidates* queries, Py_ssize_t count, char* scratch
    ) noexcept nogil:
        cdef const Tree* tree = &self.hierarchy.tree
        cdef Py_ssize_t i, j, width = tree.width, scored = 0
        cdef double* points = <double*>scratch
        cdef float* rounded = <float*>(points + count * width)
        for i in range(count):
            self.place(queries + i, points + i * width)
        if count > 1 and not queries.bench.errors:
            search_packets(tree, queries, points, count)
        for i in range(count):
            if queries[i].limit < 0:
                continue
            if tree.single:
                for j in range(width):
                    rounded[j] = clamp(points[i * width + j], 1e30)
                scored += search(&self.geometry.space, tree, rounded, queries + i)
            else:
                scored += search(&self.geometry.space, tree, points + i * width, queries + i)
        queries.bench.cost += scored * (width + 3) * (1.6 if tree.single else 3.2) / LANES
