from libc.stdint cimport int64_t, uint8_t, uint32_t

from mlfast._kernels.distance.table cimport Rows, Table
from mlfast._kernels.trees.layout cimport Node


cdef struct Trees:
    const int64_t* starts
    const Node* nodes
    const uint8_t* flags
    const double* values
    const uint32_t* sets
    Py_ssize_t count
    Py_ssize_t width  # of a value
    Py_ssize_t named  # answers below this are classes
    Py_ssize_t turns


cdef struct Job:
    Trees trees
    Rows rows
    int care
    int first_steps
    const int64_t* chosen  # the rows to walk, or NULL for all
    Py_ssize_t count
    Py_ssize_t block_rows
    double* dense_rows  # a row of zeros for each worker, if the rows are sparse
    double* sums_out
    int64_t* leaves_out


cdef class Walker:
    cdef Trees trees
    cdef Py_ssize_t features
    cdef bint has_categories
    cdef tuple buffers
    # For 1 to 32 contiguous rows, on this thread.
    cdef void add_few(
        self, const void* values, bint single, Py_ssize_t count, bint has_missing, double* sums
    ) noexcept
    cdef Job plan(self, bint has_missing) noexcept
    cdef walk(self, Job* job, Table table, chosen, int threads)
