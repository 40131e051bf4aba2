# Everything here is in a histogram's integer units.

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t

from mlfast._kernels.boosting.matrix cimport Binned


cdef struct Criteria:
    const Binned* binned
    const int8_t* directions  # of monotonic constraints, by column, or NULL
    float l2
    float smoothing  # of a category's mean
    int32_t min_hessian
    int32_t min_leaf


cdef struct Bounds:
    double lower
    double upper


cdef struct Side:
    int32_t gradient
    int32_t hessian
    int32_t count


cdef struct Split:
    float score  # rises with the gain; 0 while there is no split
    int32_t feature
    int32_t candidate  # among the feature's
    Side left
    Side whole
    uint32_t[8] categories  # that go left


# One thread's search of one node, a group at a time.
cdef struct Search:
    const Criteria* criteria
    const int32_t* histogram
    const uint8_t* allowed  # by column, or NULL for all
    Bounds bounds
    Split best
    float floor  # a score must exceed it
    # The run of candidates with the highest score, if its best is yet to be found.
    float run_score
    Py_ssize_t run_feature
    Py_ssize_t run_end


cdef void start_search(Search* search, Py_ssize_t group) noexcept nogil
cdef void search_group(Search* search, Py_ssize_t group) noexcept nogil
cdef void finish_search(Search* search) noexcept nogil
cdef void keep_better(const Binned* binned, Split* best, const Split* other) noexcept nogil
cdef double gain_of(const Criteria* criteria, const Split* split, Bounds bounds) noexcept nogil


cdef inline double clipped(double value, Bounds bounds) noexcept nogil:
    return min(max(value, bounds.lower), bounds.upper)


cdef inline (Bounds, Bounds) children_bounds(
    Bounds bounds, int direction, double left_value, double right_value
) noexcept nogil:
    cdef double middle = (clipped(left_value, bounds) + clipped(right_value, bounds)) / 2
    if direction > 0:
        return Bounds(bounds.lower, middle), Bounds(middle, bounds.upper)
    if direction < 0:
        return Bounds(middle, bounds.upper), Bounds(bounds.lower, middle)
    return bounds, bounds
