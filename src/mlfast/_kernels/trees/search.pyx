"""Drawing a node's features, and choosing how to search them.

As in scikit-learn, a constant feature counts against `max_features`, and drawing goes
on past that number until one feature varies.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from mlfast._kernels.distance.table cimport value_at
from mlfast._kernels.runtime.mlfast_pool cimport block_count
from mlfast._kernels.runtime.simd cimport (
    LANES, WIDE_LANES, load_ints, splat_ints, store_ints, vint
)
from mlfast._kernels.trees.absolute cimport order_targets
from mlfast._kernels.trees.at_random cimport search_at_random, try_at_random
from mlfast._kernels.trees.bits cimport draw
from mlfast._kernels.trees.categories cimport search_categories
from mlfast._kernels.trees.columns cimport Data, dense_rank, sparse_rank
from mlfast._kernels.trees.histogram cimport search_histograms, suits_histograms
from mlfast._kernels.trees.indicators cimport search_indicators, uses_indicators
from mlfast._kernels.trees.keys cimport make_key, sort_keys
from mlfast._kernels.trees.lanes cimport fits_lanes, search_lanes
from mlfast._kernels.trees.scan cimport (
    TIE_BITS, feature_draw, scan_feature, split_on
)
from mlfast._kernels.trees.sparse_search cimport search_sparse
from mlfast._kernels.trees.state cimport (
    ABSOLUTE, Problem, is_categorical, is_cut_short, is_known_constant
)
from mlfast._kernels.trees.summary cimport summarize

cdef enum:
    SCREENED_ROWS = 4096


cdef void aim(Search* search, Bud* bud) noexcept nogil:
    search.bud, search.count = bud, bud.end - bud.start
    search.samples = search.sapling.samples + bud.start
    search.best, search.floor, search.gathered_feature = split_on(0, False), 0, -1


cdef inline int32_t draw_feature(Search* search, Py_ssize_t turn) noexcept nogil:
    """A step of a Fisher-Yates shuffle, which `undo_draws` takes back."""
    cdef uint64_t choices = search.problem.data.rows.width - turn
    cdef uint64_t bits = draw(~search.bud.seed, turn) >> 32
    cdef Py_ssize_t other = turn + (bits * choices >> 32)
    cdef int32_t* shuffled = search.shuffled
    cdef int32_t feature = shuffled[other]
    search.swaps[turn], shuffled[other] = other, shuffled[turn]
    return feature


cdef inline void undo_draws(Search* search, Py_ssize_t turns) noexcept nogil:
    cdef Py_ssize_t turn
    for turn in range(turns):
        search.shuffled[search.swaps[turn]] = search.swaps[turn]


cdef inline bint rows_differ(
    const Search* search, Py_ssize_t feature, Py_ssize_t i
) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t first = search.samples[0].row, row = search.samples[i].row
    cdef double one, other
    if data.rows.starts:
        return sparse_rank(data, feature, first) != sparse_rank(data, feature, row)
    if data.columns:
        return dense_rank(data, data.columns + feature, first) != dense_rank(
            data, data.columns + feature, row
        )
    one = value_at(&data.rows, first * data.rows.width + feature)
    other = value_at(&data.rows, row * data.rows.width + feature)
    return (one != other) & ((one == one) | (other == other))


cdef bint varies(const Search* search, Py_ssize_t feature) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t i
    if data.rows.starts and not search.varying[feature]:
        return False
    if data.is_few_valued and not data.columns[feature].first_ranks:
        return search.varying[feature]
    for i in range(1, search.count):
        if rows_differ(search, feature, i):
            return True
    return False


cdef void mark_entries(Search* search, uint8_t mark) noexcept nogil:
    """A sparse feature can vary only if a row of the node has an entry for it."""
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t i, row, entry
    for i in range(search.count if data.rows.starts else 0):
        row = search.samples[i].row
        for entry in range(data.rows.starts[row], data.rows.starts[row + 1]):
            search.varying[data.rows.columns[entry]] = mark


cdef void compare_codes(Search* search) noexcept nogil:
    """Set a feature's byte in `varying` if its codes differ, a vector at a time."""
    cdef const Data* data = search.problem.data
    cdef const uint8_t* codes
    cdef Py_ssize_t i, chunk, width = data.rows.width
    cdef vint first, changes
    for chunk in range(block_count(width, 4 * LANES)):
        codes, changes = data.codes + 4 * LANES * chunk, splat_ints(0)
        first = load_ints(<int32_t*>(codes + search.samples[0].row * width))
        for i in range(1, search.count):
            changes = changes | first ^ load_ints(
                <int32_t*>(codes + search.samples[i].row * width)
            )
        store_ints(<int32_t*>search.varying + LANES * chunk, changes)


cdef Py_ssize_t drop_constants(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    """Copy to `search.features` all but those that are cheaply seen to be constant."""
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t i, feature, kept = 0
    cdef bint compares = data.is_few_valued and count > WIDE_LANES and (
        search.count <= SCREENED_ROWS or 4 * count > data.rows.width
    ) and (count > LANES or not uses_indicators(search.problem))
    if compares:
        compare_codes(search)
    for i in range(count):
        search.features[kept] = feature = features[i]
        if compares:
            kept += (search.varying[feature] != 0) | (data.columns[feature].mask < 0)
        else:
            kept += not is_known_constant(search.bud, feature)
    return kept


cdef Py_ssize_t keep_tie_winner(Search* search, Py_ssize_t count) noexcept nogil:
    """Two rows have one split, so only the features' order decides."""
    cdef uint64_t place, first = 0
    cdef Py_ssize_t i, feature
    for i in range(count):
        feature = search.features[i]
        place = -<uint64_t>rows_differ(search, feature, 1) & (
            (feature_draw(search, feature) | 1) << (64 - TIE_BITS) | <uint32_t>~feature
        )
        first = max(first, place)
    search.features[0] = ~first
    return first != 0


cdef void search_by_sorting(Search* search, Py_ssize_t feature) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t i
    for i in range(search.count):
        search.keys[i] = make_key(
            dense_rank(data, data.columns + feature, search.samples[i].row), i
        )
    sort_keys(search.keys, search.spare_keys, search.count)
    scan_feature(search, search.keys, feature)


cdef void search_singly(Search* search, Py_ssize_t feature) noexcept nogil:
    if is_cut_short(search):
        return
    if search.problem.is_random:
        try_at_random(search, feature)
    elif is_categorical(search.problem, feature):
        search_categories(search, feature)
    else:
        search_by_sorting(search, feature)


cdef void search_dense(
    Search* search, int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef Py_ssize_t i, numeric = 0
    if problem.is_categorical:
        for i in range(count):
            if problem.is_categorical[features[i]]:
                search_singly(search, features[i])
            else:
                features[numeric] = features[i]
                numeric += 1
        count = numeric
    if problem.is_random and problem.criterion != ABSOLUTE:
        search_at_random(search, features, count)
    elif not problem.is_random and fits_lanes(search):
        search_lanes(search, features, count)
    elif not problem.is_random and suits_histograms(search):
        search_histograms(search, features, count)
    else:
        for i in range(count):
            search_singly(search, features[i])


cdef void search_share(
    Search* search, const int32_t* drawn, Py_ssize_t count, int share, int shares
) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t start = 0
    if data.rows.starts and count == data.rows.width and shares == 1:
        search_sparse(search, NULL, count)
        return
    if uses_indicators(search.problem):
        # Every share does this pass, which costs about as much as a feature or two.
        count = search_indicators(search, drawn, count, search.features)
        drawn = search.features
    if not data.rows.starts:
        count = drop_constants(search, drawn, count)
        if search.count == 2 and search.is_plain:
            count = keep_tie_winner(search, count)
    if shares > 1:
        start = count * share // shares
        count = count * (share + 1) // shares - start
    if data.rows.starts:
        search_sparse(search, drawn + start, count)
    elif count:
        search_dense(search, search.features + start, count)


cdef Py_ssize_t draw_until_varied(Search* search, Py_ssize_t turns) noexcept nogil:
    """If all of the features drawn are constant, search the next that is not."""
    cdef Py_ssize_t turn, width = search.problem.data.rows.width
    cdef int32_t feature
    cdef bint is_varied = False
    mark_entries(search, 1)
    if search.problem.data.is_few_valued:
        compare_codes(search)
    for turn in range(turns):
        is_varied = is_varied or varies(search, search.drawn[turn])
    while not is_varied and turns < width:
        feature = draw_feature(search, turns)
        turns += 1
        is_varied = varies(search, feature)
        if is_varied:
            search_share(search, &feature, 1, 0, 1)
    mark_entries(search, 0)
    return turns


cdef void find_split(Search* search, Bud* bud, int share, int shares) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef Py_ssize_t turn, turns = problem.max_features
    aim(search, bud)
    if not summarize(search):
        return
    if problem.criterion == ABSOLUTE:
        order_targets(search)
    if turns >= problem.data.rows.width:
        search_share(search, search.shuffled, problem.data.rows.width, share, shares)
        return
    for turn in range(turns):
        search.drawn[turn] = draw_feature(search, turn)
    search_share(search, search.drawn, turns, share, shares)
    if not search.best.merit and shares == 1:
        turns = draw_until_varied(search, turns)
    undo_draws(search, turns)
