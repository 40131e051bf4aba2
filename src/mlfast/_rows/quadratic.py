"""Minimises a quadratic under an L1 penalty or a sign constraint.

Coordinate descent finds which unknowns are zero, but crawls along correlated ones. So
it alternates with Newton steps on the others, in which an unknown that
reaches zero stays there.
"""

import numpy as np

from mlfast._kernels.rows import descent
from mlfast._rows.lapack import Cholesky, Floats, damped_cholesky, reciprocal

_SWEEPS = 40
_NEWTON_STEPS = 8
_MOST_PINS = 64


def minimize_quadratic(
    hessian: Floats,
    slopes: Floats,
    start: Floats,
    l1: Floats,
    *,
    positive: bool,
    enough: float,
    rounds: int,
    share: float = 0.0,
) -> tuple[Floats, bool]:
    """Return the minimum, and whether it was reached. `slopes` are those at `start`.

    It counts as reached when a sweep gains `enough`, or that `share` of all before.
    """
    point, first_slopes, slopes = start.copy(), slopes, slopes.copy()
    for finished in range(rounds):
        if share and finished:
            change = (point - start) @ (slopes + first_slopes) / 2
            enough = -share * (change + l1 @ (np.abs(point) - np.abs(start)))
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
    factor = damped_cholesky(block, 1e-13)
    step = -factor.solve(pull[:, None])[:, 0]
    crosses = is_bounded[free] & (np.sign(values + step) != np.sign(values))

    def change(step: Floats) -> float:
        return float(step @ (pull + block @ step / 2))

    if crosses.any():
        clipped = np.where(crosses, -values, step)
        stops = _walk(factor, values, step, is_bounded[free])
        step = min(clipped, *stops, key=change)
    if change(step) >= 0:
        return True
    point[free] += step
    slopes += step @ rows
    return not crosses.any()


def _walk(
    factor: Cholesky, values: Floats, step: Floats, is_bounded: np.ndarray
) -> tuple[Floats, Floats]:
    """Follow a step, pin each unknown that reaches zero, and turn to the new minimum.

    A pin takes one solve in place of a new factor. Rounding can spoil that, so the
    moves to the first stop and to the last are both returned.
    """
    point, rest, stops = values.copy(), step.copy(), []
    pins, is_loose = np.zeros((_MOST_PINS, len(values))), np.ones(len(values), bool)
    for count in range(_MOST_PINS):
        (crossing,) = (is_bounded & is_loose & ((point + rest) * values <= 0)).nonzero()
        if not len(crossing):
            stops.append(point + rest)
            break
        reach = np.abs(point[crossing]) * reciprocal(np.abs(rest[crossing]))
        first, length = crossing[reach.argmin()], reach.min()
        point = point + length * rest
        point[first], is_loose[first] = 0, False
        stops.append(point)
        unit = np.zeros((len(values), 1))
        unit[first] = 1
        pin = factor.solve(unit)[:, 0] - pins[:count, first] @ pins[:count]
        if not pin[first] > 0:
            break
        pins[count] = pin / np.sqrt(pin[first])
        rest = (1 - length) * (rest - pin * (rest[first] / pin[first])) * is_loose
    return stops[0] - values, stops[-1] - values
