from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t, uint64_t

from mlfast._kernels.boosting.crew cimport Crew, Ledger
from mlfast._kernels.boosting.losses cimport Aim
from mlfast._kernels.boosting.splits cimport Bounds, Split


cdef struct Rules:
    Py_ssize_t max_leaves
    Py_ssize_t max_depth
    Py_ssize_t min_leaf
    bint is_best_first  # else every split is made, in the order that needs least memory
    double rate
    double l2
    double min_hessian
    double feature_share
    uint64_t seed
    const int8_t* directions  # by column, or NULL
    # The columns on a path are at most so many, if that is not 0, and all in one club.
    Py_ssize_t path_columns
    const uint8_t* clubs  # a row of flags for each
    Py_ssize_t club_count


cdef struct Bud:
    Split split  # its `categories` come to hold the codes that go left, for any feature
    Bounds bounds
    Ledger* ledger
    double priority
    int32_t parent
    int32_t left  # 0 for a leaf; the right child follows it
    int32_t leaf  # its rows' number for as long as it is one
    int32_t depth
    int32_t count
    bint is_listed


# The caller frees the arrays.
cdef struct Sprout:
    Bud* buds
    int32_t* queue
    Py_ssize_t count
    Py_ssize_t waiting
    Py_ssize_t room
    bint keeps_ledgers  # of all its leaves, for the caller to carry the root and close them


# From a task. Returns -1 if memory ran out, 1 if the job has ended, and else 0.
cdef int grow(
    Crew* crew, const Rules* rules, const Aim* aim, Py_ssize_t tree, Sprout* sprout
) noexcept nogil


cdef inline bint holds(const uint32_t* codes, Py_ssize_t code) noexcept nogil:
    return codes[code // 32] >> code % 32 & 1
