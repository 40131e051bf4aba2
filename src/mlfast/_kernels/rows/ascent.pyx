"""Dual coordinate ascent for logistic regression on CSR rows.

Each row holds its own probabilities, and the coefficients are the sum of the rows times
their residuals. A visit makes one row's probabilities agree with the scores that they
lead to, so a long row is no harder than a short one.

Coefficients lie by column, with the intercept last. Classes fill whole vectors, in
which spare lanes have probability zero.
"""

from libc.math cimport fabs, log

from mlfast._kernels.rows.compressed cimport CompressedRows, Entries, value_at
from mlfast._kernels.rows.panel cimport Slots, new_slots
from mlfast._kernels.runtime.elementary cimport exp_doubles, log_doubles
from mlfast._kernels.runtime.mlfast_pool cimport run, stopping
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, abs_doubles, load_doubles, max_doubles, min_doubles, prefetch, splat_doubles,
    store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_product, sum_of_lanes

cdef enum:
    MOST_NEWTON_STEPS = 30
    MOST_VECTORS = 6
    MOST_LANES = MOST_VECTORS * WIDE_LANES


cdef struct Job:
    const Entries* rows
    const Py_ssize_t* order
    Py_ssize_t visits, classes, lanes
    const double* weights
    const double* softness  # of each column: the inverse of its penalty
    double* coef
    double* chances
    double* logs
    double* scratch


cdef void agree(
    Py_ssize_t classes,
    Py_ssize_t lanes,
    double reach,
    double* scores,
    double* chances,
    double* logs,
) noexcept nogil:
    """Solve log(p) = scores + reach * (old p - p) + constant, by Newton steps in log(p).

    `scores` is followed by room for three more such arrays, and ends as old p - p.
    """
    cdef double* old = scores + lanes
    cdef double* dampers = old + lanes
    cdef vdouble zero = splat_doubles(0), stiffness = splat_doubles(reach)
    cdef vdouble kink = splat_doubles(-log(reach + 1e-300))
    cdef vdouble chance, logarithm, damper, step, tame, pull, give, moved, total
    cdef double level, mass = 1
    cdef Py_ssize_t k, _step
    for k in range(lanes):
        old[k] = chances[k]
        if k >= classes:
            scores[k] = -1e6
    for _step in range(MOST_NEWTON_STEPS):
        pull = give = moved = total = zero
        for k from 0 <= k < lanes by WIDE_LANES:
            chance = load_doubles(chances + k)
            damper = splat_doubles(1) / add_product(stiffness, chance, splat_doubles(1))
            step = load_doubles(scores + k) - load_doubles(logs + k)
            step = add_product(stiffness, load_doubles(old + k) - chance, step)
            store_doubles(dampers + k, damper)
            store_doubles(dampers + lanes + k, step)
            pull, give = add_product(chance * damper, step, pull), give + chance * damper
        level = (sum_of_lanes(pull) + mass - 1) / sum_of_lanes(give)
        for k from 0 <= k < lanes by WIDE_LANES:
            logarithm = load_doubles(logs + k)
            step = load_doubles(dampers + lanes + k) - splat_doubles(level)
            step *= load_doubles(dampers + k)
            # Past the kink the equation is linear in p itself, so the step is in p.
            tame = min_doubles(step, max_doubles(kink - logarithm, zero))
            logarithm += tame + log_doubles(step - tame + 1.0)
            logarithm = max_doubles(min_doubles(logarithm, zero), splat_doubles(-750))
            chance = exp_doubles(logarithm)
            moved += abs_doubles(chance - load_doubles(chances + k))
            total += chance
            store_doubles(logs + k, logarithm)
            store_doubles(chances + k, chance)
        mass = sum_of_lanes(total)
        if sum_of_lanes(moved) * (1 + reach) < 0.1 or not mass > 0:
            break
    if not mass > 0:  # lost to overflow: stay
        for k in range(classes):
            chances[k], logs[k], mass = old[k], log(old[k] + 1e-300), 1
    level = log(mass) if fabs(mass - 1) > 1e-8 else mass - 1
    for k in range(lanes):
        chances[k] *= 1 / mass
        logs[k] -= level
        scores[k] = old[k] - chances[k]


cdef void visit_binary(const Job* job, Py_ssize_t i, double weight) noexcept nogil:
    cdef Entries rows = job.rows[0]
    cdef double* scores = job.scratch
    cdef double score = job.coef[rows.width], reach = job.softness[rows.width], value, step
    cdef Py_ssize_t entry, j, place = i * job.lanes
    for entry in range(rows.starts[i], rows.starts[i + 1]):
        value, j = value_at(&rows, entry), rows.columns[entry]
        score += value * job.coef[j]
        reach += value * value * job.softness[j]
    scores[0], scores[1] = -score / 2, score / 2
    agree(2, job.lanes, weight * reach / 2, scores, job.chances + place, job.logs + place)
    step = weight * scores[1]
    job.coef[rows.width] += step * job.softness[rows.width]
    for entry in range(rows.starts[i], rows.starts[i + 1]):
        j = rows.columns[entry]
        job.coef[j] += step * value_at(&rows, entry) * job.softness[j]


cdef void visit_multinomial(const Job* job, Py_ssize_t i, double weight) noexcept nogil:
    cdef Entries rows = job.rows[0]
    cdef Py_ssize_t lanes = job.lanes, first = rows.starts[i], end = rows.starts[i + 1]
    cdef Py_ssize_t entry, j, k, v, vectors, place = i * lanes
    cdef const double* softness = job.softness
    cdef double* scores = job.scratch
    cdef double* coef
    cdef double* column
    cdef double reach = 0, value
    cdef vdouble[MOST_VECTORS] held
    cdef vdouble factor
    for k from 0 <= k < lanes by MOST_LANES:
        vectors, coef, reach = (lanes - k) // WIDE_LANES, job.coef + k, softness[rows.width]
        for v in range(MOST_VECTORS):
            held[v] = load_doubles(coef + rows.width * lanes + min(v, vectors - 1) * WIDE_LANES)
        for entry in range(first, end):
            value, j = value_at(&rows, entry), rows.columns[entry]
            reach += value * value * softness[j]
            factor, column = splat_doubles(value), coef + j * lanes
            for v in range(MOST_VECTORS):
                if v < vectors:
                    held[v] = add_product(factor, load_doubles(column + v * WIDE_LANES), held[v])
        for v in range(MOST_VECTORS):
            if v < vectors:
                store_doubles(scores + k + v * WIDE_LANES, held[v])
    agree(job.classes, lanes, weight * reach, scores, job.chances + place, job.logs + place)
    for k from 0 <= k < lanes by MOST_LANES:
        vectors, coef = (lanes - k) // WIDE_LANES, job.coef + k
        for v in range(MOST_VECTORS):
            held[v] = load_doubles(scores + k + min(v, vectors - 1) * WIDE_LANES) * weight
        for entry in range(first, end + 1):
            value, j = 1, rows.width
            if entry < end:
                value, j = value_at(&rows, entry), rows.columns[entry]
            factor, column = splat_doubles(value * softness[j]), coef + j * lanes
            for v in range(MOST_VECTORS):
                if v < vectors:
                    store_doubles(column, add_product(factor, held[v], load_doubles(column)))
                    column += WIDE_LANES


cdef void fetch_row(const Job* job, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t size = 4 if job.rows.single else 8, entry
    for entry in range(job.rows.starts[i], min(job.rows.starts[i + 1], job.rows.starts[i] + 64), 8):
        prefetch(<const char*>job.rows.values + size * entry)
        prefetch(job.rows.columns + entry)
    for entry in range(0, job.lanes, 8):
        prefetch(job.chances + i * job.lanes + entry)
        prefetch(job.logs + i * job.lanes + entry)


cdef int visit_rows(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t visit, i
    for visit in range(job.visits):
        if visit % 64 == 0 and stopping():
            break
        i = job.order[visit]
        fetch_row(job, job.order[min(visit + 2, job.visits - 1)])
        if job.classes == 2:
            visit_binary(job, i, job.weights[i] if job.weights else 1)
        else:
            visit_multinomial(job, i, job.weights[i] if job.weights else 1)
    return 0


def lanes_for(Py_ssize_t classes):
    return (classes + WIDE_LANES - 1) // WIDE_LANES * WIDE_LANES


def sweep(
    CompressedRows rows not None,
    const Py_ssize_t[::1] order,
    const double[::1] weights,
    const double[::1] softness,
    Py_ssize_t classes,
    double[:, ::1] coef,
    double[:, ::1] chances,
    double[:, ::1] logs,
):
    """Visit the rows in `order`. For two classes, `coef` has a single column."""
    cdef Job job
    job.rows, job.order, job.visits = &rows.entries, &order[0], order.shape[0]
    job.classes, job.lanes, job.softness = classes, chances.shape[1], &softness[0]
    job.weights = &weights[0] if weights is not None else NULL
    job.coef, job.chances, job.logs = &coef[0, 0], &chances[0, 0], &logs[0, 0]
    cdef Slots scratch = new_slots(1, 4 * job.lanes)
    job.scratch = scratch.first
    run(visit_rows, &job, 1, 1)
