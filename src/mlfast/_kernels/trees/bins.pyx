"""Filling histograms, and bounding what any threshold inside a bin can score.

Two bounds hold, and the smaller is taken.

- The score is convex in the left side's weight and sums. Part of a bin strays from the
  line between the bin's edges by at most a slack: half the root of its weight times its
  squared deviations, or p (1 - p) times its weight for a class of share p. So the
  score is at most that of an edge whose sums are moved by the slack.
- Giving each row of the bin a leaf of its own scores at least as much as any threshold.
  This is the tighter one near the ends, where a side's weight tends to zero.
"""

from libc.float cimport DBL_MIN
from libc.stdint cimport uint8_t
from libc.string cimport memset

from mlfast._kernels.runtime.simd cimport (
    abs_doubles,
    below_doubles,
    load_doubles,
    max_doubles,
    min_doubles,
    prefetch,
    splat_doubles,
    store_doubles,
    vdouble,
    vlong,
)
from mlfast._kernels.runtime.simd_gather cimport (
    add_quad, at_most_doubles, pick_pairs, keep_doubles, load_quad, sqrt_doubles, vquad
)
from mlfast._kernels.trees.ranking cimport MISSING
from mlfast._kernels.trees.state cimport Sample

cdef enum:
    # Their codes stay in the second-level cache while group after group reads them.
    BLOCK_ROWS = 1024
    PREFETCHED_ROWS = 24


cdef inline void fill_cells(
    const Search* search,
    const Group* group,
    const double* quads,
    Py_ssize_t start,
    Py_ssize_t end,
    int used,
) noexcept nogil:
    cdef const uint8_t* all_codes = search.problem.data.codes
    cdef const uint8_t* codes
    cdef const Sample* samples = search.samples
    cdef double* cells = group.cells
    cdef Py_ssize_t i, width = search.problem.data.rows.width
    cdef Py_ssize_t[WIDE_LANES] features
    cdef int lane
    cdef vquad quad
    for lane in range(WIDE_LANES):
        features[lane] = group.features[lane]
    for i in range(start, end):
        prefetch(all_codes + samples[i + PREFETCHED_ROWS].row * width + features[0])
        codes, quad = all_codes + samples[i].row * width, load_quad(quads)
        quads += CELL
        for lane in range(WIDE_LANES):
            if lane < used:
                add_quad(
                    cells + lane * FEATURE_CELLS + CELL * codes[features[lane]], quad
                )


cdef inline void fill_labels(
    const Search* search,
    const Group* group,
    Py_ssize_t start,
    Py_ssize_t end,
    bint counts,
) noexcept nogil:
    cdef const uint8_t* all_codes = search.problem.data.codes
    cdef const uint8_t* codes
    cdef const Sample* samples = search.samples
    cdef double* counters = group.cells + search.channels * WIDE_LANES
    cdef double* cells
    cdef Py_ssize_t i, at, width = search.problem.data.rows.width
    cdef Py_ssize_t stride = label_slots(search) * WIDE_LANES
    cdef Py_ssize_t[WIDE_LANES] features
    cdef int lane, used = group.used
    cdef double weight
    for lane in range(WIDE_LANES):
        features[lane] = group.features[lane]
    for i in range(start, end):
        prefetch(all_codes + samples[i + PREFETCHED_ROWS].row * width + features[0])
        codes, weight = all_codes + samples[i].row * width, search.terms[2 * i]
        cells = group.cells + search.labels[i] * WIDE_LANES
        for lane in range(WIDE_LANES):
            if lane < used:
                at = codes[features[lane]] * stride + lane
                cells[at] += weight
                if counts:
                    counters[at] += 1


cdef void clear(const Search* search, const Group* group) noexcept nogil:
    cdef Py_ssize_t lane, size = group.bins * sizeof(double)
    if search.has_labels:
        memset(group.cells, 0, size * label_slots(search) * WIDE_LANES)
    else:
        for lane in range(WIDE_LANES):
            memset(group.cells + lane * FEATURE_CELLS, 0, size * CELL)


cdef void fill_groups(
    const Search* search, const Group* groups, Py_ssize_t count
) noexcept nogil:
    cdef double[BLOCK_ROWS * CELL] quads
    cdef double* quad
    cdef Py_ssize_t i, g, end, start = 0
    for g in range(count):
        clear(search, groups + g)
    while start < search.count:
        end = min(start + BLOCK_ROWS, search.count)
        for i in range(start, start if search.has_labels else end):
            quad = &quads[(i - start) * CELL]
            quad[WEIGHT], quad[SUM] = search.terms[2 * i], search.terms[2 * i + 1]
            quad[SQUARES] = quad[SUM] * (search.samples[i].target - search.centres[0])
            quad[COUNT] = 1
            if search.problem.classes:
                quad[SQUARES] = quad[SUM]
        for g in range(count):
            if search.has_labels and counts_labels(search):
                fill_labels(search, groups + g, start, end, True)
            elif search.has_labels:
                fill_labels(search, groups + g, start, end, False)
            elif groups[g].used == WIDE_LANES:
                fill_cells(search, groups + g, quads, start, end, WIDE_LANES)
            else:
                fill_cells(search, groups + g, quads, start, end, groups[g].used)
        start = end


# A scan's left side, and what the bin that it has just taken in contributes.
cdef struct Edge:
    vdouble weight
    vdouble count
    vdouble part  # the sum of the only channel
    vdouble excess
    vdouble bin_weight
    # Numerators of the score: here, and with slack at the bin's two edges.
    vdouble spread
    vdouble before
    vdouble after
    vdouble apart  # the score of the bin's rows as leaves of their own


cdef inline vdouble square(vdouble v) noexcept nogil:
    return v * v


cdef inline void take_cells(
    const Search* search, const double* cells, Edge* edge
) noexcept nogil:
    cdef int32_t[WIDE_LANES] places
    cdef int lane
    cdef vdouble weight, part, squares, count, slack
    cdef vdouble total_weight = splat_doubles(search.weight)
    cdef vdouble scale = splat_doubles(search.scales[0])
    cdef vdouble mean = splat_doubles(search.totals[0] / search.weight)
    for lane in range(WIDE_LANES):
        places[lane] = lane * FEATURE_CELLS
    pick_pairs(cells + WEIGHT, places, -1, &weight, &part)
    pick_pairs(cells + SQUARES, places, -1, &squares, &count)
    squares = squares * splat_doubles(1 + 1e-10)  # covers the cancellation below
    slack = max_doubles(squares * weight - part * part, splat_doubles(0))
    slack = sqrt_doubles(slack) * splat_doubles(0.5 * search.weight)
    edge.bin_weight, edge.weight = weight, edge.weight + weight
    edge.count, edge.part = edge.count + count, edge.part + part
    edge.before = scale * square(abs_doubles(edge.excess) + slack)
    edge.excess = edge.part * total_weight - edge.weight * splat_doubles(
        search.totals[0]
    )
    edge.after = scale * square(abs_doubles(edge.excess) + slack)
    edge.spread = scale * square(edge.excess)
    edge.apart = scale * total_weight * (squares + mean * (mean * weight - part - part))


cdef inline void take_labels(
    const Search* search, const double* cells, Edge* edge
) noexcept nogil:
    cdef vdouble total_weight = splat_doubles(search.weight), zero = splat_doubles(0)
    cdef vdouble weight = zero, part, left, excess, slack, scale, ratio
    cdef double* state
    cdef double share, common = 0, inverse = 1 / search.weight
    cdef Py_ssize_t c
    for c in range(search.channels):
        weight = weight + load_doubles(cells + c * WIDE_LANES)
    if counts_labels(search):
        edge.count = edge.count + load_doubles(cells + search.channels * WIDE_LANES)
    edge.bin_weight, edge.weight = weight, edge.weight + weight
    edge.spread = edge.before = edge.after = edge.apart = zero
    ratio = total_weight / max_doubles(weight, splat_doubles(1e-200))
    weight = weight * splat_doubles(1 + 1e-10)
    for c in range(search.channels):
        state = search.lane_sums + 2 * c * WIDE_LANES
        part = load_doubles(cells + c * WIDE_LANES)
        scale, left = splat_doubles(search.scales[c]), load_doubles(state) + part
        excess = left * total_weight - edge.weight * splat_doubles(search.totals[c])
        slack = part * (weight - part) * ratio
        edge.before = edge.before + scale * square(
            load_doubles(state + WIDE_LANES) + slack
        )
        edge.after = edge.after + scale * square(abs_doubles(excess) + slack)
        edge.spread = edge.spread + scale * square(excess)
        store_doubles(state, left)
        store_doubles(state + WIDE_LANES, abs_doubles(excess))
        share = search.totals[c] * inverse
        edge.apart = edge.apart + part * splat_doubles(
            search.scales[c] * (1 - 2 * share)
        )
        common += search.scales[c] * share * share
    edge.apart = (edge.apart + weight * splat_doubles(common)) * total_weight


cdef inline void bound_bins(
    const Search* search, Group* group, bint has_labels, bint missing_left
) noexcept nogil:
    cdef vdouble zero = splat_doubles(0), weight = splat_doubles(search.weight)
    cdef vdouble least = splat_doubles(search.least_weight)
    cdef vdouble inverse = splat_doubles(1e200), left_gain = zero
    cdef vdouble top_score = load_doubles(group.top_scores)
    cdef vdouble top_bound = load_doubles(group.top_bounds)
    cdef vdouble right, score, bound, share
    # Well inside the limits, so that a top score is sure to be allowed.
    cdef vdouble min_weight = splat_doubles(
        search.sapling.min_weight + 1e-9 * search.weight
    )
    cdef double min_leaf = search.problem.min_leaf
    cdef vlong valid
    cdef Py_ssize_t code
    cdef Py_ssize_t stride = label_slots(search) * WIDE_LANES if has_labels else CELL
    cdef double* bounds
    cdef Edge edge
    edge.weight = edge.count = edge.part = edge.excess = zero
    if has_labels:
        memset(search.lane_sums, 0, 2 * search.channels * WIDE_LANES * sizeof(double))
    for code in range(not missing_left, group.bins):
        if has_labels:
            take_labels(search, group.cells + code * stride, &edge)
        else:
            take_cells(search, group.cells + code * stride, &edge)
        bound = edge.before * inverse
        right = max_doubles(weight - edge.weight, least)
        inverse = splat_doubles(1) / max_doubles(
            edge.weight * right, splat_doubles(1e-200)
        )
        score = edge.spread * inverse
        share = edge.weight * splat_doubles(1 / search.weight)
        bound = min_doubles(
            max_doubles(bound, edge.after * inverse),
            left_gain + score * share + edge.apart,
        )
        left_gain = score * right * splat_doubles(1 / search.weight)
        # An empty bin gets zero, and any other more.
        bound = max_doubles(max_doubles(bound, score), splat_doubles(DBL_MIN))
        bound = keep_doubles(below_doubles(zero, edge.bin_weight), bound)
        bounds = group.bounds + code * WIDE_LANES
        if missing_left:
            bound = max_doubles(bound, load_doubles(bounds))
        store_doubles(bounds, bound)
        top_bound = max_doubles(top_bound, bound)
        valid = at_most_doubles(min_weight, min_doubles(edge.weight, right))
        if min_leaf > 1:
            valid = valid & at_most_doubles(
                splat_doubles(min_leaf),
                min_doubles(edge.count, splat_doubles(search.count) - edge.count),
            )
        if code != MISSING:
            top_score = max_doubles(top_score, keep_doubles(valid, score))
    store_doubles(group.top_scores, top_score)
    store_doubles(group.top_bounds, top_bound)


cdef void bound_group(const Search* search, Group* group) noexcept nogil:
    # A copy that no store can alias, so that its fields stay in registers.
    cdef Search fixed = search[0]
    cdef double[2] channel
    cdef bint has_missing = False
    cdef int lane, side
    for lane in range(group.used):
        has_missing |= search.problem.data.columns[group.features[lane]].has_missing
    store_doubles(group.top_scores, splat_doubles(0))
    store_doubles(group.top_bounds, splat_doubles(0))
    store_doubles(group.bounds, splat_doubles(0))
    channel[0], channel[1] = search.totals[0], search.scales[0]
    for side in range(1 + has_missing):
        if search.has_labels:
            bound_bins(&fixed, group, True, side)
        else:
            fixed.totals, fixed.scales = &channel[0], &channel[1]
            bound_bins(&fixed, group, False, side)
