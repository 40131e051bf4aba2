from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from mlfast._kernels.distance.metric cimport Space
from mlfast._kernels.distance.reference cimport Ruler
from mlfast._kernels.distance.table cimport Rows
from mlfast._kernels.runtime.simd cimport (
    LANES, compress_floats, compress_ints, count_bits, vfloat, vint
)

cdef enum:
    # A screen may offer this many rows between two calls of `review`.
    OFFER_ROOM = 64


# How a screen's scores bound a distance D between points, times `scale`. With r the
# square root if `squared`, else the identity:
#     r(lower) <= D * growth + error        D <= r(upper) * growth + error
cdef struct Gauge:
    double scale
    double growth
    double error
    bint squared


cdef struct Widening:
    double factor, offset


# What the queries on one thread share.
cdef struct Bench:
    Ruler ruler
    const Rows* points  # the queries as the screen sees them
    # Where those are projections: the most that they stretch a distance, and what each
    # query's rounding adds to it. Upper scores then rank rows, and bound nothing.
    double stretch
    const double* errors
    Py_ssize_t k  # 0 in a radius search
    Py_ssize_t capacity  # of a query's pending rows; `pending_size` allows for more
    int32_t* chosen  # `pending_size` of them
    int64_t* spare  # for sorting
    Py_ssize_t spare_size
    Py_ssize_t* allowance  # how many more rows all threads may find; NULL for any number
    bint over_budget
    bint out_of_memory
    bint may_guess
    double cost  # of all work so far, in rough CPU cycles
    Py_ssize_t n_wasted  # rows that were measured and not wanted


# One query's search.
cdef struct Candidates:
    Bench* bench
    Py_ssize_t query
    Py_ssize_t home  # the screen's own hint of where to start
    Gauge gauge
    float guess  # the lowest limit that was guessed, and has yet to be borne out
    float limit  # no row with a higher lower score is wanted
    # Pending rows: offered by the screen, and not yet measured.
    Py_ssize_t count
    Py_ssize_t review_at
    float* lower
    float* upper
    int32_t* numbers
    # Found rows: measured, and no farther than the cut-off.
    Py_ssize_t n_found
    Py_ssize_t found_capacity
    double* distances
    int64_t* found
    double cutoff
    int64_t cutoff_number


cdef inline Py_ssize_t pending_size(Py_ssize_t capacity) noexcept nogil:
    return capacity + OFFER_ROOM + LANES

# For searches.
cdef bint resize(void* pointer, Py_ssize_t count, Bench* bench) noexcept nogil
cdef void begin(Candidates* self, Py_ssize_t query, double radius) noexcept nogil
cdef bint finish(Candidates* self, bint by_distance) noexcept nogil

# For screens that score rows: `set_gauge` once, then `offer`, and `review` whenever
# `count` reaches `review_at` (at the latest, `bench.capacity`). The limit falls to the
# `rank`-th row so far. That is k, or less as a guess where `bench.may_guess`.
cdef void review(Candidates* self, Py_ssize_t rank) noexcept nogil
# The same by the upper scores of any rows, with room for a vector after them.
cdef void limit_by(
    Candidates* self, float* upper, Py_ssize_t count, Py_ssize_t rank
) noexcept nogil
cdef void limit_to_cutoff(Candidates* self) noexcept nogil

# For screens that do not. `distances` may be NULL, to have them measured.
cdef void admit(
    Candidates* self, const int32_t* numbers, const double* distances, Py_ssize_t count
) noexcept nogil


cdef inline void set_gauge(Candidates* self, Gauge gauge) noexcept nogil:
    self.gauge = gauge
    if self.cutoff < INFINITY:
        limit_to_cutoff(self)


cdef inline Widening widening(const Candidates* self) noexcept nogil:
    """With k rows at r(upper) <= U, none is wanted at r(lower) > factor * U + offset."""
    cdef const Space* space = self.bench.ruler.space
    cdef double growth = self.gauge.growth * (1 + 1e-6), error = self.gauge.error
    return Widening(
        growth * growth * space.stretch,
        growth * (error * (space.stretch + 1) + space.slack * self.gauge.scale),
    )


cdef inline void offer(
    Candidates* self, vfloat lower, vfloat upper, vint numbers, unsigned mask
) noexcept nogil:
    cdef Py_ssize_t count = self.count
    compress_floats(self.lower + count, lower, mask)
    compress_floats(self.upper + count, upper, mask)
    compress_ints(self.numbers + count, numbers, mask)
    self.count = count + count_bits(mask)


cdef inline void write_nearest(
    const double* distances,
    const int64_t* numbers,
    Py_ssize_t k,
    Py_ssize_t skipped,
    double* distances_out,
    Py_ssize_t* numbers_out,
) noexcept nogil:
    """Copy the first k rows other than number `skipped`."""
    cdef Py_ssize_t i, passed = 0
    for i in range(k):
        passed |= numbers[i] == skipped
        distances_out[i], numbers_out[i] = distances[i + passed], numbers[i + passed]
