"""Coordinate descent on a quadratic with an L1 penalty or a sign constraint.

The quadratic is given by its slopes at the start, and by its Hessian or the columns
that make it. Sweeps end when one gains little.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from mlfast._kernels.rows.panel cimport Slots, new_slots
from mlfast._kernels.runtime.mlfast_pool cimport run, stopping


cdef struct Descent:
    Py_ssize_t size, sweeps, done
    double* point
    double* slopes
    const double* l1
    Py_ssize_t positive  # how many of the first coordinates may not be negative
    double enough
    const double* hessian
    # Or the Hessian of a softmax model, in parts.
    const double* values
    const int32_t* rows
    const int64_t* starts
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


cdef inline double best_value(
    const Descent* job, Py_ssize_t j, double slope, double curvature
) noexcept nogil:
    cdef double pull = job.point[j] * curvature - slope
    if not curvature > 0:
        return job.point[j]
    if fabs(pull) <= job.l1[j] or (j < job.positive and pull < 0):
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


cdef double move_coordinate(Descent* job, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t plane = job.outputs[j] * job.count, entry, i
    cdef Py_ssize_t first = job.starts[job.columns[j]], end = job.starts[job.columns[j] + 1]
    cdef const double* masses = job.masses + plane
    cdef const double* values = job.values
    cdef double* changes = job.changes + plane
    cdef double slope = job.slopes[j], share
    if job.done == 1:
        job.curvatures[j] = job.l2[j]
        for entry in range(first, end):
            i = job.rows[entry]
            share = job.shares[plane + i] if job.shares else 0
            job.curvatures[j] += values[entry] * values[entry] * masses[i] * (1 - share)
    if job.shares:
        for entry in range(first, end):
            i = job.rows[entry]
            slope += values[entry] * masses[i] * (changes[i] - job.mean_changes[i])
    else:
        for entry in range(first, end):
            i = job.rows[entry]
            slope += values[entry] * masses[i] * changes[i]
    cdef double value = best_value(job, j, slope, job.curvatures[j])
    cdef double step = value - job.point[j]
    if step == 0:
        return 0
    job.point[j] = value
    job.slopes[j] += job.l2[j] * step
    for entry in range(first, end):
        changes[job.rows[entry]] += step * values[entry]
    if job.shares:
        for entry in range(first, end):
            i = job.rows[entry]
            job.mean_changes[i] += step * values[entry] * job.shares[plane + i]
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
    job.positive = positive * job.size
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
    Py_ssize_t positive,
    double enough,
    Py_ssize_t sweeps,
):
    """Move `point` in place, and return the count of sweeps. `slopes` is overwritten.

    `matrix` is CSC, as values, rows and starts. `enough` is a share of the gain so far.
    """
    cdef const double[::1] values = matrix[0]
    cdef const int32_t[::1] rows = matrix[1]
    cdef const int64_t[::1] starts = matrix[2]
    cdef Descent job
    start(&job, point, slopes, l1)
    job.positive, job.enough, job.sweeps = positive, enough, sweeps
    job.values, job.rows, job.starts = &values[0], &rows[0], &starts[0]
    job.l2, job.outputs, job.columns = &l2[0], &outputs[0], &columns[0]
    job.masses, job.count = &masses[0, 0], masses.shape[1]
    job.shares = &shares[0, 0] if shares is not None else NULL
    cdef Slots changes = new_slots(1, (masses.shape[0] + 1) * job.count)
    cdef Slots scratch = new_slots(2, job.size)
    job.mean_changes, job.changes = changes.first, changes.first + job.count
    job.curvatures, job.order = scratch.first, <Py_ssize_t*>(scratch.first + scratch.size)
    run(descend_columns, &job, 1, 1)
    return job.done
