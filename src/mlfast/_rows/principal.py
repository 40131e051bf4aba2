"""Principal axes, by the cheapest way that finds them to the data's precision.

A few axes of a large matrix come from products with it. Otherwise they come from the
Gram matrix of the shorter side, unless its rounding would show in the smallest
variance that is asked for; then the rows are factored more carefully.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mlfast._rows import krylov
from mlfast._rows.factors import SINGLE_EPSILON, factorize
from mlfast._rows.gram_spectrum import gram_eigenpairs
from mlfast._rows.lapack import (
    EPSILON,
    Floats,
    orthonormal,
    reciprocal,
    svd,
)
from mlfast._rows.matrix import DenseMatrix
from mlfast._rows.passes import LocalPasses, Passes
from mlfast._rows.summaries import Moments, Scatter
from mlfast._rows.whole_numbers import whole_number_scatter

_SINGLE_WIDTH = 24
_LEAST_ITERATED_SIZE = 400
_MOST_SPARSE_PRODUCTS = 20_000
_MOST_FACTORED_SIZE = 4000


@dataclass(frozen=True)
class Request:
    count: int | Callable[[Floats], int]
    """How many axes, or how to tell that from all sums of squares."""
    tol: float
    rng: Callable[[], np.random.Generator]
    threads: int = 1

    @property
    def known_count(self) -> int | None:
        return None if callable(self.count) else self.count

    def eigenpairs(self, gram: Floats) -> tuple[Floats, Floats]:
        return gram_eigenpairs(gram, self.known_count or None, self.threads)

    def count_for(self, squares: Floats) -> int:
        return self.count(squares) if callable(self.count) else self.count


@dataclass(frozen=True)
class Axes:
    mean: Floats
    squares: Floats
    """Sums of squares along the axes, falling."""
    vectors: Floats
    rest: float
    """The sum of squares along all other axes."""
    converged: bool = True


def principal_axes(passes: Passes, request: Request) -> Axes:
    extent = passes.extent
    is_wide = extent.rows < extent.columns and isinstance(passes, LocalPasses)
    axes = _from_products(passes, request, is_wide)
    if axes is not None:
        return axes
    if is_wide:
        assert isinstance(passes, LocalPasses)
        return _from_row_gram(passes, request)
    return _from_scatter(passes, request)


def _is_resolved(
    least: float, squares: Floats, total: float, size: int, single: bool
) -> bool:
    """Whether a Gram matrix's rounding is negligible beside the eigenvalue `least`."""
    if single:
        return least > 2e3 * SINGLE_EPSILON * total / math.sqrt(size)
    return bool(least > 1e6 * EPSILON * squares[0])


def _least_wanted(squares: Floats, count: int, total: float, rank: int) -> float:
    """Return the least value to be reported: of an axis, or the mean of the others."""
    if count >= rank:
        return float(squares[rank - 1]) if rank else math.inf
    return (total - float(squares[:count].sum())) / (rank - count)


def _scatters(passes: Passes) -> Iterator[tuple[Scatter, bool]]:
    """Yield the cheapest first, with whether its products were rounded to float32."""
    if isinstance(passes, LocalPasses) and isinstance(passes.matrix, DenseMatrix):
        exact = whole_number_scatter(passes.matrix)
        if exact is not None:
            yield exact, False
            return
    if passes.extent.is_single and passes.extent.columns >= _SINGLE_WIDTH:
        yield passes.scatter(True), True
    yield passes.scatter(False), False


def _from_scatter(passes: Passes, request: Request) -> Axes:
    extent = passes.extent
    for scatter, single in _scatters(passes):
        total = float(scatter.products.trace())
        rank = int(np.count_nonzero(scatter.products.diagonal() > 0))
        if single and (request.known_count or 0) >= rank > 0:
            # No column varies less than the last axis, so one may tell the outcome.
            columns = np.sort(scatter.products.diagonal())[::-1]
            if not _is_resolved(columns[rank - 1], columns, total, len(columns), True):
                continue
        squares, vectors = request.eigenpairs(scatter.products)
        squares[rank:] = 0
        count = request.count_for(np.maximum(squares, 0))
        least = _least_wanted(squares, count, total, rank)
        if _is_resolved(least, squares, total, extent.columns, single):
            rest = max(total - squares[:count].sum(), 0) if count < rank else 0.0
            return Axes(scatter.mean, squares[:count], vectors[:count], rest)
    factor = factorize(passes, scatter, centred=True, least=1e-9)
    return _from_root(factor.root(), scatter.mean, request)


def _from_root(root: Floats, mean: Floats, request: Request) -> Axes:
    # With the longest columns first, the decomposition keeps the short ones' digits.
    order = np.argsort(-np.einsum("ij,ij->j", root, root), kind="stable")
    _, values, sorted_vectors = svd(root[:, order])
    count = request.count_for(values**2)
    vectors = np.empty((count, len(order)))
    vectors[:, order] = sorted_vectors[:count]
    return Axes(
        mean, values[:count] ** 2, vectors, float(values[count:] @ values[count:])
    )


def _from_row_gram(passes: LocalPasses, request: Request) -> Axes:
    matrix, moments, size = passes.matrix, passes.moments(), passes.extent.rows
    mean, total = moments.means[0], float(moments.squares.sum())
    for single in (True, False) if passes.extent.is_single else (False,):
        if isinstance(matrix, DenseMatrix):
            typical = math.sqrt(total / matrix.entries) if single else None
            gram = matrix.row_gram(mean, typical)
        else:
            gram = _sparse_row_gram(passes, mean)
        squares, mixes = request.eigenpairs(gram)
        squares[size - 1 :] = 0  # centring takes one dimension
        count = request.count_for(np.maximum(squares, 0))
        least = _least_wanted(squares, count, total, size - 1)
        if _is_resolved(least, squares, total, size, single):
            vectors = _unmix(passes, mixes[: min(count, size - 1)], mean)
            if count == size:
                vectors = np.vstack([vectors, _perpendicular(vectors)])
            rest = max(total - squares[:count].sum(), 0) if count < size - 1 else 0.0
            return Axes(mean, squares[:count], vectors, rest)
    return _from_root(matrix.expand(slice(None)) - mean, mean, request)


def _sparse_row_gram(passes: LocalPasses, mean: Floats) -> Floats:
    size, step = passes.extent.rows, 48
    columns = (
        passes.matrix.row_gram_product(
            np.eye(size, min(step, size - start), -start), mean, passes.shares
        )
        for start in range(0, size, step)
    )
    return np.hstack(list(columns))


def _unmix(passes: LocalPasses, mixes: Floats, mean: Floats) -> Floats:
    """Turn eigenvectors over the rows into axes."""
    if not len(mixes):
        return np.empty((0, len(mean)))
    vectors = passes.matrix.transposed_product(mixes.T, mean)[:, :-1]
    vectors *= reciprocal(np.sqrt(np.einsum("kj,kj->k", vectors, vectors)))[:, None]
    return vectors


def _perpendicular(vectors: Floats) -> Floats:
    result = np.zeros(vectors.shape[1])
    result[np.einsum("kj,kj->j", vectors, vectors).argmin()] = 1
    for _ in range(2):
        result -= vectors @ result @ vectors
    return result / np.linalg.norm(result)


def _from_products(passes: Passes, request: Request, is_wide: bool) -> Axes | None:
    extent, count = passes.extent, request.known_count
    if not count:
        return None
    size = extent.rows if is_wide else extent.columns
    block = krylov.block_size(count, extent.is_sparse)
    room = krylov.basis_size(count, block)
    # Times in ns: of the Gram matrix with its eigenvectors, and of a basis vector.
    length = extent.entries / (extent.rows * extent.columns / size)
    direct = extent.entries * length / (2 if extent.is_sparse else 80) + size**3 / 20
    product = extent.entries / (2 if extent.is_sparse else 12) + size * room / 3
    product += room**3 / (5 * block)
    affordable = (
        direct / (2 if extent.is_single and not extent.is_sparse else 1) / product
    )
    if size <= max(room, _LEAST_ITERATED_SIZE) or affordable < 2 * count + 6 * block:
        return None

    moments: Moments = passes.moments()
    mean, total = moments.means[0], float(moments.squares.sum())

    def multiply(rows: Floats) -> Floats:
        if is_wide and isinstance(passes, LocalPasses):
            return passes.matrix.row_gram_product(rows.T, mean, passes.shares).T
        return passes.gram_product(rows, mean)

    # A variance's error is about the square of this.
    tol = request.tol or (1e-5 if extent.is_single else 1e-8)
    most = min(affordable, _MOST_SPARSE_PRODUCTS) if extent.is_sparse else affordable
    squares, vectors, converged = krylov.leading_eigenpairs(
        multiply, size, count, block, tol, most, request.rng()
    )
    if not converged and (not extent.is_sparse or size <= _MOST_FACTORED_SIZE):
        return None
    if is_wide and isinstance(passes, LocalPasses):
        vectors = _unmix(passes, vectors, mean)
        if not _is_resolved(squares[-1], squares, total, size, single=False):
            vectors = orthonormal(vectors)
    squares = np.maximum(squares, 0)
    rest = _rest(passes, moments, squares, vectors)
    return Axes(mean, squares, vectors, rest, converged)


def _rest(passes: Passes, moments: Moments, squares: Floats, vectors: Floats) -> float:
    """Return the sum of squares off the axes."""
    totals = moments.squares[0]
    rests = totals - squares @ vectors**2
    if rests.sum() < 1e-8 * totals.sum():
        # Columns in large units lie along the axes, and their rests are only rounding.
        lost = np.argsort(-totals, kind="stable")[: len(vectors)]
        off = -vectors[:, lost].T @ vectors
        off[np.arange(len(lost)), lost] += 1
        off -= off @ vectors.T @ vectors
        images = passes.gram_product(off, moments.means[0])
        rests[lost] = np.einsum("kj,kj->k", off, images)
    return max(float(rests.sum()), 0.0)
