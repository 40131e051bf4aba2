from libc.stdint cimport int32_t

from mlfast._kernels.distance.frame cimport Frame
from mlfast._kernels.distance.metric cimport Geometry
from mlfast._kernels.distance.table cimport Table
from mlfast._kernels.runtime.simd cimport (
    LANES,
    WIDE_LANES,
    load_doubles,
    load_floats,
    narrow,
    real,
    splat_doubles,
    splat_floats,
    vfloat,
)

cdef enum:
    LEAF_SIZE = 64


cdef class Partition:
    cdef Frame frame
    cdef bint single  # float32 coordinates, not float64
    cdef Py_ssize_t count, width
    # The leaf of positions [start, end) begins at points[start * width], and holds one
    # column of end - start coordinates after another. Reads may run past the end.
    cdef void* points
    cdef int32_t* numbers  # the row at each position
    # 0 inside a leaf; else the depth, from 1, of the split before this position.
    cdef object depths
    cdef readonly object order
    cdef object buffers


cdef inline vfloat offsets(const real* coordinates, real origin) noexcept nogil:
    """LANES coordinates less `origin`, subtracted in their own precision."""
    if real is float:
        return load_floats(coordinates) - splat_floats(origin)
    else:
        return narrow(
            load_doubles(coordinates) - splat_doubles(origin),
            load_doubles(coordinates + WIDE_LANES) - splat_doubles(origin),
        )
