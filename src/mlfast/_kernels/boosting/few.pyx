"""Boosted trees on a few rows, where checking the input costs more than the trees."""

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from mlfast._kernels.runtime.simd cimport real
from mlfast._kernels.trees.walk cimport Walker

cdef enum:
    MOST_ROWS = 24

FEW_ROWS = MOST_ROWS

cdef object ndarray = np.ndarray, empty = np.empty
cdef object FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)


cdef inline bint all_finite(const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, finite = 0
    for i in range(count):
        finite += fabs(values[i]) < INFINITY
    return finite == count


cdef inline double* values_of(array) except NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return <double*>view.buf


cdef class Few:
    """Each method returns None unless X is a few contiguous rows of floats."""

    cdef Walker walker
    cdef const double[::1] baseline
    cdef bint needs_finite

    def __init__(self, Walker walker, baseline, bint needs_finite):
        self.walker, self.baseline, self.needs_finite = walker, baseline, needs_finite

    def scores(self, X):
        """Return the scores by row and output."""
        return self.score(X, False)

    def flat_scores(self, X):
        return self.score(X, True)

    def labels(self, X, classes, bint is_zero_positive):
        cdef Py_ssize_t i, k, best, outputs = self.baseline.shape[0]
        result = self.score(X, True)
        if result is None:
            return None
        cdef const double* scores = values_of(result)
        chosen = []
        for i in range(len(result) // outputs):
            best = outputs == 1 and (scores[i] >= 0 if is_zero_positive else scores[i] > 0)
            for k in range(1, outputs):
                if scores[i * outputs + k] > scores[i * outputs + best]:
                    best = k
            chosen.append(best)
        return classes[best : best + 1].copy() if len(chosen) == 1 else classes.take(chosen)

    cdef score(self, X, bint is_flat):
        cdef Py_buffer rows
        cdef Py_ssize_t i, count, outputs = self.baseline.shape[0], width = self.walker.features
        cdef bint is_finite, single
        if type(X) is not ndarray:
            return None
        dtype = X.dtype
        single = dtype is not FLOAT64 and dtype == FLOAT32
        if not (single or dtype is FLOAT64 or dtype == FLOAT64):
            return None
        PyObject_GetBuffer(X, &rows, PyBUF_STRIDES)
        count = rows.shape[0] if rows.ndim == 2 and rows.shape[1] == width else 0
        if count and (
            <size_t>rows.buf % rows.itemsize
            or (width > 1 and rows.strides[1] != rows.itemsize)
            or (count > 1 and rows.strides[0] != width * rows.itemsize)
        ):
            count = 0
        PyBuffer_Release(&rows)
        if not 0 < count <= MOST_ROWS:
            return None
        if single:
            is_finite = all_finite(<const float*>rows.buf, count * width)
        else:
            is_finite = all_finite(<const double*>rows.buf, count * width)
        if self.needs_finite and not is_finite:
            return None
        result = empty(count * outputs) if is_flat else empty((count, outputs))
        cdef double* scores = values_of(result)
        for i in range(count):
            memcpy(scores + i * outputs, &self.baseline[0], outputs * sizeof(double))
        self.walker.add_few(rows.buf, single, count, not is_finite, scores)
        return result
