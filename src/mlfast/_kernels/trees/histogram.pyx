"""Large nodes: bound and refine.

Histograms over the codes give the exact score of every split between bins, and a bound
on those inside. Only rows in bins whose bound reaches the best gain are sorted, so the
result is what sorting all rows would give.
"""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from mlfast._kernels.runtime.mlfast_pool cimport block_count, stopping
from mlfast._kernels.runtime.simd cimport WIDE_LANES, lowest_bit, prefetch
from mlfast._kernels.trees.bins cimport (
    COUNT,
    FEATURE_CELLS,
    SUM,
    WEIGHT,
    Group,
    bound_group,
    cell_doubles,
    counts_rows,
    fill_groups,
    label_slots,
)
from mlfast._kernels.trees.columns cimport Codes, Data, codes_for, dense_rank
from mlfast._kernels.trees.keys cimport key_rank, make_key, sort_keys
from mlfast._kernels.trees.ranking cimport (
    MISSING, MOST_BINS, Column, first_rank, is_mixed_bin
)
from mlfast._kernels.trees.scan cimport consider, empty_side, scan_keys, split_on
from mlfast._kernels.trees.state cimport ABSOLUTE, LAST_RANK, Sample, Side, Split

cdef enum:
    BATCH_FEATURES = 64
    BATCH_DOUBLES = BATCH_FEATURES * (FEATURE_CELLS + MOST_BINS)
    GROUP_BOUNDS = MOST_BINS * WIDE_LANES
    MOST_CLASSES = 1024
    FEW_BINS = 32


cdef inline Py_ssize_t group_doubles(Py_ssize_t slots) noexcept nogil:
    return WIDE_LANES * (max(<Py_ssize_t>FEATURE_CELLS, slots * MOST_BINS) + MOST_BINS)


cdef Py_ssize_t histogram_doubles(
    Py_ssize_t features, Py_ssize_t classes
) noexcept nogil:
    cdef Py_ssize_t one = group_doubles(min(classes, <Py_ssize_t>MOST_CLASSES) + 1)
    return min(block_count(features, WIDE_LANES) * one, max(one, BATCH_DOUBLES))


cdef bint suits_histograms(const Search* search) noexcept nogil:
    return (
        search.problem.outputs == 1
        and search.problem.criterion != ABSOLUTE
        and search.channels <= MOST_CLASSES
    )


cdef inline void add_bin(
    const Search* search, const Group* group, int lane, Py_ssize_t code, Side* side
) noexcept nogil:
    cdef const double* cell
    cdef double weight = 0
    cdef Py_ssize_t c, count_at = COUNT
    if search.has_labels:
        cell = group.cells + code * label_slots(search) * WIDE_LANES + lane
        for c in range(search.channels):
            side.sums[c] += cell[c * WIDE_LANES]
            weight += cell[c * WIDE_LANES]
        count_at = search.channels * WIDE_LANES
    else:
        cell = group.cells + lane * FEATURE_CELLS + code * cell_doubles(search)
        side.sums[0] += cell[SUM]
        weight = cell[WEIGHT]
    side.weight += weight
    if counts_rows(search):
        side.count += <Py_ssize_t>cell[count_at]
    elif weight > 0:
        side.count = 1  # any count that leaves a row on each side will do


cdef inline Side start_side(
    const Search* search, const Group* group, int lane, bint missing_left
) noexcept nogil:
    cdef Side left = empty_side(search, search.other_sums)
    if missing_left:
        add_bin(search, group, lane, MISSING, &left)
    return left


cdef inline bint holds_missing(
    const Search* search, const Group* group, int lane
) noexcept nogil:
    return start_side(search, group, lane, True).weight > 0


cdef inline bint may_reach(double bound, double gain) noexcept nogil:
    return bound > 0 and bound * (1 + 1e-6) >= gain


cdef void consider_edges(
    Search* search, const Group* group, int lane, double assured
) noexcept nogil:
    """`assured` is a gain that some split between bins is known to have."""
    cdef const Column* column = search.problem.data.columns + group.features[lane]
    cdef const double* bounds = group.bounds + lane
    cdef bint has_missing = holds_missing(search, group, lane), missing_left
    cdef Py_ssize_t code, following, added
    cdef Side left
    cdef Split split
    for missing_left in range(1 + has_missing):
        left, added = start_side(search, group, lane, missing_left), 0
        split = split_on(group.features[lane], missing_left)
        for code in range(1, column.bins):
            if not may_reach(bounds[code * WIDE_LANES], max(assured, search.floor)):
                continue
            while added < code:
                added += 1
                add_bin(search, group, lane, added, &left)
            following = code + 1
            while following < column.bins and bounds[following * WIDE_LANES] == 0:
                following += 1
            split.rank = first_rank(column, code + 1) - 1
            split.next_rank = LAST_RANK
            if following < column.bins:
                split.next_rank = first_rank(column, following)
            elif missing_left or not has_missing:
                break
            consider(search, &left, &split)


cdef Py_ssize_t collect_keys(
    Search* search, Py_ssize_t feature, const uint8_t* is_open
) noexcept nogil:
    """Sort the rows of the open bins."""
    cdef const Data* data = search.problem.data
    cdef const Column* column = data.columns + feature
    cdef Codes layout = codes_for(data, search.count, 1)
    cdef const uint8_t* codes = layout.first + feature * layout.column_step
    cdef const Sample* samples = search.samples
    cdef uint64_t* keys = search.keys
    cdef Py_ssize_t i, count = 0, width = layout.row_step
    cdef Py_ssize_t start = 0
    cdef unsigned chosen
    while start < search.count:
        chosen = 0
        for i in range(start, min(start + 32, search.count)):
            prefetch(codes + samples[i + 32].row * width)
            chosen |= <unsigned>is_open[codes[samples[i].row * width]] << (i & 31)
        while chosen:
            keys[count] = i = start + lowest_bit(chosen)
            prefetch(data.ranks + samples[i].row * data.rank_bytes + column.offset)
            count, chosen = count + 1, chosen & (chosen - 1)
        start += 32
    for i in range(count):
        keys[i] = make_key(dense_rank(data, column, samples[keys[i]].row), keys[i])
    sort_keys(keys, search.spare_keys, count)
    return count


cdef void refine(Search* search, const Group* group, int lane) noexcept nogil:
    cdef const Column* column = search.problem.data.columns + group.features[lane]
    cdef const uint64_t* keys = search.keys
    cdef uint8_t[MOST_BINS] is_open
    cdef bint missing_left, any_open = False
    cdef Py_ssize_t code, start, end, count
    cdef Side before, left
    cdef Split split
    is_open[MISSING] = False
    for code in range(1, column.bins):
        is_open[code] = may_reach(
            group.bounds[code * WIDE_LANES + lane], search.floor
        ) and is_mixed_bin(column, code)
        any_open |= is_open[code]
    if not any_open:
        return
    count = collect_keys(search, group.features[lane], is_open)
    for missing_left in range(1 + holds_missing(search, group, lane)):
        before = start_side(search, group, lane, missing_left)
        split = split_on(group.features[lane], missing_left)
        start, code = 0, 1
        while start < count:
            while first_rank(column, code + 1) <= key_rank(keys[start]):
                add_bin(search, group, lane, code, &before)
                code += 1
            end = start + 1
            while end < count and key_rank(keys[end]) < first_rank(column, code + 1):
                end += 1
            # Each bin starts from the histogram's sums, so that no score depends on
            # which other bins were opened.
            left = Side(before.weight, before.count, search.left_sums)
            memcpy(left.sums, before.sums, search.channels * sizeof(double))
            split.next_rank = first_rank(column, code)
            scan_keys(search, keys + start, end - start, &left, &split)
            start = end


cdef void search_batch(Search* search, Group* groups, Py_ssize_t count) noexcept nogil:
    cdef const Column* columns = search.problem.data.columns
    cdef Group* group
    cdef Py_ssize_t g
    cdef int lane
    cdef double top = 0, assured
    fill_groups(search, groups, count)
    for g in range(count):
        bound_group(search, groups + g)
        for lane in range(groups[g].used):
            top = max(top, groups[g].top_scores[lane])
    # Where scores only bound the gains, the leaders go first to raise the floor.
    for g in range(0 if search.is_plain else count):
        for lane in range(groups[g].used):
            if groups[g].top_scores[lane] == top:
                consider_edges(search, groups + g, lane, top)
    assured = top if search.is_plain else 0
    for g in range(count):
        group = groups + g
        for lane in range(group.used):
            if may_reach(group.top_bounds[lane], max(assured, search.floor)):
                consider_edges(search, group, lane, assured)
    for g in range(count):
        group = groups + g
        for lane in range(group.used):
            if columns[group.features[lane]].first_ranks and may_reach(
                group.top_bounds[lane], search.floor
            ):
                refine(search, group, lane)


cdef void search_histograms(
    Search* search, int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef const Column* columns = search.problem.data.columns
    cdef Group[BATCH_FEATURES] groups
    cdef Group* group
    cdef Py_ssize_t i, wide = 0, filled = 0
    cdef Py_ssize_t size = group_doubles(label_slots(search) * search.has_labels)
    cdef Py_ssize_t most = min(
        max(1, BATCH_DOUBLES // size), block_count(count, WIDE_LANES)
    )
    cdef double* all_cells = search.histograms + most * GROUP_BOUNDS
    cdef int lane
    # A group is scanned as far as its widest feature, so like goes with like.
    for i in range(count):
        if columns[features[i]].bins > FEW_BINS:
            features[wide], features[i] = features[i], features[wide]
            wide += 1
    while count:
        group = &groups[filled]
        group.used, group.bins = min(count, <Py_ssize_t>WIDE_LANES), 0
        group.bounds = search.histograms + filled * GROUP_BOUNDS
        group.cells = all_cells + filled * (size - GROUP_BOUNDS)
        for lane in range(WIDE_LANES):
            group.features[lane] = features[min(lane, group.used - 1)]
            group.bins = max(group.bins, columns[group.features[lane]].bins)
        features, count, filled = features + group.used, count - group.used, filled + 1
        if filled == most or not count:
            search_batch(search, groups, filled)
            filled = 0
            if stopping():
                return
