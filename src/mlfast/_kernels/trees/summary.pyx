"""A node's rows as terms to add up, and their totals.

Outputs are centred on the node's first row. That removes any offset, needs no pass for
the mean, and keeps whole numbers whole, so that equal gains come out equal.
"""

from libc.float cimport DBL_EPSILON
from libc.stdint cimport int32_t

from mlfast._kernels.trees.state cimport (
    LOGARITHMIC, QUADRATIC, Problem, Sample, Sapling, sample_target, sample_weight
)


cdef inline bint sum_output(
    Search* search, Py_ssize_t output, Py_ssize_t term_count
) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Sample* samples = search.samples
    cdef double* terms = search.terms
    cdef double first = sample_target(problem, samples, output), target, weight, term
    cdef double total = 0, total_weight = 0
    cdef double centre = first
    cdef bint differs = False
    cdef Py_ssize_t i
    if problem.classes or problem.criterion == LOGARITHMIC:
        centre = 0
    for i in range(search.count):
        target = sample_target(problem, samples + i, output)
        weight = sample_weight(search.sapling, samples + i)
        term = weight * (target - centre)
        terms[i * term_count], terms[i * term_count + 1 + output] = weight, term
        total += term
        total_weight += weight
        differs |= target != first
    search.totals[output], search.centres[output] = total, centre
    search.weight = total_weight
    return differs


cdef inline void sum_classes(Search* search, Py_ssize_t outputs) noexcept nogil:
    cdef const Sample* samples = search.samples
    cdef int32_t* channel_of = search.channel_of
    cdef double* totals = search.totals
    cdef double* terms = search.terms
    cdef int32_t* labels = search.labels
    cdef Sapling sapling = search.sapling[0]
    cdef Py_ssize_t i, output, label, channel, channels = 0, count = search.count
    cdef double weight, total_weight = 0
    for i in range(count):
        terms[2 * i] = weight = sample_weight(&sapling, samples + i)
        total_weight += weight
        for output in range(outputs):
            label = <Py_ssize_t>sample_target(search.problem, samples + i, output)
            channel = channel_of[label]
            if channel < 0:
                channel_of[label] = channel = channels
                search.classes_seen[channel], totals[channel] = label, 0
                channels += 1
            labels[i * outputs + output] = channel
    # Apart, so that the loads above need not wait for the addresses of these stores.
    for i in range(count):
        for output in range(outputs):
            totals[labels[i * outputs + output]] += terms[2 * i]
    for channel in range(channels):
        channel_of[search.classes_seen[channel]] = -1
    search.channels, search.weight = channels, total_weight


cdef bint summarize_classes(Search* search) noexcept nogil:
    cdef Py_ssize_t i, outputs = search.problem.outputs
    search.has_labels, search.term_count = True, 2
    if outputs == 1:
        sum_classes(search, 1)
    else:
        sum_classes(search, outputs)
    if search.channels == outputs:
        return False
    if search.channels == 2:
        search.has_labels, search.channels = False, 1
        search.totals[0], search.centres[0] = search.totals[1], 0
        for i in range(search.count):
            search.terms[2 * i + 1] = search.terms[2 * i] * search.labels[i]
    return True


cdef bint summarize_outputs(Search* search) noexcept nogil:
    cdef Py_ssize_t output, outputs = search.problem.outputs
    cdef bint differs = False
    search.has_labels, search.channels, search.term_count = False, outputs, outputs + 1
    if outputs == 1:
        return sum_output(search, 0, 2)
    for output in range(outputs):
        differs |= sum_output(search, output, outputs + 1)
    return differs


cdef void set_scales(Search* search) noexcept nogil:
    """Make the quadratic score the gain, or else chi-squared, which bounds it."""
    cdef bint is_logarithmic = search.problem.criterion == LOGARITHMIC
    cdef bint implies_other_class = search.problem.classes and not search.has_labels
    cdef double total, scale = (1 + implies_other_class) / search.weight
    cdef Py_ssize_t channel
    for channel in range(search.channels):
        if is_logarithmic:
            total = search.totals[channel]
            scale = 1 / total if total > 0 else 0
            if implies_other_class:
                scale += 1 / max(search.weight - total, search.least_weight)
        search.scales[channel] = scale


cdef bint summarize(Search* search) noexcept nogil:
    cdef const Problem* problem = search.problem
    if problem.classes > 2 or (problem.classes and problem.outputs > 1):
        if not summarize_classes(search):
            return False
    elif not summarize_outputs(search):
        return False
    search.least_weight = search.weight * DBL_EPSILON
    search.is_plain = problem.criterion == QUADRATIC and not problem.directions
    set_scales(search)
    return True
