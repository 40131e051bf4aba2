"""Farthest-first traversal of a sample: a quick look at how the rows cluster."""

import numpy as np

from libc.stdint cimport int32_t

from mlfast._kernels.distance.metric cimport Geometry, norm_within
from mlfast._kernels.distance.reference cimport (
    Ruler, make_ruler, measure, ruler_doubles
)
from mlfast._kernels.distance.table cimport Table, sampled


def farthest_first(
    Table table not None,
    Geometry geometry not None,
    Py_ssize_t draws,
    Py_ssize_t most,
    double enough=-1,
):
    """Pick up to `most` of `draws` sampled rows, each the farthest from those before.

    Distances are those between points. A row within `enough` of a seed is left alone
    from then on, and the traversal ends when all are.

    Returns the seeds' row numbers, the farthest distance left after each, and the
    sample's distances to the first seed and (for rows still in play) to the nearest.
    """
    cdef double[::1] scratch = np.empty(ruler_doubles(&table.rows, &table.rows))
    cdef Ruler ruler = make_ruler(&geometry.space, &table.rows, &table.rows, &scratch[0])
    seeds_out, radii_out = np.empty(most, np.int32), np.empty(most)
    first_out, nearest_out = np.empty(draws), np.full(draws, np.inf)
    cdef int32_t[::1] seeds = seeds_out, sample = np.empty(draws, np.int32)
    cdef double[::1] radii = radii_out, first = first_out, nearest = nearest_out
    cdef double[::1] latest = np.empty(draws)
    cdef Py_ssize_t i, picked, left, count = 0, farthest = draws // 2
    cdef double distance
    with nogil:
        for i in range(draws):
            sample[i] = sampled(i, draws, table.rows.count)
        while count < most and draws:
            seeds[count], radii[count] = sample[farthest], 0
            measure(&ruler, seeds[count], &sample[0], draws, &latest[0])
            picked, left = farthest, 0
            for i in range(draws):
                distance = min(nearest[i], norm_within(&geometry.space, latest[i]))
                if count == 0:
                    first[i] = distance
                if distance > enough and i != picked:
                    sample[left], nearest[left] = sample[i], distance
                    if distance >= radii[count]:
                        radii[count], farthest = distance, left
                    left += 1
            draws, count = left, count + 1
    return seeds_out[:count], radii_out[:count], first_out, nearest_out[:draws]
