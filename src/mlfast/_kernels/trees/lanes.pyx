"""Small nodes: one feature in each vector lane, all sorted and scanned at once.

A feature with missing values takes two lanes: they sort first in one and last in the
other. Sums and scores are float64, so nothing needs a second look.
"""

from libc.float cimport DBL_MIN
from libc.stdint cimport INT32_MIN, uint8_t, uint32_t, uint64_t

from mlfast._kernels.runtime.simd cimport (
    LANES,
    WIDE_LANES,
    bits_double,
    double_bits,
    load_ints,
    max_doubles,
    min_doubles,
    prefetch,
    splat_doubles,
    splat_ints,
    splat_longs,
    store_doubles,
    store_ints,
    vdouble,
    vint,
    vlong,
)
from mlfast._kernels.runtime.simd_gather cimport (
    at_most_doubles,
    pick_doubles,
    pick_pairs,
    pick_words,
    keep_doubles,
    load_ints_as_longs,
    longs_below,
    shift_and_add,
)
from mlfast._kernels.trees.bits cimport bits_of
from mlfast._kernels.trees.columns cimport Data
from mlfast._kernels.trees.keys cimport make_key
from mlfast._kernels.trees.network cimport sort_lanes
from mlfast._kernels.trees.ranking cimport Column
from mlfast._kernels.trees.scan cimport (
    feature_draw, merit_of, offer, scan_order, split_on
)
from mlfast._kernels.trees.state cimport Split, is_cut_short


cdef struct Group:
    int used
    int32_t[LANES] features
    int32_t[LANES] offsets
    int32_t[LANES] masks
    int32_t[LANES] missing_right  # 1 where ranks are lowered, so that 0 wraps around


cdef void gather_keys(const Search* search, const Group* group) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef const uint8_t* ranks = data.ranks
    cdef int32_t* keys = search.lane_keys
    cdef int32_t[LANES] offsets
    cdef int shift = position_bits(search), lane
    cdef Py_ssize_t i, stride = data.rank_bytes
    cdef vint masks = load_ints(group.masks), words
    cdef vint addend = shift_and_add(
        -load_ints(group.missing_right), shift, splat_ints(INT32_MIN)
    )
    for lane in range(LANES):
        offsets[lane] = group.offsets[lane]
    for i in range(search.count):
        words = pick_words(ranks + search.samples[i].row * stride, offsets)
        store_ints(keys + i * LANES, shift_and_add(words & masks, shift, addend))
        addend = shift_and_add(splat_ints(1), 1, addend)  # unlike +, it may wrap


cdef inline int32_t rank_in(
    const Search* search, const Group* group, int lane, Py_ssize_t i
) noexcept nogil:
    """With missing values on the right, theirs is above all others."""
    cdef uint32_t key = search.lane_keys[i * LANES + lane] ^ INT32_MIN
    return (key >> position_bits(search)) + group.missing_right[lane]


cdef inline vdouble add_to_classes(
    const Search* search, const int32_t* keys, int32_t mask
) noexcept nogil:
    """Add each lane's row to its class's weight, and return what that was before."""
    cdef int32_t[WIDE_LANES] places
    cdef int lane
    for lane in range(WIDE_LANES):
        places[lane] = search.labels[(keys[lane] & mask) >> 1] * WIDE_LANES + lane
    cdef vdouble before = pick_doubles(search.lane_sums, places)
    for lane in range(WIDE_LANES):
        search.lane_sums[places[lane]] += search.terms[keys[lane] & mask]
    return before


cdef inline vdouble best_scores(
    const Search* search, const int32_t* keys, bint has_labels
) noexcept nogil:
    """Each lane's best unscaled score, or 0. Its low bits count rows from the end.

    With labels, the score's sum over classes is expanded into three sums that each row
    changes by one term, so a row costs the same for any number of classes.
    """
    cdef int32_t mask = (1 << position_bits(search)) - 1
    cdef Py_ssize_t i, min_leaf = search.problem.min_leaf
    cdef double total_squares = 0
    cdef bint limits_weight = search.sapling.min_weight > 0
    cdef vdouble weight = splat_doubles(search.weight)
    cdef vdouble total = splat_doubles(search.totals[0])
    cdef vdouble least = splat_doubles(search.least_weight)
    cdef vdouble left = splat_doubles(0), part = left, squares = left, best = left
    cdef vdouble row_weight, term, before, right, score
    cdef vlong low = splat_longs(mask), valid, rank, next_rank
    cdef vlong rows_after = splat_longs(search.count)
    if has_labels:
        for i in range(search.channels):
            store_doubles(search.lane_sums + i * WIDE_LANES, left)
            total_squares += search.totals[i] * search.totals[i]
        total = splat_doubles(total_squares)
    next_rank = load_ints_as_longs(keys) | low
    for i in range(search.count - min_leaf):
        pick_pairs(search.terms, keys, mask, &row_weight, &term)
        left, part = left + row_weight, part + term
        if has_labels:
            before = add_to_classes(search, keys, mask)
            squares = squares + row_weight * (before + before + row_weight)
            score = weight * weight * squares - left * (
                (weight + weight) * part - left * total
            )
        else:
            score = part * weight - left * total
            score = score * score
        keys += LANES
        rank, next_rank = next_rank, load_ints_as_longs(keys) | low
        rows_after = rows_after - splat_longs(1)
        if i + 1 < min_leaf:
            continue
        right = max_doubles(weight - left, least)
        score = max_doubles(score / (left * right), splat_doubles(DBL_MIN))
        valid = longs_below(rank, next_rank)
        if limits_weight:
            valid = valid & at_most_doubles(
                splat_doubles(search.sapling.min_weight), min_doubles(left, right)
            )
        score = bits_double(double_bits(score) & ~low | rows_after)
        best = max_doubles(best, keep_doubles(valid, score))
    return best


cdef void scan_together(Search* search, const Group* group) noexcept nogil:
    cdef double[LANES] scores
    cdef int lane, winner = 0
    cdef uint64_t merit, best = 0
    cdef Py_ssize_t rows_after
    cdef const int32_t* keys
    cdef Split split
    for lane in range((group.used + WIDE_LANES - 1) // WIDE_LANES):
        keys = search.lane_keys + lane * WIDE_LANES
        if search.has_labels:
            store_doubles(&scores[lane * WIDE_LANES], best_scores(search, keys, True))
        else:
            store_doubles(&scores[lane * WIDE_LANES], best_scores(search, keys, False))
    for lane in range(group.used):
        merit = -<uint64_t>(scores[lane] > 0) & merit_of(
            max(scores[lane], 1e-200) * search.scales[0],
            feature_draw(search, group.features[lane]),
        )
        winner = lane if merit > best else winner
        best = max(best, merit)
    if best:
        split = split_on(group.features[winner], not group.missing_right[winner])
        rows_after = bits_of(scores[winner]) & ((1 << position_bits(search)) - 1)
        split.merit = best
        split.rank = rank_in(search, group, winner, search.count - rows_after - 1)
        offer(search, &split)
        # The threshold needs this value and one soon after it.
        prefetch(search.problem.data.columns[split.feature].values + split.rank)


cdef void scan_in_turn(Search* search, const Group* group) noexcept nogil:
    cdef int32_t mask = (1 << position_bits(search)) - 1
    cdef Py_ssize_t i
    cdef int lane
    cdef Split split
    for lane in range(group.used):
        if is_cut_short(search):
            return
        for i in range(search.count):
            search.keys[i] = make_key(
                rank_in(search, group, lane, i),
                (search.lane_keys[i * LANES + lane] & mask) >> 1,
            )
        split = split_on(group.features[lane], not group.missing_right[lane])
        scan_order(search, search.keys, &split)


cdef void search_group(Search* search, Group* group) noexcept nogil:
    gather_keys(search, group)
    sort_lanes(search.lane_keys, search.count)
    if search.is_plain and search.problem.outputs == 1:
        scan_together(search, group)
    else:
        scan_in_turn(search, group)
    group.used = 0


cdef inline void add_lane(
    Search* search, Group* group, int32_t feature, bint missing_right
) noexcept nogil:
    cdef const Column* column = search.problem.data.columns + feature
    cdef int lane = group.used
    group.features[lane], group.missing_right[lane] = feature, missing_right
    group.offsets[lane], group.masks[lane] = column.offset, column.mask
    group.used = lane + 1
    if group.used == LANES:
        search_group(search, group)


cdef void search_lanes(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef Group group
    cdef Py_ssize_t i
    group.used = 0
    store_ints(group.offsets, splat_ints(0))
    store_ints(group.masks, splat_ints(0))
    store_ints(group.missing_right, splat_ints(0))
    if search.has_labels and search.problem.outputs == 1:
        for i in range(search.count):
            search.terms[2 * i + 1] = (
                search.terms[2 * i] * search.totals[search.labels[i]]
            )
    for i in range(count):
        add_lane(search, &group, features[i], True)
        if search.problem.data.columns[features[i]].has_missing:
            add_lane(search, &group, features[i], False)
    if group.used:
        search_group(search, &group)
