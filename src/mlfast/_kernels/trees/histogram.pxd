from libc.stdint cimport int32_t

from mlfast._kernels.trees.state cimport Search


cdef Py_ssize_t histogram_doubles(
    Py_ssize_t features, Py_ssize_t classes
) noexcept nogil
# Whether histograms apply to the node and cost less than sorting its rows.
cdef bint suits_histograms(const Search* search) noexcept nogil
cdef void search_histograms(
    Search* search, int32_t* features, Py_ssize_t count
) noexcept nogil
