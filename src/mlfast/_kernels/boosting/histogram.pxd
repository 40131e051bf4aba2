# A histogram is three planes of int32, each as long as the table's candidates: gradients,
# Hessians and counts. Being integers, they add up alike in any order.

from libc.stdint cimport int32_t, uint32_t, uint64_t

from mlfast._kernels.boosting.losses cimport Aim
from mlfast._kernels.boosting.matrix cimport Binned, Sheet
from mlfast._kernels.boosting.partition cimport Segment


cdef struct Rounding:
    const float* pairs
    bint is_flat
    float gradient_scale
    float hessian_scale
    uint32_t key


cdef struct Selection:
    const int32_t* order  # NULL if the segments are of the rows themselves
    const Segment* segments
    Py_ssize_t count  # of segments


# Groups that are counted together: dense ones, or those of one sheet.
cdef struct Part:
    Py_ssize_t first_group
    Py_ssize_t end_group
    const Sheet* sheet


# One thread's scratch.
cdef struct Tally:
    uint64_t* cells  # for the groups of a part; zero between calls
    uint64_t* bins  # of a bundle
    uint64_t* sums  # for a group's candidates, and a vector more


cdef Rounding plan_rounding(const Aim* aim, Py_ssize_t output, uint32_t key) noexcept nogil

# Writes the part's share of the histogram, or with `adds`, adds to it.
cdef void count_rows(
    const Binned* binned,
    const Rounding* rounding,
    Selection selection,
    Part part,
    const Tally* tally,
    int32_t* histogram,
    bint adds,
) noexcept nogil
