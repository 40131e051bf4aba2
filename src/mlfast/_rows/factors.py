"""Factors of a scatter matrix that are as accurate as the rows allow.

Columns are scaled to unit length first, so their units decide nothing. Then the
cheapest of three ways that is good enough is taken:

1. Cholesky's, where the least eigenvalue stands clear of the matrix's rounding.
2. Eigenvectors, where one more pass shows that the doubtful directions are null, as
   they are for one-hot or repeated columns.
3. A QR decomposition of the rows, which does not square their condition.
"""

from dataclasses import dataclass

import numpy as np

from mlfast._rows.lapack import (
    EPSILON,
    Cholesky,
    Floats,
    eigenpairs,
    orthonormal,
    reciprocal,
    svd,
    unit_diagonal,
)
from mlfast._rows.passes import Passes
from mlfast._rows.summaries import Scatter

SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# What our own arithmetic cannot tell from zero, beside the greatest singular value.
_NULL = 1e-13


@dataclass(frozen=True)
class Spectrum:
    """The singular values and right vectors of the scaled rows."""

    scale: Floats
    values: Floats
    axes: Floats
    kept: np.ndarray
    """Which directions are more than rounding."""
    solution: Floats | None = None
    """Least-squares coefficients for the targets, if the rows were decomposed."""
    null: Floats | None = None
    """The null directions of the rows, where a penalty hides them from `kept`."""

    def least_eigenvalue(self) -> float:
        return float(self.values[self.kept].min(initial=1.0)) ** 2

    def solve(self, right: Floats) -> Floats:
        axes = self.axes[self.kept] * reciprocal(self.scale)
        solution: Floats = axes.T @ (axes @ right / self.values[self.kept, None] ** 2)
        return solution

    def root(self) -> Floats:
        root: Floats = self.values[:, None] * self.axes * self.scale
        return root

    def least_norm(self, coef: Floats) -> Floats:
        """Remove each row's part along null directions, in the columns' units."""
        null = self.axes[~self.kept] if self.null is None else self.null
        # A column that takes no part holds only noise, which tiny units would blow up.
        involved = ((null**2).sum(axis=0) > 1e-14) & (self.scale > 0)
        if involved.any():
            _, shares, null = svd(null[:, involved])
            null = null[shares > 0.5] / self.scale[involved]
            basis = orthonormal(null)
            coef[:, involved] -= coef[:, involved] @ basis.T @ basis
        return coef


def factorize(
    passes: Passes,
    scatter: Scatter,
    *,
    centred: bool,
    least: float,
    alpha: float = 0.0,
    cut: float = 0.0,
) -> Cholesky | Spectrum:
    """Factor X's part of the scatter, plus `alpha` on its diagonal.

    Scaled eigenvalues below `least` are not taken from the scatter. Singular values
    below `cut` times the greatest count as zero.
    """
    width = passes.extent.columns
    gram = penalised(scatter, width, alpha)
    noise = np.zeros(width) if alpha else _rounding(passes, scatter)
    factor = Cholesky(gram)
    noise[factor.scale == 0] = 0
    if factor.least_eigenvalue() > max(least, noise.max() ** 2, width * cut**2):
        return factor

    def limits(values: Floats, axes: Floats) -> Floats:
        floors: Floats = np.sqrt(axes**2 @ noise**2).clip(max(_NULL, cut) * values[0])
        return floors

    scale, scaled = unit_diagonal(gram)
    inverse = reciprocal(scale)
    squares, axes = eigenpairs(scaled)
    is_clear = squares > least * squares[0]
    values = np.sqrt(np.where(is_clear, squares, 0))
    floors = limits(values, axes)
    if is_clear.all():
        return Spectrum(scale, values, axes, values > floors)
    if not alpha:
        doubtful, clear = axes[~is_clear], axes[is_clear]
        images = passes.gram_product(doubtful * inverse, scatter.mean[:width]) * inverse
        # What the directions' own errors, along the clear ones, add to their lengths.
        errors = images @ clear.T / squares[is_clear]
        lengths = (
            np.einsum("kj,kj->k", doubtful, images) - errors**2 @ squares[is_clear]
        )
        if (lengths <= floors[~is_clear] ** 2).all():
            axes[~is_clear] -= errors @ clear
            return Spectrum(scale, values, axes, values > floors)

    upper = passes.triangle(scatter.mean).upper[int(centred) :, 1:]
    rows = np.vstack([upper[:, :width], np.sqrt(alpha) * np.eye(width)]) * inverse
    left, values, axes = svd(rows)
    kept = values > limits(values, axes)
    along = left[: len(upper), kept].T @ upper[:, width:] / values[kept, None]
    null = None
    if alpha:
        # Along null directions, a slight penalty is no match for the rows' rounding.
        rows[len(upper) :] = 0
        lengths = np.linalg.norm(rows, axis=0)
        _, plain, directions = svd(rows * reciprocal(lengths))
        null = directions[plain <= _NULL * plain[0]] * np.where(
            lengths > 0, reciprocal(lengths), 1
        )
        null = orthonormal(null) if len(null) else None
    solution = along.T @ axes[kept] * inverse
    return Spectrum(scale, values, axes, kept, solution, null)


def penalised(scatter: Scatter, width: int, alpha: float) -> Floats:
    gram = scatter.products[:width, :width]
    if alpha:
        gram = gram.copy()
        gram.ravel()[:: width + 1] += alpha
    return gram


def _rounding(passes: Passes, scatter: Scatter) -> Floats:
    """Return the size of each column's rounding errors, relative to its spread."""
    width = passes.extent.columns
    spread = np.sqrt(
        np.maximum(scatter.products.diagonal()[:width], 0) / scatter.weight
    )
    epsilon = SINGLE_EPSILON if passes.extent.is_single else EPSILON
    # No column is dismissed on its own: float32 holds large whole numbers exactly.
    size = 1 + np.abs(scatter.mean[:width]) * reciprocal(spread)
    rounding: Floats = np.minimum(2 * epsilon * size, 0.1)
    return rounding
