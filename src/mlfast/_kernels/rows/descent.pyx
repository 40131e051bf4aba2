"""Coordinate descent on a quadratic with an L1 penalty or a sign constraint.

The quadratic is given by its slopes at the start, and by its Hessian or the columns
that make it. Sweeps end when one gains little.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from mlfast._kernels.rows.panel cimport Slots, new_slots
from mlfast._kernels.runtime.mlfast_pool cimport run, stopping
from mlfast._kernels.runtime.simd cimport WIDE_LANES, load_doubles, splat_doubles, vdouble
from mlfast._kernels.runtime.simd_wide cimport add_product, sum_of_lanes


cdef struct Column:
    const double* values
    const int32_t* rows  # null if it has a value for every row
    Py_ssize_t length


cdef struct Descent:
    Py_ssize_t size, sweeps, done
    double* point
    double* slopes
    const double* l1
    bint positive
    double enough
    const double* hessian
    # Or the Hessian of a softmax model, in parts.
    const double* values
    const int32_t* rows
    const int64_t* starts
    Py_ssize_t sparse_count
    const double* full  # the columns after the sparse ones
    const Py_ssize_t* columns  # of each coordinate
    const Py_ssize_t* outputs  # of each coordinate
    const double* l2
    const double* masses  # weight times probability, output by output
    const double* shares  # probability; null for one output, whose mass is its curvature
    Py_ssize_t count
    double* changes  # of the scores, output by output
    double* mean_changes
    double* curvatures
    Py_ssize_t* order
    # An intercept that follows every move: its slope, and the inverse of its curvature.
    double level_slope, level_softness
    double* totals  # of each coordinate's values times their masses


cdef inline double best_value(
    const Descent* job, Py_ssize_t j, double slope, double curvature
) noexcept nogil:
    cdef double pull = job.point[j] * curvature - slope
    if not curvature > 0:
        return job.point[j]
    if fabs(pull) <= job.l1[j] or (job.positive and pull < 0):
        return 0
    return job.point[j] - (slope + (job.l1[j] if pull > 0 else -job.l1[j])) / curvature


cdef int descend_hessian(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef Descent* job = <Descent*>context
    cdef Py_ssize_t size = job.size, i, j
    cdef double* slopes = job.slopes
    cdef const double* row
    cdef double gain, value, step
    while job.done < job.sweeps and not stopping():
        job.done += 1
        gain = 0
        for j in range(size):
            row = job.hessian + j * size
            value = best_value(job, j, slopes[j], row[j])
            step = value - job.point[j]
            if step != 0:
                job.point[j] = value
                gain += row[j] * step * step / 2
                for i in range(size):
                    slopes[i] += step * row[i]
        if gain <= job.enough:
            break
    return 0


cdef inline Column column_of(const Descent* job, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t index = job.columns[j], first
    if index >= job.sparse_count:
        return Column(job.full + (index - job.sparse_count) * job.count, NULL, job.count)
    first = job.starts[index]
    return Column(job.values + first, job.rows + first, job.starts[index + 1] - first)


cdef inline double weighted_sum(
    Column column, const double* masses, const double* changes, const double* means
) noexcept nogil:
    """Sum the column times masses * (changes - means). `means` may be null."""
    cdef Py_ssize_t step = 4 if column.rows else 4 * WIDE_LANES
    cdef Py_ssize_t end = column.length - column.length % step, entry, chain, i
    cdef double[4] sums = [0, 0, 0, 0]
    cdef vdouble[4] vectors
    cdef vdouble change
    if column.rows:
        for entry in range(0, end, 4):
            for chain in range(4):
                i = column.rows[entry + chain]
                sums[chain] += column.values[entry + chain] * masses[i] * (
                    changes[i] - means[i] if means else changes[i]
                )
    else:
        for chain in range(4):
            vectors[chain] = splat_doubles(0)
        for entry from 0 <= entry < end by step:
            for chain in range(4):
                i = entry + chain * WIDE_LANES
                change = load_doubles(changes + i)
                if means:
                    change -= load_doubles(means + i)
                change *= load_doubles(column.values + i)
                vectors[chain] = add_product(load_doubles(masses + i), change, vectors[chain])
        sums[0] = sum_of_lanes((vectors[0] + vectors[1]) + (vectors[2] + vectors[3]))
    for entry in range(end, column.length):
        i = column.rows[entry] if column.rows else entry
        sums[0] += column.values[entry] * masses[i] * (changes[i] - (means[i] if means else 0))
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void add_column(
    Column column, double step, const double* shares, double* out
) noexcept nogil:
    """Add `step` times the column, times `shares` unless that is null."""
    cdef Py_ssize_t entry, i
    if column.rows:
        for entry in range(column.length):
            i = column.rows[entry]
            out[i] += step * column.values[entry] * (shares[i] if shares else 1)
    else:
        for i in range(column.length):
            out[i] += step * column.values[i] * (shares[i] if shares else 1)


cdef void measure_coordinate(Descent* job, Py_ssize_t j) noexcept nogil:
    cdef Column column = column_of(job, j)
    cdef Py_ssize_t plane = job.outputs[j] * job.count, entry, i
    cdef double total = 0, square = 0, term
    for entry in range(column.length):
        i = plane + (column.rows[entry] if column.rows else entry)
        term = column.values[entry] * job.masses[i]
        total += term
        square += term * column.values[entry] * (1 - job.shares[i] if job.shares else 1)
    job.totals[j] = total
    # The floor covers the rounding of the difference.
    job.curvatures[j] = job.l2[j] + max(
        square - total * total * job.level_softness, 1e-10 * square
    )


cdef double move_coordinate(Descent* job, Py_ssize_t j) noexcept nogil:
    cdef Column column = column_of(job, j)
    cdef Py_ssize_t plane = job.outputs[j] * job.count
    cdef double* changes = job.changes + plane
    if job.done == 1:
        measure_coordinate(job, j)
    cdef double slope = job.slopes[j] - job.totals[j] * job.level_softness * job.level_slope
    if job.shares:
        slope += weighted_sum(column, job.masses + plane, changes, job.mean_changes)
    else:
        slope += weighted_sum(column, job.masses, changes, NULL)
    cdef double value = best_value(job, j, slope, job.curvatures[j])
    cdef double step = value - job.point[j]
    if step == 0:
        return 0
    job.point[j] = value
    job.slopes[j] += job.l2[j] * step
    job.level_slope += job.totals[j] * step
    add_column(column, step, NULL, changes)
    if job.shares:
        add_column(column, step, job.shares + plane, job.mean_changes)
    return job.curvatures[j] * step * step / 2


cdef int descend_columns(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef Descent* job = <Descent*>context
    cdef Py_ssize_t i, other
    cdef uint64_t state = 1
    cdef double gain, total = 0
    for i in range(job.size):
        job.order[i] = i
    while job.done < job.sweeps:
        job.done += 1
        gain = 0
        # A new order each sweep is many times faster on correlated columns.
        for i in range(job.size):
            if i % 16 == 0 and stopping():
                return 0
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            other = i + <Py_ssize_t>((state >> 24) % <uint64_t>(job.size - i))
            job.order[i], job.order[other] = job.order[other], job.order[i]
            gain += move_coordinate(job, job.order[i])
        total += gain
        if gain <= job.enough * total:
            break
    return 0


cdef int start(
    Descent* job, double[::1] point, double[::1] slopes, const double[::1] l1
) except -1:
    job.size, job.done = point.shape[0], 0
    job.point, job.slopes, job.l1 = &point[0], &slopes[0], &l1[0]
    return 0


def with_hessian(
    point,
    slopes,
    l1,
    const double[:, ::1] hessian,
    bint positive,
    double enough,
    Py_ssize_t sweeps,
):
    """Move `point` and its `slopes` in place, and return the count of sweeps."""
    cdef Descent job
    start(&job, point, slopes, l1)
    job.hessian, job.enough, job.sweeps = &hessian[0, 0], enough, sweeps
    job.positive = positive
    run(descend_hessian, &job, 1, 1)
    return job.done


def with_columns(
    point,
    slopes,
    l1,
    const double[::1] l2,
    const Py_ssize_t[::1] outputs,
    const Py_ssize_t[::1] columns,
    tuple matrix,
    const double[:, ::1] masses,
    const double[:, ::1] shares,
    (double, double) level,
    bint positive,
    double enough,
    Py_ssize_t sweeps,
):
    """Move `point` in place. Return the count of sweeps, and the intercept's step.

    `matrix` is CSC, as values, rows and starts, and then an array with a row for each
    further column. `level` is the slope and the inverse curvature of an intercept that
    follows every move of a single output, or zeros. `enough` is a share of the gain so
    far. `slopes` is overwritten.
    """
    cdef const double[::1] values = matrix[0]
    cdef const int32_t[::1] rows = matrix[1]
    cdef const int64_t[::1] starts = matrix[2]
    cdef const double[:, ::1] full = matrix[3]
    cdef Descent job
    start(&job, point, slopes, l1)
    job.positive, job.enough, job.sweeps = positive, enough, sweeps
    job.values, job.rows, job.starts = &values[0], &rows[0], &starts[0]
    job.full, job.sparse_count = &full[0, 0], starts.shape[0] - 1
    job.l2, job.outputs, job.columns = &l2[0], &outputs[0], &columns[0]
    job.masses, job.count = &masses[0, 0], masses.shape[1]
    job.shares = &shares[0, 0] if shares is not None else NULL
    job.level_slope, job.level_softness = level
    cdef Slots changes = new_slots(1, (masses.shape[0] + 1) * job.count)
    cdef Slots scratch = new_slots(3, job.size)
    job.mean_changes, job.changes = changes.first, changes.first + job.count
    job.curvatures, job.totals = scratch.first, scratch.first + scratch.size
    job.order = <Py_ssize_t*>(scratch.first + 2 * scratch.size)
    run(descend_columns, &job, 1, 1)
    return job.done, -job.level_slope * job.level_softness
