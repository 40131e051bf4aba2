# More primitives on vectors of doubles.

from mlfast._kernels.runtime.simd cimport vdouble, vlong


cdef extern from "simd_wide.h" nogil:
    vdouble add_product(vdouble, vdouble, vdouble sum)  # fused where the CPU can
    void store_narrowed(float*, vdouble)
    double sum_of_lanes(vdouble)
    # Adds the sum of each vector's lanes to one of out[0] to out[3].
    void add_four_sums(double* out, vdouble, vdouble, vdouble, vdouble)
    # Logical shifts between the lowest bits and the place of a double's exponent.
    vlong to_exponent(vlong)
    vlong from_exponent(vlong)
