from mlfast._kernels.boosting.crew cimport Crew, Ledger
from mlfast._kernels.boosting.histogram cimport Rounding
from mlfast._kernels.boosting.losses cimport Aim

cdef enum:
    MOST_CARRIED = 256  # leaves, each of which keeps its histogram to the end


cdef bint is_worth_carrying(const Aim* aim, Py_ssize_t leaves) noexcept nogil
# Whether this tree may take over the last one's root, and pass on its own.
cdef bint may_carry(
    Crew* crew, const Aim* aim, const Rounding* rounding, Py_ssize_t min_leaf
) noexcept nogil
# Returns false if the root must be counted, and then kept.
cdef bint recall_root(const Crew* crew, double scale, Ledger* root) noexcept nogil
cdef void keep_root(Crew* crew, double scale, const Ledger* root) noexcept nogil
cdef void carry_root(
    Crew* crew, Ledger** ledgers, const double* steps, Py_ssize_t leaves, double unit
) noexcept nogil
