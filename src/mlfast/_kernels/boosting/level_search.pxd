# A row's terms are whole numbers held in doubles, whose totals stay below 2^53. So every sum
# and difference of them is exact, in any order.
#
# A cell holds the sum of the weighted targets, and then the count plus a bound on the sum of
# their magnitudes, which is a multiple of `count_limit`. With weights, their sum follows, and a
# spare.

from libc.stdint cimport int32_t, int64_t, uint64_t

from mlfast._kernels.boosting.presort cimport Sorted

cdef enum:
    FEATURES_ABREAST = 4
    MOST_OPENINGS = 8192


cdef struct Totals:
    double sum
    double weight
    int64_t count


cdef struct Choice:
    uint64_t merit  # 0 while there is no split
    int32_t feature
    int32_t bin  # the last with a row on the left
    int32_t position  # in the feature's order: the rows before it go left
    Totals left


cdef struct Twig:
    Totals totals
    Py_ssize_t start  # of its rows
    uint64_t seed
    int32_t slot  # of its histogram, if it or its sibling is searched
    int32_t sibling  # if that is counted and this inherits the rest of their parent; else -1
    bint is_counted
    bint is_searched


cdef struct Level:
    const Sorted* columns
    const Py_ssize_t* first_cells  # for each column, where its cells begin in a histogram
    Py_ssize_t cell  # doubles: 2, or 4 with weights
    Py_ssize_t histogram  # doubles
    double* histograms
    const double* terms  # a cell for each row
    int64_t count_limit
    const int32_t* rows  # each twig's are contiguous and ascending
    const int64_t* twig_of  # for each row, or -1
    const Twig* twigs
    Py_ssize_t first  # twig of this level
    Py_ssize_t end
    int64_t min_leaf
    double min_weight


# A bin that may hold a better split than the best between bins.
cdef struct Opening:
    double bound  # on the gain, over the twig's weight
    Totals left  # of the bin
    int32_t twig
    int32_t feature
    int32_t bin


# One thread's findings on a level.
cdef struct Notes:
    Choice* choices  # for each twig
    Opening* openings
    Py_ssize_t open
    int32_t* scratch  # for a mixed bin's rows, or a pointer more than there are twigs


# Takes up to FEATURES_ABREAST features that either all have a common bin or all have none.
cdef void search_features(
    const Level* level, const int32_t* features, Py_ssize_t count, Notes* notes
) noexcept nogil
cdef void refine_openings(
    const Level* level, const Opening* openings, Py_ssize_t count, Notes* notes
) noexcept nogil


cdef inline bint outranks(const Choice* one, const Choice* other) noexcept nogil:
    if one.merit != other.merit:
        return one.merit > other.merit
    if one.feature != other.feature:
        return one.feature < other.feature
    return one.position < other.position
