# The softmax of a panel's scores, one vector of rows at a time.

from mlfast._kernels.rows.panel cimport PANEL
from mlfast._kernels.runtime.elementary cimport exp_doubles
from mlfast._kernels.runtime.simd cimport (
    load_doubles, max_doubles, splat_doubles, store_doubles, vdouble
)


cdef inline vdouble lower_scores(double* scores, Py_ssize_t outputs) noexcept nogil:
    """Subtract each row's greatest score from one vector of rows, and return it."""
    cdef vdouble greatest = load_doubles(scores)
    cdef Py_ssize_t k
    for k in range(1, outputs):
        greatest = max_doubles(greatest, load_doubles(scores + k * PANEL))
    for k in range(outputs):
        store_doubles(scores + k * PANEL, load_doubles(scores + k * PANEL) - greatest)
    return greatest


cdef inline vdouble exponentiate(double* scores, Py_ssize_t outputs, bint keep) noexcept nogil:
    """Sum the exponentials of lowered scores, and with `keep` put them in their place."""
    cdef vdouble total = splat_doubles(0), term
    cdef Py_ssize_t k
    for k in range(outputs):
        term = exp_doubles(load_doubles(scores + k * PANEL))
        total += term
        if keep:
            store_doubles(scores + k * PANEL, term)
    return total


cdef inline void scale_scores(double* scores, Py_ssize_t outputs, vdouble factor) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(outputs):
        store_doubles(scores + k * PANEL, load_doubles(scores + k * PANEL) * factor)
