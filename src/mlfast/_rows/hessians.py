"""Hessians of the logistic loss, as weighted Gram matrices of the rows that matter.

A row that is classified with confidence adds little, and one with a rare column adds
what no other does. So where there are more rows than a good estimate needs, each is
kept with a chance that grows with its doubt and its leverage, and weighted by the
inverse. These matrices only steer a solver, whose gradients are exact.
"""

from dataclasses import dataclass

import numpy as np

from mlfast._rows.lapack import Floats
from mlfast._rows.matrix import Indices, Matrix

# Products of smaller probabilities would be subnormal in float32, which is slow.
_NEGLIGIBLE = 1e-12
# Leverages count as rare from this multiple of their mean on.
_RARE = 3.0


@dataclass(frozen=True)
class HessianRequest:
    model: Floats
    shift: Floats
    share: float
    """The share of the rows to keep, at most."""
    rarity: Floats
    """What a column's square adds to a row's leverage: for all classes, or each."""
    typical: Floats | None
    """The columns' sizes, for float32 products."""
    contrasts: Floats | None = None
    """Directions among the classes. Each gets a matrix, in place of one for all."""


def hessians(
    matrix: Matrix,
    weights: Floats | None,
    chances: Floats,
    leverages: Floats | None,
    request: HessianRequest,
) -> Floats:
    """Return a stack of matrices, each over the model's entries or one row of it."""

    def gram(masses: Floats, spread: Floats | None = None) -> Floats:
        chosen = None
        if leverages is not None:
            if leverages.shape[1] == 1:
                kept = _chances_to_keep(masses, leverages[:, 0], request.share)
            else:
                kept = np.einsum("ik,ik->i", chances - chances**2, leverages) * mass
                kept *= request.share / (kept.mean() or 1)
            chosen, masses = _thin(masses, kept)
        factors = np.sqrt(masses)[:, None]
        if spread is not None:
            factors = factors * (spread if chosen is None else spread[chosen])
        return matrix.gram(
            request.shift, factors, chosen=chosen, typical=request.typical
        )

    mass = 1.0 if weights is None else weights
    if len(request.model) == 1:
        return gram(np.maximum(chances[:, 0] * chances[:, 1], 1e-24) * mass)[None]
    # Raising them instead would give far outliers a curvature that they do not have.
    chances *= chances > (_NEGLIGIBLE**4 if request.typical is None else _NEGLIGIBLE)
    if request.contrasts is not None:
        means = request.contrasts @ chances.T
        variances = request.contrasts**2 @ chances.T - means**2
        return np.array(
            [gram(np.maximum(row, _NEGLIGIBLE) * mass) for row in variances]
        )

    # The block of two classes is minus the Gram matrix under p * q, and the blocks of a
    # row sum to zero. Taking the diagonal from that avoids cancellation in p - p * p.
    doubt = np.maximum(1 - np.einsum("ik,ik->i", chances, chances), _NEGLIGIBLE)
    hessian = gram(doubt * mass, chances / np.sqrt(doubt)[:, None])
    classes, width = request.model.shape
    blocks, own = hessian.reshape(classes, width, classes, width), np.arange(classes)
    blocks[own, :, own] = 0
    totals = blocks.sum(axis=2)
    hessian *= -1
    blocks[own, :, own] = totals
    return hessian[None]


def _chances_to_keep(masses: Floats, leverages: Floats, share: float) -> Floats:
    typical = leverages.mean()
    chances = masses * (leverages + typical / 2)
    chances *= share / (chances.mean() or 1)
    # Rows that alone hold a column matter however sure they are.
    chances += np.square(leverages / (_RARE * typical)) * share
    return chances


def _thin(masses: Floats, chances: Floats) -> tuple[Indices | None, Floats]:
    np.minimum(chances, 1, out=chances)
    # Systematic sampling: a row is kept where the running chance passes a whole number.
    marks = chances.cumsum().astype(np.intp)
    marks[1:] -= marks[:-1]
    (chosen,) = (marks != 0).nonzero()
    if not len(chosen):
        return None, masses
    return chosen, masses[chosen] / chances[chosen]
