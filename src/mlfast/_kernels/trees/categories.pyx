"""The best split of a categorical feature, for a regression or for two classes.

The best subset is a prefix of the categories in order of their mean target (Fisher,
1958; Breiman and others, 1984), so only those prefixes are scored.
"""

from libc.stdint cimport int32_t
from libc.string cimport memset

from mlfast._kernels.trees.columns cimport Data, dense_rank
from mlfast._kernels.trees.layout cimport SET_SIZE, SET_WORDS
from mlfast._kernels.trees.ranking cimport MISSING, Column
from mlfast._kernels.trees.scan cimport consider, empty_side, split_on
from mlfast._kernels.trees.state cimport Side, Split


cdef struct Category:
    double weight
    double total
    Py_ssize_t count


cdef struct Tally:
    Category[SET_SIZE + 1] by_rank
    int32_t[SET_SIZE + 1] order  # the ranks that the node holds, by mean
    Py_ssize_t count


cdef void tally_categories(
    const Search* search, Py_ssize_t feature, Tally* tally
) noexcept nogil:
    cdef const Data* data = search.problem.data
    cdef const Column* column = data.columns + feature
    cdef double[SET_SIZE + 1] means
    cdef double mean
    cdef Category* category
    cdef Py_ssize_t i, rank
    memset(tally.by_rank, 0, (column.distinct + 1) * sizeof(Category))
    for i in range(search.count):
        category = &tally.by_rank[dense_rank(data, column, search.samples[i].row)]
        category.weight += search.terms[2 * i]
        category.total += search.terms[2 * i + 1]
        category.count += 1
    tally.count = 0
    for rank in range(1, column.distinct + 1):
        if tally.by_rank[rank].count:
            mean = tally.by_rank[rank].total / tally.by_rank[rank].weight
            i = tally.count
            while i and means[i - 1] > mean:
                means[i], tally.order[i] = means[i - 1], tally.order[i - 1]
                i -= 1
            means[i], tally.order[i] = mean, rank
            tally.count += 1


cdef inline void add_category(Side* side, const Category* category) noexcept nogil:
    side.weight += category.weight
    side.sums[0] += category.total
    side.count += category.count


cdef void search_categories(Search* search, Py_ssize_t feature) noexcept nogil:
    cdef Tally tally
    cdef Side left
    cdef Split split
    cdef Py_ssize_t i
    cdef int missing_left
    tally_categories(search, feature, &tally)
    for missing_left in range(1 + (tally.by_rank[MISSING].count > 0)):
        left = empty_side(search, search.left_sums)
        split = split_on(feature, missing_left)
        if missing_left:
            add_category(&left, &tally.by_rank[MISSING])
        for i in range(tally.count):
            add_category(&left, &tally.by_rank[tally.order[i]])
            split.rank = i + 1
            consider(search, &left, &split)


cdef void left_categories(Search* search, uint32_t* set_out) noexcept nogil:
    cdef const Column* column = search.problem.data.columns + search.best.feature
    cdef Tally tally
    cdef Py_ssize_t i, number, left_count
    cdef bint left_is_larger
    tally_categories(search, search.best.feature, &tally)
    left_count = search.best.missing_left * tally.by_rank[MISSING].count
    for i in range(search.best.rank):
        left_count += tally.by_rank[tally.order[i]].count
    left_is_larger = 2 * left_count > search.count
    memset(set_out, -left_is_larger, SET_WORDS * sizeof(uint32_t))
    for i in range(tally.count):
        if (i < search.best.rank) != left_is_larger:
            number = <Py_ssize_t>column.values[tally.order[i]]
            set_out[number // 32] ^= <uint32_t>1 << number % 32
