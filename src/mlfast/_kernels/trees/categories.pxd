from libc.stdint cimport uint32_t

from mlfast._kernels.trees.state cimport Search


cdef void search_categories(Search* search, Py_ssize_t feature) noexcept nogil
# The categories that the best split sends left. Those that the node lacks join the
# side with more rows.
cdef void left_categories(Search* search, uint32_t* set_out) noexcept nogil
