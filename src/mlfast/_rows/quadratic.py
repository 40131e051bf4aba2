"""Minimises a quadratic under an L1 penalty or a sign constraint.

Coordinate descent finds which unknowns are zero, but crawls along correlated ones. So
it alternates with Newton steps on the others, which stop where a sign would change.
"""

import numpy as np

from mlfast._kernels.rows import descent
from mlfast._rows.lapack import Floats, damped_cholesky

_SWEEPS = 40
_NEWTON_STEPS = 8


def minimize_quadratic(
    hessian: Floats,
    slopes: Floats,
    start: Floats,
    l1: Floats,
    *,
    positive: bool,
    enough: float,
    rounds: int,
) -> tuple[Floats, bool]:
    """Return the minimum, and whether it was reached. `slopes` are those at `start`."""
    point, slopes = start.copy(), slopes.copy()
    for finished in range(rounds):
        sweeps = descent.with_hessian(
            point, slopes, l1, hessian, positive, enough, _SWEEPS + len(point) // 8
        )
        if sweeps == 1 and finished:
            return point, True
        for _ in range(_NEWTON_STEPS * (1 + finished) ** 2):
            if _newton_step(hessian, slopes, point, l1, positive):
                break
    return point, False


def _newton_step(
    hessian: Floats, slopes: Floats, point: Floats, l1: Floats, positive: bool
) -> bool:
    """Move the point and its slopes in place, and tell whether no bound was met."""
    is_bounded = (l1 > 0) | positive
    (free,) = ((point != 0) | ~is_bounded).nonzero()
    if not len(free):
        return True
    rows, values = hessian[free], point[free]
    block, pull = rows[:, free], slopes[free] + l1[free] * np.sign(values)
    step = -damped_cholesky(block, 1e-13).solve(pull[:, None])[:, 0]
    crosses = is_bounded[free] & (np.sign(values + step) != np.sign(values))

    def change(step: Floats) -> float:
        return float(step @ (pull + block @ step / 2))

    if crosses.any():
        reach = np.where(crosses, values / np.where(crosses, -step, 1), np.inf)
        to_first = np.where(reach == reach.min(), -values, step * reach.min())
        step = min(to_first, np.where(crosses, -values, step), key=change)
    if change(step) >= 0:
        return True
    point[free] += step
    slopes += step @ rows
    return not crosses.any()
