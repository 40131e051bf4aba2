"""The leading eigenpairs of a Gram matrix that is known only by its products.

Block Lanczos, fully reorthogonalised, and restarted from the best vectors when the
basis is full. It runs until the residuals are small, not for a fixed count of steps.

One run finds no more copies of a repeated value than its block is wide, and no value
that drowns in the rounding of the greatest. Where either may have happened, the sure
vectors are set aside, and another run looks for the rest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlfast._rows.lapack import Floats, eigenpairs, orthonormal

_BASIS_BLOCKS = 12
# Shares of a run's greatest value: its rounding, and what stands well clear of that.
_ROUNDING = 1e-14
_VISIBLE = 1e-8


def block_size(count: int, is_sparse: bool) -> int:
    """Wider blocks take more products in all, but share each read of the rows."""
    return 4 if is_sparse and count <= 16 else 8 if is_sparse else 12


def basis_size(count: int, block: int) -> int:
    return 3 * count + _BASIS_BLOCKS * block


def leading_eigenpairs(
    multiply: Callable[[Floats], Floats],
    size: int,
    count: int,
    block: int,
    tol: float,
    most_products: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, bool]:
    """Return values, vectors as rows, and whether they converged.

    `multiply` maps rows to rows. `size` must be above the `basis_size`.
    """
    search = _Search(multiply, tol, most_products, rng, np.empty((0, size)))
    values, converged = np.empty(0), True
    while len(values) < count:
        found, vectors, converged = search.run(count - len(values), block)
        visible = sure = len(found)
        if converged and found[0] > _ROUNDING**2 * search.greatest:
            visible = int(np.count_nonzero(found > _VISIBLE * found[0]))
            sure = _count_before_doubt(found[:visible], block, tol)
        if sure < visible:
            block = min(2 * block, (size - 1 - basis_size(count, 0)) // _BASIS_BLOCKS)
        search.set_aside(vectors[:sure], sharpen=visible < len(found))
        values = np.append(values, found[:sure])
    order = np.argsort(-values, kind="stable")
    return values[order], search.known[order], converged


def _count_before_doubt(values: Floats, block: int, tol: float) -> int:
    """Count up to the end of the first tie that fills a block, and so may be longer."""
    ends = np.searchsorted(-values, values * (30 * tol - 1), "right")
    doubtful = ends[ends - np.arange(len(values)) >= block]
    return int(doubtful[0]) if len(doubtful) else len(values)


@dataclass
class _Search:
    multiply: Callable[[Floats], Floats]
    tol: float
    products_left: float
    rng: np.random.Generator
    known: Floats
    """Eigenvectors that later runs stay orthogonal to."""
    greatest: float = 0.0

    def set_aside(self, vectors: Floats, sharpen: bool) -> None:
        """To `sharpen` is to shrink errors that would pass for far smaller values."""
        if sharpen:
            self.known = orthonormal(np.vstack([self.known, self.multiply(vectors)]))
        else:
            self.known = np.vstack([self.known, vectors])

    def run(self, count: int, block: int) -> tuple[Floats, Floats, bool]:
        room, (known, size) = basis_size(count, block), self.known.shape
        spanned, projected = np.empty((known + room, size)), np.zeros((room, room))
        spanned[:known], basis, used = self.known, spanned[known:], 0
        image = self.rng.standard_normal((block, size))
        image -= image @ self.known.T @ self.known
        fresh = _extension(image, self.known, self.rng)
        steps = next_check = 0
        while True:
            new = slice(used, used + block)
            basis[new], used = fresh, used + block
            steps, self.products_left = steps + 1, self.products_left - block
            image = np.array(self.multiply(fresh), order="C")
            overlaps = image @ spanned[: known + used].T
            image -= overlaps @ spanned[: known + used]
            projected[new, :used] = overlaps[:, known:]
            projected[:used, new] = overlaps[:, known:].T
            is_full = used + block > room
            if is_full or (used >= count + block and steps >= next_check):
                values, mixes = eigenpairs(projected[:used, :used])
                excess = self._excess(values[:count], mixes[:count, new], image)
                # A check can cost more than a step, which rarely gains a digit.
                next_check = steps + min(steps // 4, int(math.log10(1 + excess)))
                converged = excess <= 1
                if converged or self.products_left <= 0:
                    return values[:count], mixes[:count] @ basis[:used], converged
            fresh = _extension(image, spanned[: known + used], self.rng)
            if is_full:
                kept = count + (used - count) // 3
                basis[:kept], used = mixes[:kept] @ basis[:used], kept
                projected[:kept, :kept] = np.diag(values[:kept])

    def _excess(self, values: Floats, tails: Floats, image: Floats) -> float:
        """Return how many times the residuals, tails @ image, exceed their limits."""
        self.greatest = max(self.greatest, values[0])
        unit = self.greatest or 1.0  # squares of the values themselves could overflow
        image, values = image / unit, values / unit
        squares = np.einsum("ka,ab,kb->k", tails, image @ image.T, tails)
        rounding = _ROUNDING * math.sqrt(max(values[0], _ROUNDING**2))
        limits = np.maximum(self.tol * values, rounding)
        return math.sqrt((squares / limits**2).max(initial=0))


def _extension(rows: Floats, basis: Floats, rng: np.random.Generator) -> Floats:
    """Return as many rows, orthogonal to the basis, that span what is new in these."""
    rows = rows / (max(rows.max(), -rows.min()) or 1.0)
    while True:
        squares, mixes = eigenpairs(rows @ rows.T)
        if squares[-1] > 1e-10 * squares[0]:
            rows = (mixes / np.sqrt(squares)[:, None]) @ rows
        else:
            rows = orthonormal(rows)
        rows -= rows @ basis.T @ basis
        squares, mixes = eigenpairs(rows @ rows.T)
        if squares[-1] > 0.5:
            unit: Floats = (mixes / np.sqrt(squares)[:, None]) @ rows
            return unit
        rows = mixes @ rows
        spent = squares < 1e-8
        noise = rng.standard_normal((int(spent.sum()), rows.shape[1]))
        rows[spent] = noise - noise @ basis.T @ basis
