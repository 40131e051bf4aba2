from libc.stdint cimport int32_t

from mlfast._kernels.trees.state cimport Search


# With `features` NULL, searches all of them.
cdef void search_sparse(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil
# Fills `search.ranks` with one feature's rank in each row of the node.
cdef void expand_column(Search* search, Py_ssize_t feature) noexcept nogil
