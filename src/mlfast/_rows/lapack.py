"""Small dense factorisations, on one BLAS thread.

OpenBLAS's threads spin long after a call, on the cores that the next pass needs, and
their count changes the last bits of a result. Only large factorisations gain by them.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]

EPSILON = float(np.finfo(np.float64).eps)
_THREADED_SIZE = 1200


@functools.cache
def _libraries() -> list[Any]:
    # Finding them takes milliseconds; setting their threads, a microsecond.
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneThread:
    """Holds BLAS to one thread while any Python thread is inside."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._counts: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._counts = [library.get_num_threads() for library in _libraries()]
                self._set([1] * len(self._counts))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._set(self._counts)

    @contextlib.contextmanager
    def lifted_for(self, size: int) -> Iterator[None]:
        if size < _THREADED_SIZE or not self._holders:
            yield
            return
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def reset_after_fork(self) -> None:
        if self._holders:
            self._set(self._counts)
        self._lock, self._holders = threading.Lock(), 0

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(_libraries(), counts, strict=True):
            library.set_num_threads(count)


one_blas_thread = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.reset_after_fork)


class Cholesky:
    """Factors a symmetric matrix, scaled to a unit diagonal to which `jitter` is added.

    A zero row stands for an unknown that is zero.
    """

    def __init__(self, matrix: Floats, jitter: float = 0.0) -> None:
        self.scale, scaled = unit_diagonal(matrix)
        scaled.ravel()[:: len(matrix) + 1] = 1 + jitter
        with one_blas_thread.lifted_for(len(matrix) // 3):
            self._lower, info = lapack.dpotrf(scaled.T, lower=1, overwrite_a=1)
        self.succeeded: bool = info == 0
        self.jitter = jitter
        self._inverse_scale = reciprocal(self.scale)[:, None]

    def least_eigenvalue(self) -> float:
        """Estimate that of the scaled matrix, from below by up to about its size."""
        if not self.succeeded:
            return 0.0
        return float(lapack.dpocon(self._lower, 1.0, uplo="L")[0])

    def solve(self, right: Floats) -> Floats:
        """Solve for each column."""
        solution: Floats
        if right.shape[1] == 1:  # twice as fast as LAPACK's routine for many
            solution = blas.dtrsv(
                self._lower, (right * self._inverse_scale)[:, 0], lower=1
            )
            solution = blas.dtrsv(self._lower, solution, lower=1, trans=1)
            return solution[:, None] * self._inverse_scale
        solution, _ = lapack.dpotrs(self._lower, right * self._inverse_scale, lower=1)
        return solution * self._inverse_scale

    def root(self) -> Floats:
        """Return R with R.T @ R equal to the matrix."""
        root: Floats = self._lower.T * self.scale
        return root


def damped_cholesky(matrix: Floats, jitter: float) -> Cholesky:
    """Factor a semidefinite matrix, with as much more jitter as its rounding needs."""
    while not (factor := Cholesky(matrix, jitter)).succeeded:
        jitter *= 30
        if jitter > len(matrix) * 30:
            raise np.linalg.LinAlgError("The matrix is not finite.")
    return factor


def reciprocal(values: Floats) -> Floats:
    """Return 1 / values, and zero for zero."""
    inverse: Floats = 1 / np.where(values > 0, values, np.inf)
    return inverse


def unit_diagonal(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the roots of the diagonal, and a new matrix divided by them both ways."""
    scale = np.sqrt(np.maximum(matrix.diagonal(), 0))
    inverse = reciprocal(scale)
    scaled = np.multiply(matrix, inverse, order="C")
    scaled *= inverse[:, None]
    return scale, scaled


def eigenpairs(matrix: Floats, count: int | None = None) -> tuple[Floats, Floats]:
    """Return the `count` greatest eigenvalues, falling, and their vectors as rows."""
    size = len(matrix)
    with one_blas_thread.lifted_for(size):
        if count is not None and 0 < count < size // 6:
            values, vectors, found, _, info = lapack.dsyevr(
                matrix.T, range="I", lower=1, il=size - count + 1, iu=size
            )
            if info == 0 and found == count:
                return values[:count][::-1], vectors.T[:count][::-1]
        values, vectors, info = lapack.dsyevd(matrix.T, lower=1)
    if info:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values[::-1][:count], vectors.T[::-1][:count]


def svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the thin singular value decomposition."""
    if matrix.shape[0] < matrix.shape[1]:  # LAPACK is faster on the tall transpose
        left, values, right = svd(matrix.T)
        return right.T, values, left.T
    with one_blas_thread.lifted_for(matrix.shape[1]):
        left, values, right, info = lapack.dgesdd(matrix, full_matrices=0)
        if info:
            left, values, right, info = lapack.dgesvd(matrix, full_matrices=0)
    if info:
        raise np.linalg.LinAlgError("The singular values did not converge.")
    return left, values, right


def graded_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Do what `svd` does for a wide matrix, with errors relative to each column."""
    order = np.argsort(-np.abs(matrix).max(axis=0), kind="stable")
    values, right, left, work, _, info = lapack.dgejsv(matrix[:, order].T, joba=0)
    if info:
        raise np.linalg.LinAlgError("The singular values did not converge.")
    return left, values * (work[0] / work[1]), right[order.argsort()].T


def orthonormal(rows: Floats) -> Floats:
    """Return as many orthonormal rows, whose span includes that of these."""
    packed, reflectors, _, _ = lapack.dgeqrf(rows.T)
    basis: Floats = lapack.dorgqr(packed, reflectors, overwrite_a=1)[0].T
    return basis


def triangle(rows: Floats) -> Floats:
    """Return R of a QR decomposition, which may overwrite the rows."""
    size = min(rows.shape)
    with one_blas_thread.lifted_for(size):
        packed, _, _ = lapack.dgeqrt(min(size, 16 + size // 16), rows, overwrite_a=1)
    upper: Floats = np.triu(packed[:size])
    return upper
