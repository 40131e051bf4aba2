from libc.stdint cimport uint8_t, uint32_t

from mlfast._kernels.trees.layout cimport PARTS, Node
from mlfast._kernels.trees.state cimport Problem, Search

cdef enum:
    COUNTS
    WEIGHTS
    IMPURITIES
    STATISTIC_KINDS


# A finished tree, in one block of memory that starts at `nodes`.
cdef struct Tree:
    Node* nodes
    uint8_t* flags
    double* values
    (double*)[STATISTIC_KINDS] statistics
    uint32_t* sets
    Py_ssize_t[PARTS] sizes
    int[STATISTIC_KINDS] item_sizes  # the least that hold each statistic exactly


# Returns -1 if memory runs out.
cdef int harvest(Search* search, Py_ssize_t forks, Tree* tree) noexcept nogil


cdef inline Py_ssize_t value_width(const Problem* problem) noexcept nogil:
    return problem.classes or problem.outputs
