"""Dividing a node's samples by its split, without branches and keeping their order.

The same pass finds the values on either side of the split, which fix the threshold.
Sides are gathered as bits before any sample moves: where loads wait for the addresses
of earlier stores, as on many virtual machines, that keeps the loads overlapping.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from mlfast._kernels.distance.table cimport Rows, value_at, value_bytes
from mlfast._kernels.runtime.simd cimport WIDE_LANES, prefetch
from mlfast._kernels.trees.bits cimport draw
from mlfast._kernels.trees.categories cimport left_categories
from mlfast._kernels.trees.columns cimport Codes, Data, codes_for, dense_rank
from mlfast._kernels.trees.layout cimport (
    BY_HASH,
    BY_SET,
    MISSING_RIGHT,
    SET_WORDS,
    category_goes_left,
    threshold_between,
)
from mlfast._kernels.trees.ranking cimport MISSING, Column, first_rank, is_mixed_bin
from mlfast._kernels.trees.sparse_search cimport expand_column
from mlfast._kernels.trees.state cimport (
    LAST_RANK, Fork, Sample, Split, child_bounds, is_categorical
)
from mlfast._kernels.trees.summary cimport summarize

cdef enum:
    PREFETCHED_ROWS = 32


# Left samples close ranks in place, and right ones wait in the spare array.
cdef struct Cursors:
    Sample* left
    Sample* right
    uint64_t sides  # of the samples that have yet to move, the latest in the top bit


cdef struct Gap:
    double low  # the largest value on the left
    double high  # the smallest on the right, or infinity
    bint has_missing


cdef inline void move(Cursors* to, const Sample* samples, int count) noexcept nogil:
    cdef char[16] whole  # as bytes, a sample moves in one register
    cdef uint64_t sides = to.sides >> (-count & 63)
    cdef int i
    for i in range(count):
        memcpy(whole, samples + i, sizeof(Sample))
        memcpy(to.left, whole, sizeof(Sample))
        memcpy(to.right, whole, sizeof(Sample))
        to.left += ~sides & 1
        to.right += sides & 1
        sides >>= 1


cdef inline void place(
    Cursors* to, const Sample* samples, Py_ssize_t i, uint64_t is_right
) noexcept nogil:
    to.sides = to.sides >> 1 | is_right << 63
    if i & 63 == 63:
        move(to, samples + i - 63, 64)


cdef inline Gap gap_between(
    const Column* column, int32_t low, uint32_t high, bint has_missing
) noexcept nogil:
    return Gap(
        column.values[low],
        column.values[high] if high <= <uint32_t>column.distinct else INFINITY,
        has_missing,
    )


cdef inline Gap by_ranks(
    const Search* search, Cursors* to, bint is_sparse
) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef const Sample* samples = search.samples
    cdef Column column = data.columns[search.best.feature]
    cdef uint32_t rank, is_right, first = <uint32_t>search.best.rank + 1
    # Distances from the first rank on the right. Those of the left side wrap around.
    cdef uint32_t least = LAST_RANK - first, most = -first
    cdef bint has_missing = False, missing_right = not search.best.missing_left
    cdef Py_ssize_t i
    for i in range(search.count):
        if is_sparse:
            rank = search.ranks[i]
        else:
            rank = dense_rank(data, &column, samples[i].row)
        is_right = rank >= first
        least, most = min(least, rank - first), max(most, rank - first)
        if column.has_missing:
            has_missing |= rank == MISSING
            is_right |= (rank == MISSING) & missing_right
        place(to, samples, i, is_right)
    return gap_between(&column, first + most, first + least, has_missing)


cdef inline Py_ssize_t code_of(const Column* column, int32_t rank) noexcept nogil:
    cdef Py_ssize_t code = 0, step = 128
    if not column.first_ranks:
        return min(rank, column.distinct)
    while step:
        if code + step < column.bins and first_rank(column, code + step) <= rank:
            code += step
        step >>= 1
    return code


cdef inline Gap by_codes(const Search* search, Cursors* to) noexcept nogil:
    """Reads ranks only in the bins at the split: codes are a quarter of the memory."""
    cdef const Data* data = search.problem.data
    cdef const Split* split = &search.best
    cdef const Sample* samples = search.samples
    cdef const Column* column = data.columns + split.feature
    cdef Codes layout = codes_for(data, search.count, 1)
    cdef const uint8_t* codes = layout.first + split.feature * layout.column_step
    cdef Py_ssize_t i, code, is_right, width = layout.row_step
    cdef Py_ssize_t low_code = code_of(column, split.rank)
    cdef Py_ssize_t high_code = code_of(column, split.next_rank)
    cdef int32_t rank, low = split.rank, high = split.next_rank
    cdef bint has_missing = False, missing_right = not split.missing_left
    cdef bint may_miss = column.has_missing
    cdef Py_ssize_t mixed_low = -1, mixed_high = -1
    if is_mixed_bin(column, low_code):
        mixed_low, low = low_code, 0
    if high != LAST_RANK and is_mixed_bin(column, high_code):
        mixed_high, high = high_code, LAST_RANK
    for i in range(search.count):
        prefetch(codes + samples[i + PREFETCHED_ROWS].row * width)
        code = codes[samples[i].row * width]
        is_right = code > low_code
        if code == mixed_low or code == mixed_high:
            rank = dense_rank(data, column, samples[i].row)
            is_right = rank > split.rank
            if is_right:
                high = min(high, rank)
            else:
                low = max(low, rank)
        if may_miss:
            has_missing |= code == MISSING
            is_right |= (code == MISSING) & missing_right
        place(to, samples, i, is_right)
    return gap_between(column, low, high, has_missing)


cdef inline Gap by_values(const Search* search, Cursors* to) noexcept nogil:
    cdef Rows rows = search.problem.data.rows
    cdef const Sample* samples = search.samples
    cdef Gap gap = Gap(-INFINITY, INFINITY, False)
    cdef double value, threshold = search.best.threshold
    cdef double[2] beyond = [INFINITY, 0]
    cdef Py_ssize_t i, ahead, is_right, feature = search.best.feature
    cdef bint missing_right = not search.best.missing_left
    cdef const double* gathered = NULL
    if search.gathered_feature == feature:
        gathered = search.gathered_values
    for i in range(search.count):
        if gathered:
            value = gathered[i * WIDE_LANES]
        else:
            ahead = samples[i + PREFETCHED_ROWS].row * rows.width + feature
            prefetch(<char*>rows.values + ahead * value_bytes(&rows))
            value = value_at(&rows, samples[i].row * rows.width + feature)
        is_right = value > threshold
        gap.low = max(gap.low, value - beyond[1 - is_right])
        gap.high = min(gap.high, value + beyond[is_right])
        gap.has_missing |= value != value
        place(to, samples, i, is_right | (value != value) & missing_right)
    return gap


cdef Gap by_categories(
    Search* search, Cursors* to, Fork* fork, uint32_t* set_out
) noexcept nogil:
    cdef const Rows* rows = &search.problem.data.rows
    cdef Gap gap = Gap(0, 0, False)
    cdef Py_ssize_t i
    cdef double value
    cdef uint8_t flags
    if search.problem.is_random:
        fork.flags, fork.threshold = BY_HASH, search.best.threshold
    else:
        fork.flags, fork.threshold = BY_SET, 0
        # The split may have been found long ago, or by another thread.
        summarize(search)
        left_categories(search, set_out)
    flags = fork.flags | (0 if search.best.missing_left else MISSING_RIGHT)
    for i in range(search.count):
        value = value_at(rows, search.samples[i].row * rows.width + fork.feature)
        gap.has_missing |= value != value
        place(
            to,
            search.samples,
            i,
            not category_goes_left(value, flags, fork.threshold, set_out),
        )
    return gap


cdef inline void set_threshold(
    const Search* search, Gap gap, Fork* fork
) noexcept nogil:
    cdef double wanted = search.best.threshold if search.problem.is_random else NAN
    fork.threshold, fork.flags = threshold_between(gap.low, gap.high, wanted)


cdef void divide(Search* search, Bud* left_out, Bud* right_out) noexcept nogil:
    cdef Bud bud = search.bud[0]
    cdef Split* split = &search.best
    cdef Sample* samples = search.sapling.samples + bud.start
    cdef Sample* spare = search.sapling.spare + bud.start
    cdef Cursors to = Cursors(samples, spare, 0), slow = to
    cdef uint32_t[SET_WORDS] left_set
    cdef Fork fork
    cdef Gap gap
    cdef Py_ssize_t position
    cdef bint is_sparse = search.problem.data.rows.starts != NULL
    fork.feature, fork.flags, fork.middle = split.feature, 0, split.middle
    fork.children[0] = fork.children[1] = 0
    if is_categorical(search.problem, split.feature):
        gap = by_categories(search, &slow, &fork, left_set)
        to = slow
    else:
        if search.problem.is_random and not (is_sparse or split.next_rank):
            gap = by_values(search, &to)
        elif is_sparse:
            expand_column(search, split.feature)
            gap = by_ranks(search, &to, True)
        elif split.next_rank:
            gap = by_codes(search, &to)
        else:
            if split.rank == MISSING:  # missing values alone: they always go right
                split.rank, split.missing_left = LAST_RANK - 1, False
            gap = by_ranks(search, &to, False)
        set_threshold(search, gap, &fork)
    move(&to, samples + (search.count & ~63), search.count & 63)
    memcpy(to.left, spare, (to.right - spare) * sizeof(Sample))

    # Where the node had no missing values, they follow the larger child.
    if not gap.has_missing:
        split.missing_left = to.left - samples > to.right - spare
    if not split.missing_left:
        fork.flags |= MISSING_RIGHT
    position = to.left - search.sapling.samples
    search.sapling.forks[position], bud.link[0] = fork, position
    search.forks_made += 1
    if fork.flags & BY_SET:
        memcpy(search.sapling.sets + position * SET_WORDS, left_set, sizeof(left_set))
    bud.depth += 1
    left_out[0] = right_out[0] = bud
    left_out.end = right_out.start = position
    sprout(search, left_out, position, 0)
    sprout(search, right_out, position, 1)


cdef inline void sprout(
    const Search* search, Bud* child, Py_ssize_t position, int side
) noexcept nogil:
    cdef Fork* fork = search.sapling.forks + position
    child.seed = draw(child.seed, -2 - side)
    child.bounds = child_bounds(search.problem, child.bounds, fork, side)
    child.link = &fork.children[side]
