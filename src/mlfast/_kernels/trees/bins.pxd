# Histograms of a group of WIDE_LANES features, and bounds on the splits inside bins.
#
# With one channel, each feature has its own cells of two or four doubles, which one
# addition updates. With labels, a bin holds for each class a weight in each lane, and
# after the classes a count of rows if the size of leaves is limited.

from libc.stdint cimport int32_t

from mlfast._kernels.runtime.simd cimport WIDE_LANES
from mlfast._kernels.trees.ranking cimport MOST_BINS
from mlfast._kernels.trees.state cimport Search

cdef enum:
    WEIGHT
    SUM
    SQUARES
    COUNT
    CELL

cdef enum:
    SHORT_CELL = 2  # for two classes the squares equal the sum
    # Not a power of two, which would put all features in the same cache sets.
    FEATURE_CELLS = (MOST_BINS + 6) * CELL


cdef struct Group:
    int used
    Py_ssize_t bins  # of its widest feature
    int32_t[WIDE_LANES] features
    double* cells
    double* bounds  # bins x lanes: on the score of any split in or next to the bin
    double[WIDE_LANES] top_bounds
    double[WIDE_LANES] top_scores  # of the splits between bins that are large enough


cdef void fill_groups(
    const Search* search, const Group* groups, Py_ssize_t count
) noexcept nogil
cdef void bound_group(const Search* search, Group* group) noexcept nogil


cdef inline bint counts_rows(const Search* search) noexcept nogil:
    return search.problem.min_leaf > 1 or not search.problem.classes


cdef inline Py_ssize_t cell_doubles(const Search* search) noexcept nogil:
    return CELL if counts_rows(search) else SHORT_CELL


cdef inline Py_ssize_t label_slots(const Search* search) noexcept nogil:
    return search.channels + counts_rows(search)
