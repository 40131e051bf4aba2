"""Splits of sparse rows, at a cost that follows the entries and not the zeros.

A node's entries are read by column or by row, whichever visits fewer. The zeros of a
feature are one block, whose sums are the node's less those of the entries.
"""

from libc.stdint cimport uint32_t, uint64_t

from mlfast._kernels.runtime.mlfast_pool cimport stopping
from mlfast._kernels.trees.at_random cimport random_threshold, scan_cut
from mlfast._kernels.trees.columns cimport Data, sparse_rank
from mlfast._kernels.trees.keys cimport key_position, key_rank, make_key, sort_keys
from mlfast._kernels.trees.ranking cimport Column
from mlfast._kernels.trees.scan cimport (
    add_row, consider, empty_side, feature_draw, scan_keys, scan_order, split_on
)
from mlfast._kernels.trees.state cimport ABSOLUTE, Side, Split

cdef enum:
    UNWANTED = -1
    WORK_BETWEEN_CHECKS = 1 << 16


cdef inline Py_ssize_t column_length(
    const Data* data, Py_ssize_t feature
) noexcept nogil:
    return data.column_starts[feature + 1] - data.column_starts[feature]


cdef void note_positions(Search* search) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(search.count):
        search.positions[search.samples[i].row] = i


cdef Py_ssize_t read_column(
    const Search* search, Py_ssize_t feature, uint64_t* keys_out
) noexcept nogil:
    """Sorted keys of the node's entries. Positions of other rows are stale."""
    cdef const Data* data = search.problem.data
    cdef const uint64_t* entries = data.column_keys + data.column_starts[feature]
    cdef int32_t zero = data.columns[feature].zero_rank, rank
    cdef Py_ssize_t i, row, position, count = 0
    for i in range(column_length(data, feature)):
        rank, row = key_rank(entries[i]), key_position(entries[i])
        position = min(<Py_ssize_t><uint32_t>search.positions[row], search.count - 1)
        keys_out[count] = make_key(rank, position)
        count += (search.samples[position].row == row) & (rank != zero)
    return count


cdef void expand_keys(
    Search* search, Py_ssize_t feature, const uint64_t* keys, Py_ssize_t count
) noexcept nogil:
    cdef int32_t zero = search.problem.data.columns[feature].zero_rank
    cdef Py_ssize_t i
    for i in range(search.count):
        search.ranks[i] = zero
    for i in range(count):
        search.ranks[key_position(keys[i])] = key_rank(keys[i])


cdef void expand_column(Search* search, Py_ssize_t feature) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t i
    if column_length(data, feature) < 16 * search.count:
        note_positions(search)
        expand_keys(
            search, feature, search.keys, read_column(search, feature, search.keys)
        )
    else:
        for i in range(search.count):
            search.ranks[i] = sparse_rank(data, feature, search.samples[i].row)


cdef Side all_but(
    const Search* search, const uint64_t* keys, Py_ssize_t count
) noexcept nogil:
    cdef Side side = empty_side(search, search.left_sums)
    cdef Py_ssize_t i
    if count == search.count:  # subtracting would leave a rounding error
        return side
    for i in range(count):
        add_row(search, &side, key_position(keys[i]))
    for i in range(search.channels):
        side.sums[i] = search.totals[i] - side.sums[i]
    side.weight = max(search.weight - side.weight, search.least_weight)
    side.count = search.count - count
    return side


cdef inline Py_ssize_t count_up_to(
    const uint64_t* keys, Py_ssize_t count, int32_t rank
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < count and key_rank(keys[i]) <= rank:
        i += 1
    return i


cdef void scan_entries(
    Search* search, Py_ssize_t feature, const uint64_t* keys, Py_ssize_t count
) noexcept nogil:
    cdef int32_t zero = search.problem.data.columns[feature].zero_rank
    cdef Py_ssize_t negatives = count_up_to(keys, count, zero)
    cdef Split split = split_on(feature, False)
    cdef Side left
    if negatives:
        left = empty_side(search, search.left_sums)
        scan_keys(search, keys, negatives, &left, &split)
        split.rank = key_rank(keys[negatives - 1])
        consider(search, &left, &split)
    if negatives < count:
        left, split.rank = all_but(search, keys + negatives, count - negatives), zero
        if count < search.count:
            consider(search, &left, &split)
        scan_keys(search, keys + negatives, count - negatives, &left, &split)


cdef void scan_with_zeros(
    Search* search, Py_ssize_t feature, const uint64_t* keys, Py_ssize_t count
) noexcept nogil:
    """Absolute error has no sums to subtract, so every row gets a key."""
    cdef Split split = split_on(feature, False)
    cdef Py_ssize_t i
    expand_keys(search, feature, keys, count)
    for i in range(search.count):
        search.keys[i] = make_key(search.ranks[i], i)
    sort_keys(search.keys, search.spare_keys, search.count)
    scan_order(search, search.keys, &split)


cdef void cut_at_random(
    Search* search, Py_ssize_t feature, const uint64_t* keys, Py_ssize_t count
) noexcept nogil:
    cdef const Column* column = search.problem.data.columns + feature
    cdef int32_t low = key_rank(keys[0]), high = key_rank(keys[count - 1])
    cdef Split split = split_on(feature, False)
    cdef Py_ssize_t i, on_left = 0
    cdef Side left
    if count < search.count:
        low, high = min(low, column.zero_rank), max(high, column.zero_rank)
    if low == high:
        return
    split.threshold = random_threshold(
        feature_draw(search, feature), column.values[low], column.values[high]
    )
    split.rank = column.zero_rank if split.threshold >= 0 else low
    while column.values[key_rank(keys[on_left])] <= split.threshold:
        split.rank = max(split.rank, key_rank(keys[on_left]))
        on_left += 1
        if on_left == count:
            break
    if search.problem.criterion == ABSOLUTE:
        expand_keys(search, feature, keys, count)
        scan_cut(search, &split)
        return
    if split.threshold >= 0:
        left = all_but(search, keys + on_left, count - on_left)
    else:
        left = empty_side(search, search.left_sums)
        for i in range(on_left):
            add_row(search, &left, key_position(keys[i]))
    consider(search, &left, &split)


cdef bint search_entries(
    Search* search,
    Py_ssize_t feature,
    const uint64_t* keys,
    Py_ssize_t count,
    Py_ssize_t* work,
) noexcept nogil:
    """False if the job is stopping."""
    if not count:
        return True
    if search.problem.is_random:
        cut_at_random(search, feature, keys, count)
    elif search.problem.criterion == ABSOLUTE:
        scan_with_zeros(search, feature, keys, count)
    else:
        scan_entries(search, feature, keys, count)
    work[0] += search.count if search.problem.criterion == ABSOLUTE else count
    if work[0] < WORK_BETWEEN_CHECKS:
        return True
    work[0] = 0
    return not stopping()


cdef Py_ssize_t count_entries(Search* search, bint wants_all) noexcept nogil:
    """Count the entries of each wanted feature, and list those that have some."""
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t* ends = search.entry_ends
    cdef Py_ssize_t i, entry, row, feature, touched = 0
    for i in range(search.count):
        row = search.samples[i].row
        for entry in range(data.rows.starts[row], data.rows.starts[row + 1]):
            feature = data.rows.columns[entry]
            if wants_all or ends[feature] != UNWANTED:
                search.touched[touched] = feature
                touched += ends[feature] <= 0
                ends[feature] = max(ends[feature], 0) + 1
    return touched


cdef void search_by_rows(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    """A counting sort by feature. Between calls, all of `entry_ends` is UNWANTED."""
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t* ends = search.entry_ends
    cdef uint64_t* keys = search.entry_keys
    cdef Py_ssize_t i, j, entry, row, feature, touched, kept, start = 0, work = 0
    cdef bint goes_on = True
    for i in range(count if features else 0):
        ends[features[i]] = 0
    touched = count_entries(search, features == NULL)
    for i in range(touched):
        feature = search.touched[i]
        ends[feature], start = start, start + ends[feature]
    for i in range(search.count):
        row = search.samples[i].row
        for entry in range(data.rows.starts[row], data.rows.starts[row + 1]):
            feature = data.rows.columns[entry]
            if ends[feature] != UNWANTED:
                keys[ends[feature]] = make_key(data.entry_ranks[entry], i)
                ends[feature] += 1
    start = 0
    for i in range(touched):
        feature, kept = search.touched[i], 0
        for j in range(start, ends[feature]):
            keys[start + kept] = keys[j]
            kept += key_rank(keys[j]) != data.columns[feature].zero_rank
        if goes_on:
            sort_keys(keys + start, search.spare_keys, kept)
            goes_on = search_entries(search, feature, keys + start, kept, &work)
        start, ends[feature] = ends[feature], UNWANTED
    for i in range(count if features else 0):
        ends[features[i]] = UNWANTED


cdef void search_sparse(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef Py_ssize_t entries = data.column_starts[data.rows.width]
    cdef Py_ssize_t i, feature, found, work = 0
    cdef double row_entries = <double>entries / data.rows.count * search.count
    if features:
        entries = 0
        for i in range(count):
            entries += column_length(data, features[i])
    # Both ways give the same keys in the same order.
    if (1.5 if features else 6) * row_entries < entries + count:
        search_by_rows(search, features, count)
        return
    note_positions(search)
    for i in range(count):
        feature = features[i] if features else i
        found = read_column(search, feature, search.entry_keys)
        if not search_entries(search, feature, search.entry_keys, found, &work):
            return
