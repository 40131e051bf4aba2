from libc.stdint cimport int32_t, uint64_t

from mlfast._kernels.trees.bits cimport as_fraction
from mlfast._kernels.trees.state cimport Search, Split

cdef enum:
    RANDOM_BATCH = 32  # features that share a pass over the rows


cdef void search_at_random(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil
# Draws the split of one dense feature of any kind, for any criterion.
cdef void try_at_random(Search* search, Py_ssize_t feature) noexcept nogil
# Scores the split after `split.rank`, from the ranks in `search.ranks`.
cdef void scan_cut(Search* search, Split* split) noexcept nogil


cdef inline Py_ssize_t gathered_doubles(Py_ssize_t rows) noexcept nogil:
    return 8 * rows + 1024 * RANDOM_BATCH


cdef inline double random_threshold(
    uint64_t drawn, double low, double high
) noexcept nogil:
    """Uniform in [low, high), and free of overflow."""
    cdef double share = as_fraction(drawn), value = low * (1 - share) + high * share
    return value if low <= value < high else low
