from libc.math cimport copysign, fabs, log1p
from libc.stdint cimport int64_t, uint8_t

from mlfast._kernels.boosting.losses cimport HUBER, QUANTILE, SQUARED, Aim


# The leaf of each row in one output's new tree. One of the two arrays is NULL.
cdef struct Leaves:
    const uint8_t* marks
    const int64_t* numbers
    Py_ssize_t count
    Py_ssize_t output


cdef struct Sums:
    double gradient
    double hessian


# Each is called from a task, which must return if the result is true.
cdef bint sum_derivatives(const Aim* aim, Leaves leaves, int threads, Sums* out) noexcept nogil
# Each leaf's best value under a loss that has no curvature.
cdef bint find_medians(const Aim* aim, Leaves leaves, int threads, double* out) noexcept nogil
cdef bint add_steps(const Aim* aim, Leaves leaves, int threads, const double* steps) noexcept nogil


cdef inline bint needs_medians(const Aim* aim) noexcept nogil:
    return aim.loss == QUANTILE or aim.loss == HUBER


cdef inline double damped(const Aim* aim, double value, double rate, double free) noexcept nogil:
    """Shorten a Newton value whose step, `rate * value`, would be longer than `free`.

    The other smooth losses have a third derivative no larger than their second. So a step
    of log(1 + |value|) is sure to lower a leaf's loss, where Newton's own can overshoot
    without bound, as it does on a rare class.
    """
    if aim.loss == SQUARED or needs_medians(aim) or rate * fabs(value) <= free:
        return value
    return copysign(min(fabs(value), max(free, log1p(fabs(value))) / rate), value)
