# For each of the ascending `targets`, writes the least value at which the running weight
# of the sorted values reaches it, or else the greatest. Values are not NaN, there is at
# least one, and NULL weights are ones. Returns -1 if memory runs out.
cdef int select(
    const double* values,
    const double* weights,
    Py_ssize_t count,
    const double* targets,
    Py_ssize_t target_count,
    double* out,
) noexcept nogil

# With `interpolates`, NumPy's linear quantile, which needs NULL weights. Otherwise the
# inverse of the distribution function.
cdef int find_quantile(
    const double* values,
    const double* weights,
    Py_ssize_t count,
    double level,
    bint interpolates,
    double* out,
) noexcept nogil
