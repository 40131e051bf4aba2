"""The leading eigenpairs of a Gram matrix that is known only by its products.

Block Lanczos, fully reorthogonalised, and restarted from the best vectors when the
basis is full. It runs until the residuals are small, not for a fixed count of steps.
"""

from collections.abc import Callable

import numpy as np

from mlfast._rows.lapack import Floats, eigenpairs, orthonormal


def block_size(count: int, is_sparse: bool) -> int:
    """Wider blocks take more products in all, but share each read of the rows."""
    return 4 if is_sparse and count <= 16 else 8 if is_sparse else 12


def basis_size(count: int, block: int) -> int:
    return 3 * count + 12 * block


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
    room = basis_size(count, block)
    basis, projected = np.empty((room, size)), np.zeros((room, room))
    used = products = 0
    fresh = _extension(rng.standard_normal((block, size)), basis[:0], rng)
    while True:
        new = slice(used, used + block)
        basis[new], used, products = fresh, used + block, products + block
        image = np.array(multiply(fresh), order="C")
        overlaps = image @ basis[:used].T
        projected[new, :used], projected[:used, new] = overlaps, overlaps.T
        image -= overlaps @ basis[:used]
        if used >= count + block:
            values, mixes = eigenpairs(projected[:used, :used])
            tails = mixes[:count, new]
            squares = np.einsum("ka,ab,kb->k", tails, image @ image.T, tails)
            limits = np.maximum(tol * values[:count], 1e-14 * values[0])
            converged = bool((squares <= limits**2).all())
            if converged or products >= most_products:
                return values[:count], mixes[:count] @ basis[:used], converged
        fresh = _extension(image, basis[:used], rng)
        if used + block > room:
            kept = count + (used - count) // 3
            basis[:kept], used = mixes[:kept] @ basis[:used], kept
            projected[:kept, :kept] = np.diag(values[:kept])


def _extension(rows: Floats, basis: Floats, rng: np.random.Generator) -> Floats:
    """Return as many rows, orthogonal to the basis, that span what is new in these."""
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
