from libc.stdint cimport int32_t

from mlfast._kernels.trees.state cimport ABSOLUTE, Problem, Search


# Searches those of the features that are indicators, and copies the others to
# `others_out`. Returns how many it copied.
cdef Py_ssize_t search_indicators(
    Search* search, const int32_t* features, Py_ssize_t count, int32_t* others_out
) noexcept nogil


cdef inline bint uses_indicators(const Problem* problem) noexcept nogil:
    return (
        problem.data.indicators.count
        and problem.outputs == 1
        and problem.criterion != ABSOLUTE
        and not problem.is_categorical
    )


cdef inline Py_ssize_t tally_doubles(const Problem* problem) noexcept nogil:
    return 4 + (problem.classes if problem.classes > 2 else 0)
