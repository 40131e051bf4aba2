"""Searches a tree with one query in each vector lane.

Nearby queries visit the same leaves, so they share one traversal and its mispredicted
branches. Each lane keeps its least keys in order by minima and maxima alone. A key is a
score whose last bits give way to the point's place: a leaf, and a position in it.

A few more keys than k are kept. If the last is beyond a lane's limit, no row that the
lane dropped is wanted. Otherwise there are near-ties, and that query goes alone.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from mlfast._kernels.distance.candidates cimport Widening, admit, widening
from mlfast._kernels.distance.folds cimport Absolute, Largest, Square
from mlfast._kernels.distance.frame cimport clamp
from mlfast._kernels.distance.hierarchy cimport (
    FANOUT,
    NODE_VECTORS,
    Child,
    Node,
    NormTag,
    add_gaps,
    child_number,
    key_children,
    outside,
    pop_least,
)
from mlfast._kernels.distance.metric cimport L1, L2, Norm
from mlfast._kernels.distance.partition cimport LEAF_SIZE, offsets
from mlfast._kernels.distance.sorting cimport sort_pairs
from mlfast._kernels.runtime.mlfast_pool cimport block_count
from mlfast._kernels.runtime.simd cimport (
    LANES,
    at_most_floats,
    below_ints,
    bits_float,
    choose_floats,
    float_bits,
    lane_max,
    load_floats,
    load_ints,
    mask_at_most,
    max_ints,
    min_ints,
    multiply_add,
    real,
    sign_mask,
    splat_floats,
    splat_ints,
    sqrt_floats,
    store_floats,
    store_ints,
    vfloat,
    vint,
)

cdef enum:
    BATCH = 4  # points that are scored, and keys that are inserted, together
    MOST_KEPT = LARGEST_PACKET_K + 8
    MOST_LEAVES = 64
    PLACE_MASK = MOST_LEAVES * LEAF_SIZE - 1  # leaves 11 bits of a score's mantissa
    INFINITE_BITS = 0x7f800000


cdef struct Packet:
    const Tree* tree
    Py_ssize_t k, n_kept, n_leaves
    double[WIDEST_PACKET * LANES] coordinates  # by column, in the tree's precision
    double[WIDEST_PACKET] centre
    float[LANES] from_centre, offset, limit
    float factor
    float reach  # no box with a higher score from the centre is within any limit
    int32_t[MOST_KEPT * LANES] kept
    int32_t[MOST_LEAVES] leaves  # where those that gave a key start
    Py_ssize_t scored


cdef inline vfloat root(const NormTag* norm, vfloat scores) noexcept nogil:
    return sqrt_floats(scores) if NormTag is Square else scores


cdef inline void insert(Packet* packet, const int32_t* keys) noexcept nogil:
    cdef vint[BATCH] carried
    cdef vint least, larger
    cdef Py_ssize_t i, place, first = packet.n_kept
    least = splat_ints(INT32_MAX)
    for i in range(BATCH):
        carried[i] = load_ints(keys + i * LANES)
        least = min_ints(least, carried[i])
    while first > 16:  # a long list's head is rarely touched
        first -= 16
        if not sign_mask(below_ints(least, load_ints(packet.kept + first * LANES))):
            break
    else:
        first = 0
    for place in range(first, packet.n_kept):
        least = load_ints(packet.kept + place * LANES)
        for i in range(BATCH):
            larger = max_ints(least, carried[i])
            least, carried[i] = min_ints(least, carried[i]), larger
        store_ints(packet.kept + place * LANES, least)


cdef inline void tighten(const NormTag* norm, Packet* packet) noexcept nogil:
    cdef vint key = load_ints(packet.kept + (packet.k - 1) * LANES)
    key = min_ints(key | splat_ints(PLACE_MASK), splat_ints(INFINITE_BITS))
    cdef vfloat reach = root(norm, bits_float(key))
    reach = choose_floats(
        at_most_floats(reach, splat_floats(1e28)),
        multiply_add(reach, splat_floats(packet.factor), load_floats(packet.offset)),
        splat_floats(INFINITY),
    )
    store_floats(packet.limit, reach * reach if NormTag is Square else reach)
    packet.reach = 1.001 * lane_max(reach + load_floats(packet.from_centre))
    if NormTag is Square:
        packet.reach *= packet.reach


cdef inline void scan_leaf(
    const NormTag* norm, Packet* packet, const real* queries, Child leaf
) noexcept nogil:
    cdef Py_ssize_t width = packet.tree.width, size = leaf.size, batch, i, j
    cdef const real* points = <const real*>packet.tree.points + leaf.first * width
    cdef int32_t[(LEAF_SIZE + BATCH) * LANES] keys
    cdef int32_t* end = keys
    cdef vfloat[BATCH] scores
    cdef vfloat gaps, limit = load_floats(packet.limit)
    cdef vint place = splat_ints(packet.n_leaves * LEAF_SIZE)
    for batch in range(block_count(size, BATCH)):
        for i in range(BATCH):
            scores[i] = splat_floats(0)
        for j in range(WIDEST_PACKET):  # a fixed count, which the compiler unrolls
            if j == width:
                break
            for i in range(BATCH):
                gaps = offsets(queries + j * LANES, points[j * size + batch * BATCH + i])
                scores[i] = add_gaps(norm, scores[i], gaps)
        for i in range(BATCH):
            store_ints(end, float_bits(scores[i]) & splat_ints(~PLACE_MASK) | place)
            place = place + splat_ints(1)
            end += LANES * (mask_at_most(scores[i], limit) != 0)
    packet.scored += size
    while end != keys and end[-LANES] & (LEAF_SIZE - 1) >= size:  # read past the leaf
        end -= LANES
    if end == keys:
        return
    for i in range(BATCH):
        store_ints(end + i * LANES, splat_ints(INT32_MAX))
    for batch in range(block_count(end - keys, BATCH * LANES)):
        insert(packet, &keys[batch * BATCH * LANES])
    packet.leaves[packet.n_leaves] = leaf.first
    packet.n_leaves += 1
    tighten(norm, packet)
    if packet.n_leaves == MOST_LEAVES:
        packet.reach = -1  # the queries are too scattered to travel together


cdef void descend(
    const NormTag* norm, Packet* packet, const real* queries, Py_ssize_t number
) noexcept nogil:
    cdef const Tree* tree = packet.tree
    cdef const Node* node = tree.nodes + number
    cdef const real* boxes = <const real*>tree.boxes + number * tree.width * 2 * FANOUT
    cdef const real* box
    cdef vfloat[NODE_VECTORS] keys
    cdef vfloat scores, gaps
    cdef Py_ssize_t j, _
    cdef float key
    cdef Child child
    key_children(norm, tree, <const real*>packet.centre, number, keys)
    for _ in range(node.count):
        key = pop_least(keys)
        if key > packet.reach:
            break
        box, scores = boxes + child_number(key), splat_floats(0)
        for j in range(tree.width):
            gaps = outside(
                -offsets(queries + j * LANES, box[0]),
                offsets(queries + j * LANES, box[FANOUT]),
            )
            scores = add_gaps(norm, scores, gaps)
            box += 2 * FANOUT
        if mask_at_most(scores, load_floats(packet.limit)):
            child = node.children[child_number(key)]
            if child.size:
                scan_leaf(norm, packet, queries, child)
            else:
                descend(norm, packet, queries, child.first)


cdef void travel(
    const NormTag* norm, Packet* packet, real* queries, const double** points
) noexcept nogil:
    cdef real* centre = <real*>packet.centre
    cdef vfloat scores = splat_floats(0)
    cdef Py_ssize_t j, lane
    for j in range(packet.tree.width):
        centre[j] = 0
        for lane in range(LANES):
            queries[j * LANES + lane] = clamp(points[lane][j], 1e30)
            centre[j] += queries[j * LANES + lane]
        centre[j] /= LANES
    for j in range(packet.tree.width):
        scores = add_gaps(norm, scores, offsets(queries + j * LANES, centre[j]))
    store_floats(packet.from_centre, root(norm, scores))
    for j in range(packet.n_kept):
        store_ints(packet.kept + j * LANES, splat_ints(INT32_MAX))
    store_floats(packet.limit, splat_floats(INFINITY))
    packet.n_leaves, packet.reach = 0, INFINITY
    descend(norm, packet, queries, 0)


cdef inline void travel_by_norm(
    Norm norm, Packet* packet, real* queries, const double** points
) noexcept nogil:
    if norm == L2:
        travel(<Square*>NULL, packet, queries, points)
    elif norm == L1:
        travel(<Absolute*>NULL, packet, queries, points)
    else:
        travel(<Largest*>NULL, packet, queries, points)


cdef void search_packet(
    Packet* packet, Candidates* queries, const double* points, const int64_t* members,
    Py_ssize_t count,
) noexcept nogil:
    cdef Norm norm = queries.bench.ruler.space.norm
    cdef const double* lane_points[LANES]
    cdef int32_t[MOST_KEPT] numbers
    cdef Py_ssize_t lane, i, member, n_wanted
    cdef Widening widened
    cdef int32_t limit
    cdef unsigned place
    for lane in range(LANES):
        member = members[min(lane, count - 1)]
        lane_points[lane] = points + member * packet.tree.width
        widened = widening(queries + member)
        packet.factor, packet.offset[lane] = widened.factor, widened.offset
    if packet.tree.single:
        travel_by_norm(norm, packet, <float*>packet.coordinates, lane_points)
    else:
        travel_by_norm(norm, packet, &packet.coordinates[0], lane_points)
    for lane in range(count if packet.reach >= 0 else 0):
        limit = (<int32_t*>packet.limit)[lane] | PLACE_MASK
        if limit >= min(packet.kept[(packet.n_kept - 1) * LANES + lane], INFINITE_BITS):
            continue
        n_wanted = packet.k
        while packet.kept[n_wanted * LANES + lane] <= limit:
            n_wanted += 1
        for i in range(n_wanted):
            place = packet.kept[i * LANES + lane] & PLACE_MASK
            numbers[i] = packet.tree.numbers[packet.leaves[place // LEAF_SIZE] + place % LEAF_SIZE]
        admit(queries + members[lane], numbers, NULL, n_wanted)
        queries[members[lane]].limit = -1


cdef void bunch(
    const double* points, Py_ssize_t width, int64_t* members, Py_ssize_t count
) noexcept nogil:
    """Order the members so that each run of LANES is compact, by median splits."""
    cdef int64_t[PACKET_BLOCK] keys
    cdef Py_ssize_t i, j, widest = 0
    cdef double value, low, high, start = 0, extent = 0
    if count <= LANES:
        return
    for j in range(width):
        low = high = points[members[0] * width + j]
        for i in range(1, count):
            value = points[members[i] * width + j]
            low, high = min(low, value), max(high, value)
        if high - low > extent:
            widest, start, extent = j, low, high - low
    if extent < 1e-290:
        return
    for i in range(count):
        value = (points[members[i] * width + widest] - start) * (65536 / extent)
        keys[i] = <int64_t>value * PACKET_BLOCK + i + 1
    sort_pairs(keys, members, count, NULL)
    i = block_count(count, 2 * LANES) * LANES
    bunch(points, width, members, i)
    bunch(points, width, members + i, count - i)


cdef void search_packets(
    const Tree* tree, Candidates* queries, const double* points, Py_ssize_t count
) noexcept nogil:
    cdef int64_t[PACKET_BLOCK] members
    cdef Py_ssize_t i, k = queries.bench.k
    cdef Packet packet
    packet.tree, packet.k, packet.n_kept, packet.scored = tree, k, k + 2 + k // 24, 0
    for i in range(count):
        members[i] = i
    bunch(points, tree.width, members, count)
    for i in range(block_count(count, LANES)):
        search_packet(
            &packet, queries, points, &members[i * LANES], min(count - i * LANES, LANES)
        )
    queries.bench.cost += packet.scored * (tree.width + 3)
