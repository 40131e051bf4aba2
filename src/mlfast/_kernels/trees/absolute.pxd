from libc.stdint cimport uint64_t

from mlfast._kernels.trees.state cimport Search, Split


cdef Py_ssize_t median_bytes(Py_ssize_t count, Py_ssize_t outputs) noexcept nogil
# Orders the search's rows by each output. The scan needs that done once for each node.
cdef void order_targets(Search* search) noexcept nogil
cdef void scan_absolute(
    Search* search, const uint64_t* keys, Split* split
) noexcept nogil
# The weighted median of one output, after `order_targets`.
cdef double node_median(const Search* search, Py_ssize_t output) noexcept nogil
