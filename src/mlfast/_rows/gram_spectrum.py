"""Eigenpairs of a Gram matrix, on our threads where LAPACK is held to one."""

import math

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from mlfast._kernels.rows.tridiagonal import Reduction
from mlfast._rows.lapack import Floats, eigenpairs

# Larger matrices leave the cache, and LAPACK's blocked reduction gets threads for them.
_REDUCED_SIZES = range(64, 1200)


def gram_eigenpairs(
    gram: Floats, count: int | None, threads: int
) -> tuple[Floats, Floats]:
    """Return the `count` greatest eigenvalues, falling, and their vectors as rows."""
    size, greatest = len(gram), float(gram.diagonal().max())
    if size not in _REDUCED_SIZES or not 1e-300 < greatest < 1e300:
        return eigenpairs(gram, count)
    scale = math.ldexp(1.0, -math.frexp(greatest)[1])
    reduction = Reduction(gram, scale, threads)
    found = None
    if count is not None and count < size // 4:
        found = _by_inverse_iteration(reduction, count)
    values, vectors = found or eigh_tridiagonal(reduction.diagonal, reduction.beside)
    vectors = np.array(vectors.T[::-1][:count], order="C")
    reduction.reflect_back(vectors)
    return values[::-1][:count] / scale, vectors


def _by_inverse_iteration(
    reduction: Reduction, count: int
) -> tuple[Floats, Floats] | None:
    """Return rising values and vectors as columns, or None if tied values defeat it."""
    diagonal, beside = reduction.diagonal, reduction.beside
    values, size = np.sort(reduction.greatest_values(count)), len(diagonal)
    one_block = np.ones(size, np.int32), np.full(size, size, np.int32)
    vectors, info = lapack.dstein(diagonal, beside, values, *one_block)
    residuals = vectors * (diagonal[:, None] - values)
    residuals[1:] += vectors[:-1] * beside[:, None]
    residuals[:-1] += vectors[1:] * beside[:, None]
    overlaps = vectors.T @ vectors - np.eye(count)
    is_exact = np.abs(residuals).max() < 1e-14 * values[-1]
    if info or not (is_exact and np.abs(overlaps).max() < 1e-12):
        return None
    return values, vectors
