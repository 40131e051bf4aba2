from mlfast._kernels.distance.candidates cimport Candidates
from mlfast._kernels.distance.metric cimport Geometry
from mlfast._kernels.distance.table cimport Table


cdef class Screen:
    cdef readonly Table table
    cdef readonly Geometry geometry
    cdef Py_ssize_t patience  # room for pending rows, beyond what k asks for

    # How many queries to sweep at once, given that about `most` could be. `k` is 0
    # in a radius search. `density` is queries per row, or 0 if they are unordered.
    cdef Py_ssize_t fit_block(
        self, Py_ssize_t most, Py_ssize_t k, double density
    ) noexcept nogil
    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t count) noexcept nogil

    # Offers or admits to each of `count` queries every row that it may want, once.
    cdef void sweep(
        self, Candidates* queries, Py_ssize_t count, char* scratch
    ) noexcept nogil


cdef inline void* carve(char** free, Py_ssize_t size) noexcept nogil:
    """Take the next `size` bytes of scratch, from a cache line's start."""
    cdef char* start = <char*>((<size_t>free[0] + 63) & ~<size_t>63)
    free[0] = start + size
    return start
