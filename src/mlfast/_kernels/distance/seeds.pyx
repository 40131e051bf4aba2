"""Farthest-first traversal of a sample: a quick look at how the rows cluster."""

import numpy as np

from libc.stdint cimport int32_t

from mlfast._kernels.distance.metric cimport Geometry, norm_within
from mlfast._kernels.distance.reference cimport (
    Ruler, make_ruler, measure, ruler_doubles
)
from mlfast._kernels.distance.table cimport Table, sampled


def farthest_first(
    Table table not None, Geometry geometry not None, Py_ssize_t draws, Py_ssize_t count
):
    """Pick `count` of `draws` sampled rows, each the farthest from those before.

    Returns their row numbers; after each, the farthest distance left and the same
    between points; and the point distances from the first to the whole sample.
    """
    cdef double[::1] scratch = np.empty(ruler_doubles(&table.rows, &table.rows))
    cdef Ruler ruler = make_ruler(&geometry.space, &table.rows, &table.rows, &scratch[0])
    seeds, figures, first = np.empty(count, np.int32), np.empty((2, count)), np.empty(draws)
    cdef int32_t[::1] chosen = seeds, sample = np.empty(draws, np.int32)
    cdef double[:, ::1] radii = figures
    cdef double[::1] spread = first, latest = np.empty(draws), nearest = np.full(draws, np.inf)
    cdef Py_ssize_t i, seed, farthest = draws // 2
    with nogil:
        for i in range(draws):
            sample[i] = sampled(i, draws, table.rows.count)
        for seed in range(count):
            chosen[seed] = sample[farthest]
            measure(&ruler, chosen[seed], &sample[0], draws, &latest[0])
            nearest[farthest] = 0
            for i in range(draws):
                nearest[i] = min(nearest[i], latest[i])
                if nearest[i] > nearest[farthest]:
                    farthest = i
                if seed == 0:
                    spread[i] = norm_within(&geometry.space, latest[i])
            radii[0, seed] = nearest[farthest]
            radii[1, seed] = norm_within(&geometry.space, nearest[farthest])
    return seeds, figures[0], figures[1], first
