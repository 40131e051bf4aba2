from libc.stdint cimport int32_t

from mlfast._kernels.distance.frame cimport Frame
from mlfast._kernels.distance.quantize cimport Code


# Rows that are quantised in one frame. Lengths are in its integer units.
cdef struct Cell:
    Frame frame
    Py_ssize_t size, first_panel, n_panels
    Py_ssize_t step  # position i holds its row i * step, modulo its size
    float unit  # in the scale common to all cells
    float rounding  # the largest of its rows'
    float radius


cdef class Panels:
    cdef Code code
    cdef double scale
    cdef Py_ssize_t n_cells
    cdef Cell* cells
    cdef float* gaps  # between the cells' centres, in the common scale
    cdef int32_t* lines
    cdef int32_t* numbers  # by position; each cell is padded to whole panels
    cdef float* residuals
    cdef object buffers

    cdef relate_cells(self, const double[:, ::1] centres)
