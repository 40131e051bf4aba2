from libc.stdint cimport int32_t

from mlfast._kernels.runtime.simd cimport bit_length
from mlfast._kernels.trees.state cimport LANE_ROWS, Search


cdef void search_lanes(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil


cdef inline int position_bits(const Search* search) noexcept nogil:
    """A lane's key holds a rank above twice a position, which indexes the terms."""
    return bit_length(search.count - 1) + 1


cdef inline bint fits_lanes(const Search* search) noexcept nogil:
    return (
        search.count <= LANE_ROWS
        and position_bits(search) + search.problem.data.rank_bits <= 32
    )
