"""Extremely randomised splits of dense rows: one drawn threshold for each feature.

Nothing is sorted or ranked. With features in lanes, one pass over the rows finds each
range and a second adds up each left side.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from mlfast._kernels.distance.table cimport Rows, value_at
from mlfast._kernels.runtime.mlfast_pool cimport block_count
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES,
    below_doubles,
    choose_doubles,
    load_doubles,
    max_doubles,
    min_doubles,
    prefetch,
    real,
    splat_doubles,
    store_doubles,
    vdouble,
    vlong,
)
from mlfast._kernels.runtime.simd_gather cimport (
    at_most_doubles, is_nan, pick_as_doubles, keep_doubles
)
from mlfast._kernels.trees.bits cimport draw, hashed_left
from mlfast._kernels.trees.keys cimport make_key
from mlfast._kernels.trees.scan cimport (
    TIE_BITS, consider, feature_draw, merit_of, offer, scan_order, split_on
)
from mlfast._kernels.trees.state cimport (
    Sample, Side, is_categorical, is_cut_short, note_constant
)

cdef enum:
    BLOCK_ROWS = 64
    PREFETCHED_ROWS = 32


cdef struct Batch:
    Py_ssize_t count
    Py_ssize_t groups
    bint keeps_values  # from the first pass, or else gathers them again
    int32_t[RANDOM_BATCH] features
    uint64_t[RANDOM_BATCH] draws
    double[RANDOM_BATCH] lows
    double[RANDOM_BATCH] highs
    double[RANDOM_BATCH] thresholds
    double[RANDOM_BATCH] missing_left  # 1 or 0
    double[RANDOM_BATCH] weights  # of the left sides; their sums are in `lane_sums`
    double[RANDOM_BATCH] counts


cdef inline bint sends_missing_left(
    uint64_t drawn, double low, double high
) noexcept nogil:
    """Beside one value alone they go right, or nothing would."""
    return drawn >> TIE_BITS & (low < high)


cdef inline double* block_of(
    const Search* search, const Batch* batch, Py_ssize_t group, Py_ssize_t start
) noexcept nogil:
    """Where a group's values for a block of rows are gathered."""
    if batch.keeps_values:
        return search.gathered + (group * search.count + start) * WIDE_LANES
    return search.gathered + group * BLOCK_ROWS * WIDE_LANES


cdef inline void gather_typed(
    const Search* search,
    const real* values,
    Batch* batch,
    Py_ssize_t group,
    Py_ssize_t start,
    Py_ssize_t end,
) noexcept nogil:
    cdef const Sample* samples = search.samples
    cdef double* out = block_of(search, batch, group, start)
    cdef int32_t[WIDE_LANES] features
    cdef Py_ssize_t i, at = group * WIDE_LANES, width = search.problem.data.rows.width
    cdef bint prefetches = search.count > BLOCK_ROWS
    cdef const real* ahead
    cdef int lane
    cdef vdouble low = splat_doubles(INFINITY), high = -low, value
    for i in range(WIDE_LANES):
        features[i] = batch.features[at + i]
    if start:
        low, high = load_doubles(&batch.lows[at]), load_doubles(&batch.highs[at])
    for i in range(start, end):
        if prefetches:
            ahead = values + samples[i + PREFETCHED_ROWS].row * width
            for lane in range(WIDE_LANES):
                prefetch(ahead + features[lane])
        value = pick_as_doubles(values + samples[i].row * width, features)
        low, high = min_doubles(value, low), max_doubles(value, high)
        store_doubles(out, value)
        out += WIDE_LANES
    store_doubles(&batch.lows[at], low)
    store_doubles(&batch.highs[at], high)


cdef void gather_block(
    const Search* search, Batch* batch, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """Copy the rows' values into lanes, and widen the features' ranges by them."""
    cdef const Rows* rows = &search.problem.data.rows
    cdef Py_ssize_t group
    for group in range(batch.groups):
        if rows.single:
            gather_typed(search, <const float*>rows.values, batch, group, start, end)
        else:
            gather_typed(search, <const double*>rows.values, batch, group, start, end)


cdef void find_ranges(const Search* search, Batch* batch) noexcept nogil:
    cdef Py_ssize_t start = 0
    while start < search.count:
        gather_block(search, batch, start, min(start + BLOCK_ROWS, search.count))
        start += BLOCK_ROWS


cdef inline void add_lanes(double* sums, vdouble terms) noexcept nogil:
    store_doubles(sums, load_doubles(sums) + terms)


cdef inline void sum_block(
    const Search* search,
    const double* values,
    Batch* batch,
    Py_ssize_t at,
    Py_ssize_t start,
    Py_ssize_t end,
    bint is_simple,
) noexcept nogil:
    """A simple block has one channel and no missing values."""
    cdef double* sums = search.lane_sums + at * search.channels
    cdef const double* terms
    cdef Py_ssize_t i, k, outputs = search.problem.outputs
    cdef vdouble threshold = load_doubles(&batch.thresholds[at]), value, moved
    cdef vdouble weight = splat_doubles(0), count = weight, part = weight
    cdef vlong missing_left = below_doubles(
        weight, load_doubles(&batch.missing_left[at])
    )
    cdef vlong is_left
    for i in range(start, end):
        value = load_doubles(values + (i - start) * WIDE_LANES)
        is_left = at_most_doubles(value, threshold)
        if not is_simple:
            is_left = is_left | missing_left & is_nan(value)
        terms = search.terms + i * (2 if is_simple else search.term_count)
        moved = keep_doubles(is_left, splat_doubles(terms[0]))
        weight, count = weight + moved, count + keep_doubles(is_left, splat_doubles(1))
        if is_simple:
            part = part + keep_doubles(is_left, splat_doubles(terms[1]))
        elif search.has_labels:
            for k in range(outputs):
                add_lanes(sums + search.labels[i * outputs + k] * WIDE_LANES, moved)
        else:
            for k in range(search.channels):
                moved = keep_doubles(is_left, splat_doubles(terms[1 + k]))
                add_lanes(sums + k * WIDE_LANES, moved)
    add_lanes(&batch.weights[at], weight)
    add_lanes(&batch.counts[at], count)
    add_lanes(sums, part)


cdef void sum_left_sides(const Search* search, Batch* batch) noexcept nogil:
    cdef const double* values
    cdef bint is_simple = search.channels == 1 and not search.problem.data.has_missing
    cdef Py_ssize_t c, at, group, end, start = 0
    cdef vdouble zero = splat_doubles(0)
    for group in range(batch.groups):
        at = group * WIDE_LANES
        store_doubles(&batch.weights[at], zero)
        store_doubles(&batch.counts[at], zero)
        store_doubles(search.lane_sums + at * search.channels, zero)
        for c in range(1, search.channels):
            store_doubles(
                search.lane_sums + at * search.channels + c * WIDE_LANES, zero
            )
    while start < search.count:
        end = min(start + BLOCK_ROWS, search.count)
        if not batch.keeps_values:  # which ends with the same ranges
            gather_block(search, batch, start, end)
        for group in range(batch.groups):
            values = block_of(search, batch, group, start)
            if is_simple:
                sum_block(search, values, batch, group * WIDE_LANES, start, end, True)
            else:
                sum_block(search, values, batch, group * WIDE_LANES, start, end, False)
        start = end


cdef void draw_thresholds(Search* search, Batch* batch) noexcept nogil:
    cdef bint has_missing = search.problem.data.has_missing
    cdef Py_ssize_t i, feature
    cdef double low, high
    for i in range(batch.groups * WIDE_LANES):
        feature, low, high = batch.features[i], batch.lows[i], batch.highs[i]
        batch.draws[i] = feature_draw(search, feature)
        batch.thresholds[i] = random_threshold(batch.draws[i], low, high)
        batch.missing_left[i] = 0
        if has_missing:
            batch.missing_left[i] = sends_missing_left(batch.draws[i], low, high)
        else:
            note_constant(search.bud, feature, low == high)


cdef inline Split drawn_split(const Batch* batch, Py_ssize_t i) noexcept nogil:
    cdef Split split = split_on(batch.features[i], batch.missing_left[i] != 0)
    split.threshold = batch.thresholds[i]
    return split


cdef void offer_best(Search* search, const Batch* batch) noexcept nogil:
    cdef double[RANDOM_BATCH] scores
    cdef Py_ssize_t c, i, at, winner = 0
    cdef uint64_t merit, best = 0
    cdef vdouble weight = splat_doubles(search.weight)
    cdef vdouble left, right, count, score, excess
    cdef vlong valid
    for i in range(batch.groups):
        at, score = i * WIDE_LANES, splat_doubles(0)
        left, count = load_doubles(&batch.weights[at]), load_doubles(&batch.counts[at])
        right = max_doubles(weight - left, splat_doubles(search.least_weight))
        for c in range(search.channels):
            excess = load_doubles(
                search.lane_sums + at * search.channels + c * WIDE_LANES
            )
            excess = excess * weight - left * splat_doubles(search.totals[c])
            score = score + splat_doubles(search.scales[c]) * (excess * excess)
        valid = at_most_doubles(
            splat_doubles(search.problem.min_leaf),
            min_doubles(count, splat_doubles(search.count) - count),
        ) & at_most_doubles(
            splat_doubles(search.sapling.min_weight), min_doubles(left, right)
        )
        store_doubles(
            &scores[at],
            choose_doubles(valid, score / (left * right), splat_doubles(-1)),
        )
    for i in range(batch.count):
        merit = -<uint64_t>(scores[i] >= 0) & merit_of(scores[i], batch.draws[i])
        winner = i if merit > best else winner
        best = max(best, merit)
    cdef Split split = drawn_split(batch, winner)
    if best:
        split.merit = best
        offer(search, &split)


cdef void consider_each(Search* search, const Batch* batch) noexcept nogil:
    cdef Py_ssize_t c, i, lane
    cdef Side left
    cdef Split split
    for i in range(batch.count):
        left = Side(batch.weights[i], <Py_ssize_t>batch.counts[i], search.left_sums)
        lane, split = i % WIDE_LANES, drawn_split(batch, i)
        for c in range(search.channels):
            left.sums[c] = search.lane_sums[
                (i - lane) * search.channels + c * WIDE_LANES + lane
            ]
        consider(search, &left, &split)


cdef inline void note_gathered(Search* search, const Batch* batch) noexcept nogil:
    """Spare the partition a second trip to the rows, if the best split is ours."""
    cdef Py_ssize_t i, at = 0
    for i in range(batch.count):
        at += i * (batch.features[i] == search.best.feature)
    search.gathered_feature = batch.features[at] if batch.keeps_values else -1
    search.gathered_values = block_of(search, batch, at // WIDE_LANES, 0)
    search.gathered_values += at % WIDE_LANES


cdef void search_at_random(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef Batch batch
    cdef Py_ssize_t i, room = gathered_doubles(search.problem.data.rows.count)
    while count and not is_cut_short(search):
        batch.count = min(count, <Py_ssize_t>RANDOM_BATCH)
        batch.groups = block_count(batch.count, WIDE_LANES)
        for i in range(batch.groups * WIDE_LANES):
            batch.features[i] = features[min(i, batch.count - 1)]
        batch.keeps_values = batch.groups * WIDE_LANES * search.count <= room
        find_ranges(search, &batch)
        draw_thresholds(search, &batch)
        sum_left_sides(search, &batch)
        if search.is_plain:
            offer_best(search, &batch)
        else:
            consider_each(search, &batch)
        note_gathered(search, &batch)
        features, count = features + batch.count, count - batch.count


cdef void scan_cut(Search* search, Split* split) noexcept nogil:
    cdef Py_ssize_t i, left = 0, right = search.count
    cdef bint is_right
    for i in range(search.count):
        is_right = search.ranks[i] > split.rank
        right -= is_right
        search.keys[right if is_right else left] = make_key(split.rank + is_right, i)
        left += not is_right
    scan_order(search, search.keys, split)


cdef inline double value_of_row(
    const Search* search, Py_ssize_t feature, Py_ssize_t i
) noexcept nogil:
    cdef const Rows* rows = &search.problem.data.rows
    return value_at(rows, search.samples[i].row * rows.width + feature)


cdef void try_at_random(Search* search, Py_ssize_t feature) noexcept nogil:
    cdef uint64_t drawn = feature_draw(search, feature)
    cdef double value, low = INFINITY, high = -INFINITY
    cdef bint by_hash = is_categorical(search.problem, feature), is_left
    cdef uint32_t seed = 0
    cdef Py_ssize_t i, attempt, left_count
    for i in range(search.count):
        value = value_of_row(search, feature, i)
        low, high = value if value < low else low, value if value > high else high
    cdef Split split = split_on(feature, sends_missing_left(drawn, low, high))
    split.rank, split.threshold = 1, random_threshold(drawn, low, high)
    # A hash sends all categories one way at most half of the time.
    for attempt in range(64 if by_hash and low <= high else 1):
        if by_hash:
            split.threshold = seed = draw(drawn, attempt) >> 33
        left_count = 0
        for i in range(search.count):
            value = value_of_row(search, feature, i)
            if value != value:
                is_left = split.missing_left
            elif by_hash:
                is_left = hashed_left(seed, <uint32_t>value)
            else:
                is_left = value <= split.threshold
            search.ranks[i] = 2 - is_left
            left_count += is_left
        if 0 < left_count < search.count:
            scan_cut(search, &split)
            return
