from libc.stdint cimport int32_t

from mlfast._kernels.distance.metric cimport Space
from mlfast._kernels.distance.table cimport Rows


# All that one thread needs to measure from queries to rows. Both are dense or both CSR.
cdef struct Ruler:
    const Space* space
    const Rows* queries
    const Rows* rows
    double* scratch  # `ruler_doubles` of them
    double* spread  # optional, for cosine on CSR: a zero for each column
    double cost  # of one distance, in rough CPU cycles


cdef Py_ssize_t ruler_doubles(const Rows* queries, const Rows* rows) noexcept nogil

cdef Ruler make_ruler(
    const Space* space, const Rows* queries, const Rows* rows, double* scratch
) noexcept nogil

cdef void measure(
    const Ruler* ruler,
    Py_ssize_t query,
    const int32_t* numbers,
    Py_ssize_t count,
    double* distances_out,
) noexcept nogil
