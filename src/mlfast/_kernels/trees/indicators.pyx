"""One-hot columns: all of their splits from one pass over the few that each row sets.

An indicator has two values, so it has one split, for either splitter. Its tally holds
the sums of the rows that have its rarer value. Between calls all tallies are zero.
Where a node draws few indicators, each takes a vector lane instead. Neither way sorts.
"""

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from mlfast._kernels.runtime.mlfast_pool cimport block_count
from mlfast._kernels.runtime.simd cimport (
    LANES,
    WIDE_LANES,
    load_doubles,
    prefetch,
    splat_doubles,
    splat_ints,
    store_doubles,
    store_ints,
    vdouble,
    vint,
    vlong,
)
from mlfast._kernels.runtime.simd_gather cimport (
    add_quad, keep_doubles, make_quad, pick_words, vquad, widen_half
)
from mlfast._kernels.trees.at_random cimport random_threshold
from mlfast._kernels.trees.columns cimport Codes, Data, Indicators, codes_for
from mlfast._kernels.trees.ranking cimport Column
from mlfast._kernels.trees.scan cimport consider, feature_draw, split_on
from mlfast._kernels.trees.state cimport (
    Sample, Side, Split, is_known_constant, note_constant
)

cdef enum:
    COUNT
    WEIGHT
    SUM
    CLASS_SUMS = 4
    PREFETCHED_ROWS = 24
    LANES_FOR_AN_ENTRY = 4  # that cost about the same


cdef inline const uint16_t* entries_of(
    const Indicators* indicators, const Search* search, Py_ssize_t i
) noexcept nogil:
    return indicators.entries + search.samples[i].row * indicators.row_entries


cdef inline void tally_rows(const Search* search, bint has_labels) noexcept nogil:
    cdef Indicators indicators = search.problem.data.indicators
    cdef const uint16_t* entries
    cdef double* tallies = search.tallies
    cdef uint64_t four, next_four
    cdef Py_ssize_t i, k, at, slot = 0, size = tally_doubles(search.problem)
    cdef Py_ssize_t last = search.count - 1
    cdef double weight
    cdef vquad quad
    # Entries are loaded four at a time, ahead of the stores that loads might wait for.
    memcpy(&next_four, entries_of(&indicators, search, 0), 8)
    for i in range(search.count):
        prefetch(entries_of(&indicators, search, i + PREFETCHED_ROWS))
        entries, weight = entries_of(&indicators, search, i), search.terms[2 * i]
        four = next_four
        memcpy(&next_four, entries_of(&indicators, search, min(i + 1, last)), 8)
        quad = make_quad(1, weight, 0 if has_labels else search.terms[2 * i + 1], 0)
        if has_labels:
            slot = CLASS_SUMS + search.labels[i]
        for k in range(indicators.row_entries):
            at, four = (four & 0xFFFF) * size, four >> 16
            if k & 3 == 3:
                memcpy(&four, entries + k + 1, 8)
            add_quad(tallies + at, quad)
            if has_labels:
                tallies[at + slot] += weight


cdef inline void consider_indicator(
    Search* search, Py_ssize_t feature, const Side* left
) noexcept nogil:
    cdef const double* values = search.problem.data.columns[feature].values
    cdef Split split = split_on(feature, False)
    split.rank, split.next_rank = 1, 2
    if search.problem.is_random:
        split.threshold = random_threshold(
            feature_draw(search, feature), values[1], values[2]
        )
    consider(search, left, &split)


cdef void consider_tally(
    Search* search, Py_ssize_t feature, const double* tally
) noexcept nogil:
    cdef const Column* column = search.problem.data.columns + feature
    cdef const double* sums = tally + (CLASS_SUMS if search.has_labels else SUM)
    cdef Side left = Side(tally[WEIGHT], <Py_ssize_t>tally[COUNT], <double*>sums)
    cdef Py_ssize_t c
    if column.rare_rank == 2:
        left.weight = max(search.weight - left.weight, search.least_weight)
        left.count, left.sums = search.count - left.count, search.left_sums
        for c in range(search.channels):
            left.sums[c] = search.totals[c] - sums[c]
    consider_indicator(search, feature, &left)


cdef inline void clear(const Search* search, double* tally) noexcept nogil:
    cdef Py_ssize_t c
    tally[COUNT] = tally[WEIGHT] = tally[SUM] = 0
    if search.has_labels:
        for c in range(search.channels):
            tally[CLASS_SUMS + c] = 0


cdef inline void settle(
    Search* search, Py_ssize_t number, bint considers
) noexcept nogil:
    cdef const Indicators* indicators = &search.problem.data.indicators
    cdef double* tally = search.tallies + number * tally_doubles(search.problem)
    if considers and number < indicators.count and 0 < tally[COUNT] < search.count:
        consider_tally(search, indicators.features[number], tally)
    clear(search, tally)


cdef void settle_all(Search* search, bint considers) noexcept nogil:
    cdef const Indicators* indicators = &search.problem.data.indicators
    cdef Py_ssize_t i, k, numbers = indicators.count + indicators.row_entries
    cdef Py_ssize_t doubles = numbers * tally_doubles(search.problem)
    if not considers and doubles < 32 * search.count * indicators.row_entries:
        memset(search.tallies, 0, doubles * sizeof(double))
    elif search.count * indicators.row_entries < numbers:
        for i in range(search.count):
            for k in range(indicators.row_entries):
                settle(search, entries_of(indicators, search, i)[k], considers)
    else:
        for i in range(numbers):
            settle(search, i, considers)


cdef void search_by_tallies(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    """With `features` NULL, searches all indicators."""
    cdef const Column* columns = search.problem.data.columns
    cdef Py_ssize_t i
    if search.has_labels:
        tally_rows(search, True)
    else:
        tally_rows(search, False)
    for i in range(count):
        settle(search, columns[features[i]].indicator, True)
    settle_all(search, features == NULL)


cdef inline void sum_lanes(
    const Search* search, const int32_t* features, int32_t* counts_out, bint has_labels
) noexcept nogil:
    """Leave in `lane_sums` the weight, then each channel, of the rows of rank 1."""
    cdef const Sample* samples = search.samples
    cdef Codes layout = codes_for(search.problem.data, search.count, LANES)
    cdef const uint8_t* codes = layout.first
    cdef int32_t[LANES] offsets
    cdef const double* terms = search.terms
    cdef double* sums = search.lane_sums
    cdef double* at
    cdef Py_ssize_t i, half, width = layout.row_step
    cdef vint counts = splat_ints(0), is_low
    cdef vdouble[2] weights, parts
    cdef vdouble moved
    cdef vlong mask
    for i in range(LANES):
        offsets[i] = features[i] * layout.column_step
    weights[0] = weights[1] = parts[0] = parts[1] = splat_doubles(0)
    if has_labels:
        memset(sums + LANES, 0, search.channels * LANES * sizeof(double))
    for i in range(search.count):
        is_low = pick_words(codes + samples[i].row * width, offsets) & splat_ints(1)
        counts = counts + is_low
        for half in range(2):
            mask = widen_half(-is_low, half)
            moved = keep_doubles(mask, splat_doubles(terms[2 * i]))
            weights[half] = weights[half] + moved
            if has_labels:
                at = sums + (1 + search.labels[i]) * LANES + half * WIDE_LANES
                store_doubles(at, load_doubles(at) + moved)
            else:
                moved = keep_doubles(mask, splat_doubles(terms[2 * i + 1]))
                parts[half] = parts[half] + moved
    store_ints(counts_out, counts)
    for half in range(2):
        store_doubles(sums + half * WIDE_LANES, weights[half])
        if not has_labels:
            store_doubles(sums + LANES + half * WIDE_LANES, parts[half])


cdef void search_in_lanes(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef int32_t[LANES] group, counts
    cdef Py_ssize_t c, lane, used = min(count, <Py_ssize_t>LANES)
    cdef Side left
    for lane in range(LANES):
        group[lane] = features[min(lane, used - 1)]
    if search.has_labels:
        sum_lanes(search, group, counts, True)
    else:
        sum_lanes(search, group, counts, False)
    for lane in range(used):
        if 0 < counts[lane] < search.count:
            left = Side(search.lane_sums[lane], counts[lane], search.left_sums)
            for c in range(search.channels):
                left.sums[c] = search.lane_sums[(1 + c) * LANES + lane]
            consider_indicator(search, group[lane], &left)
        else:
            note_constant(search.bud, group[lane], True)


cdef Py_ssize_t search_indicators(
    Search* search, const int32_t* features, Py_ssize_t count, int32_t* others_out
) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef int32_t* chosen = search.touched
    cdef Py_ssize_t i, feature, others = 0, drawn = 0, varied = 0
    cdef bint is_indicator
    if count == data.rows.width:
        search_by_tallies(search, NULL, 0)
        others = count - data.indicators.count
        memcpy(others_out, data.indicators.features + data.indicators.count, 4 * others)
        return others
    for i in range(count):
        others_out[others] = chosen[varied] = feature = features[i]
        is_indicator = data.columns[feature].rare_rank != 0
        others, drawn = others + (not is_indicator), drawn + is_indicator
        varied += is_indicator & (not is_known_constant(search.bud, feature))
    # The ways round differently, so the choice ignores which constants are known.
    if drawn >= LANES_FOR_AN_ENTRY * data.indicators.row_entries and varied:
        search_by_tallies(search, chosen, varied)
    else:
        for i in range(block_count(varied, LANES)):
            search_in_lanes(search, chosen + i * LANES, varied - i * LANES)
    return others
