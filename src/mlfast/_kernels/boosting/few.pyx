"""Boosted trees on a few rows, where checking the input costs more than the trees."""

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, fabs

from mlfast._kernels.runtime.simd cimport real
from mlfast._kernels.trees.walk cimport Walker

cdef enum:
    MOST_ROWS = 12

FEW_ROWS = MOST_ROWS

cdef object ndarray = np.ndarray, empty = np.empty
cdef object FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)


cdef inline bint all_finite(const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, finite = 0
    for i in range(count):
        finite += fabs(values[i]) < INFINITY
    return finite == count


cdef class Few:
    cdef Walker walker
    cdef const double[::1] baseline

    def __init__(self, Walker walker, baseline):
        self.walker, self.baseline = walker, baseline

    def score(self, X, bint needs_finite):
        """Return the scores by row and output, or None unless X is a few contiguous floats."""
        cdef Py_buffer rows, out
        cdef Py_ssize_t i, k, count, outputs = self.baseline.shape[0], width = self.walker.features
        cdef bint is_finite, single
        if type(X) is not ndarray:
            return None
        dtype = X.dtype
        single = dtype is not FLOAT64 and dtype == FLOAT32
        if not (single or dtype == FLOAT64):
            return None
        PyObject_GetBuffer(X, &rows, PyBUF_STRIDES)
        try:
            if rows.ndim != 2 or rows.shape[1] != width or not 0 < rows.shape[0] <= MOST_ROWS:
                return None
            count = rows.shape[0]
            if (
                <size_t>rows.buf % rows.itemsize
                or (width > 1 and rows.strides[1] != rows.itemsize)
                or (count > 1 and rows.strides[0] != width * rows.itemsize)
            ):
                return None
            if single:
                is_finite = all_finite(<const float*>rows.buf, count * width)
            else:
                is_finite = all_finite(<const double*>rows.buf, count * width)
            if needs_finite and not is_finite:
                return None
            scores = empty((count, outputs))
            PyObject_GetBuffer(scores, &out, PyBUF_SIMPLE)
            for i in range(count):
                for k in range(outputs):
                    (<double*>out.buf)[i * outputs + k] = self.baseline[k]
            self.walker.add_few(rows.buf, single, count, not is_finite, <double*>out.buf)
            PyBuffer_Release(&out)
            return scores
        finally:
            PyBuffer_Release(&rows)
