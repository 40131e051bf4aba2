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
    sqrt_doubles,
    store_doubles,
    vdouble,
    vlong,
)
from mlfast._kernels.runtime.simd_gather cimport (
    add_pair,
    add_quad,
    at_most_doubles,
    keep_doubles,
    load_pair,
    make_quad,
    pick_pairs,
    vpair,
    vquad,
)
from mlfast._kernels.trees.columns cimport Codes, codes_for
from mlfast._kernels.trees.ranking cimport MISSING
from mlfast._kernels.trees.state cimport Problem, Sample

cdef enum:
    # Their codes stay in the second-level cache while group after group reads them.
    BLOCK_ROWS = 1024
    PREFETCHED_ROWS = 24
    PASS_FEATURES = 8


cdef inline void fill_cells(
    const Search* search,
    Codes layout,
    const Group* groups,
    Py_ssize_t start,
    Py_ssize_t end,
    int used,
    Py_ssize_t cell,
) noexcept nogil:
    """Fill the first `used` features from this group on, whose cells are adjacent."""
    cdef const uint8_t* all_codes = layout.first
    cdef const uint8_t* codes
    cdef const Sample* samples = search.samples
    cdef const double* terms = search.terms
    cdef double* cells = groups.cells
    cdef double* at
    cdef double centre = search.centres[0], term, squared
    cdef bint has_classes = search.problem.classes
    cdef Py_ssize_t i, width = layout.row_step
    cdef Py_ssize_t[PASS_FEATURES] features, found
    cdef int k
    cdef vpair pair
    cdef vquad quad
    for k in range(PASS_FEATURES):
        features[k] = groups[min(k, used - 1) // WIDE_LANES].features[k % WIDE_LANES]
        features[k] *= layout.column_step
    codes = all_codes + samples[start].row * width
    for i in range(start, end):
        # All loads come before the stores, whose addresses they might have to wait for.
        prefetch(all_codes + samples[i + PREFETCHED_ROWS].row * width + features[0])
        for k in range(PASS_FEATURES):
            if k < used:
                found[k] = codes[features[k]]
        codes, term = all_codes + samples[i + 1].row * width, terms[2 * i + 1]
        pair = load_pair(terms + 2 * i)
        squared = term if has_classes else term * (samples[i].target - centre)
        quad = make_quad(terms[2 * i], term, squared, 1)
        for k in range(PASS_FEATURES):
            if k < used:
                at = cells + k * FEATURE_CELLS + cell * found[k]
                if cell == CELL:
                    add_quad(at, quad)
                else:
                    add_pair(at, pair)


cdef void fill_channel(
    const Search* search,
    Codes layout,
    const Group* groups,
    Py_ssize_t features,
    Py_ssize_t start,
    Py_ssize_t end,
) noexcept nogil:
    # As many features to a pass as keep their cells in the first-level cache.
    cdef bint is_short = cell_doubles(search) == SHORT_CELL
    cdef int most = PASS_FEATURES if is_short else max(PASS_FEATURES // 2, WIDE_LANES)
    cdef int used
    while features > 0:
        used = features if features <= min(most + 1, PASS_FEATURES) else most
        if is_short:
            fill_cells(search, layout, groups, start, end, used, SHORT_CELL)
        elif used == PASS_FEATURES // 2:
            fill_cells(search, layout, groups, start, end, PASS_FEATURES // 2, CELL)
        else:
            fill_cells(search, layout, groups, start, end, used, CELL)
        groups, features = groups + used // WIDE_LANES, features - used


cdef inline void fill_labels(
    const Search* search,
    Codes layout,
    const Group* group,
    Py_ssize_t start,
    Py_ssize_t end,
    bint counts,
) noexcept nogil:
    cdef const uint8_t* all_codes = layout.first
    cdef const uint8_t* codes
    cdef const Sample* samples = search.samples
    cdef double* counters = group.cells + search.channels * WIDE_LANES
    cdef double* cells
    cdef double* first_cells = group.cells
    cdef const double* terms = search.terms
    cdef const int32_t* labels = search.labels
    cdef Py_ssize_t i, width = layout.row_step
    cdef Py_ssize_t stride = label_slots(search) * WIDE_LANES
    cdef Py_ssize_t[WIDE_LANES] features, places
    cdef int lane, used = group.used
    cdef double weight
    for lane in range(WIDE_LANES):
        features[lane] = group.features[lane] * layout.column_step
    codes = all_codes + samples[start].row * width
    for i in range(start, end):
        prefetch(all_codes + samples[i + PREFETCHED_ROWS].row * width + features[0])
        for lane in range(WIDE_LANES):
            places[lane] = codes[features[lane]] * stride + lane
        codes, weight = all_codes + samples[i + 1].row * width, terms[2 * i]
        cells = first_cells + labels[i] * WIDE_LANES
        for lane in range(WIDE_LANES):
            if lane < used:
                cells[places[lane]] += weight
                if counts:
                    counters[places[lane]] += 1


cdef void clear(const Search* search, const Group* group) noexcept nogil:
    cdef Py_ssize_t lane, size = group.bins * sizeof(double)
    if search.has_labels:
        memset(group.cells, 0, size * label_slots(search) * WIDE_LANES)
    else:
        for lane in range(WIDE_LANES):
            memset(group.cells + lane * FEATURE_CELLS, 0, size * cell_doubles(search))


cdef void fill_groups(
    const Search* search, const Group* groups, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t g, end, start = 0
    cdef Py_ssize_t features = (count - 1) * WIDE_LANES + groups[count - 1].used
    cdef Codes layout = codes_for(search.problem.data, search.count, features)
    for g in range(count):
        clear(search, groups + g)
    while start < search.count:
        end = min(start + BLOCK_ROWS, search.count)
        if search.has_labels:
            for g in range(count):
                if counts_rows(search):
                    fill_labels(search, layout, groups + g, start, end, True)
                else:
                    fill_labels(search, layout, groups + g, start, end, False)
        else:
            fill_channel(search, layout, groups, features, start, end)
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
    squares, count = part, splat_doubles(0)
    if counts_rows(search):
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
    if counts_rows(search):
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
    cdef Py_ssize_t stride = (
        label_slots(search) * WIDE_LANES if has_labels else cell_doubles(search)
    )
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
    # Copies that no store can alias, so that their fields stay in registers.
    cdef Search fixed = search[0]
    cdef Problem problem = search.problem[0]
    cdef double[2] channel
    cdef bint has_missing = False
    cdef int lane, side
    for lane in range(group.used):
        has_missing |= search.problem.data.columns[group.features[lane]].has_missing
    store_doubles(group.top_scores, splat_doubles(0))
    store_doubles(group.top_bounds, splat_doubles(0))
    store_doubles(group.bounds, splat_doubles(0))
    fixed.problem = &problem
    channel[0], channel[1] = search.totals[0], search.scales[0]
    for side in range(1 + has_missing):
        if search.has_labels:
            bound_bins(&fixed, group, True, side)
        else:
            fixed.totals, fixed.scales = &channel[0], &channel[1]
            bound_bins(&fixed, group, False, side)
