from libc.stdint cimport int32_t

from mlfast._kernels.distance.metric cimport Space
from mlfast._kernels.distance.table cimport Rows


# A point x is placed at (x - centre) * scale, where low precision resolves it best.
cdef struct Frame:
    double* centre
    double scale


cdef struct Placement:
    const Space* space
    const Rows* rows
    bint are_queries
    const Frame* frame
    double* spare  # LANES points


cdef void centre_sample(
    const Space* space,
    const Rows* rows,
    const int32_t* numbers,
    Py_ssize_t count,
    Py_ssize_t draws,
    double* centre_out,
    double* sample_out,
    double* sizes_out,
) noexcept nogil

cdef double typical(const double* sizes, Py_ssize_t count, double share) noexcept nogil

cdef void place_floats(
    const Placement* placement, const int32_t* numbers, float* out, Py_ssize_t stride
) noexcept nogil

cdef void place_doubles(
    const Placement* placement, const int32_t* numbers, double* out, Py_ssize_t stride
) noexcept nogil


cdef inline double clamp(double value, double bound) noexcept nogil:
    """Keep differences finite. A NaN becomes `bound`."""
    value = value if value < bound else bound
    return value if value > -bound else -bound
