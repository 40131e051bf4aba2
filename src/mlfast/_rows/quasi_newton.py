"""Limited-memory BFGS around a preconditioner that may be renewed on the way.

Renewed at every step with the Hessian, it is Newton's method; never renewed, it is
plain L-BFGS. The objective decides when a renewal is worth its cost.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from scipy.linalg.blas import daxpy, ddot

from mlfast._rows.lapack import EPSILON, Floats

# Quasi-Newton steps on one preconditioner count as the inner steps of one iteration.
STEPS_PER_ITERATION = 10
_MEMORY = 10
_RATE_WINDOW = 4
_MOST_TRIALS = 30


class Objective(Protocol):
    """A smooth convex function of flat, contiguous points."""

    def evaluate(self, point: Floats) -> tuple[float, Floats]: ...

    def precondition(self, gradient: Floats) -> Floats: ...

    def renew(self, point: Floats, steps: int, remaining: float) -> bool:
        """Maybe renew, given the steps since the last time and those likely to come."""

    def is_flat(self, gradient: Floats) -> bool: ...


@dataclass
class Progress:
    """The stopping rule, and the count of iterations across the stages of a fit."""

    tol: float
    max_iter: int
    report: Callable[[int, float], None] | None = None
    baseline: float = 1.0
    """The objective of a model without coefficients."""
    iterations: int = 0
    converged: bool = False

    def enough(self, value: float) -> float:
        """Return how far above its minimum the objective may be left."""
        # Without a penalty the objective can fall towards zero for ever.
        return self.tol / 100 * max(value, self.baseline / 100)

    def begin_iteration(self, value: float) -> bool:
        if self.iterations >= self.max_iter:
            return False
        self.iterations += 1
        if self.report:
            self.report(self.iterations, value)
        return True


class _Memory:
    """The latest steps, and the changes of the gradient over them."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        self._scale = 1.0

    def add(self, step: Floats, change: Floats) -> None:
        curvature = ddot(step, change)
        size = ddot(change, self._objective.precondition(change))
        if curvature > 0 and size > 0:
            self._pairs.append((step, change, curvature))
            self._scale = curvature / size

    def direction(self, gradient: Floats) -> Floats:
        result, parts = -gradient, []
        for step, change, curvature in reversed(self._pairs):
            parts.append(ddot(step, result) / curvature)
            daxpy(change, result, a=-parts[-1])
        result = self._objective.precondition(result)
        result *= self._scale
        for step, change, curvature in self._pairs:
            daxpy(step, result, a=parts.pop() - ddot(change, result) / curvature)
        return result


def minimize(
    objective: Objective,
    point: Floats,
    progress: Progress,
    evaluated: tuple[float, Floats] | None = None,
) -> Floats:
    """Return the minimum, or with `progress.converged` false the best point so far."""
    value, gradient = evaluated or objective.evaluate(point)
    memory, gains = _Memory(objective), deque[float](maxlen=_RATE_WINDOW)
    steps, remaining, is_stuck = 0, math.inf, False
    progress.converged = False
    while True:
        if objective.renew(point, steps, remaining):
            memory, steps = _Memory(objective), 0
        direction = memory.direction(gradient)
        slope = ddot(direction, gradient)
        gains.append(gain := max(-slope / 2, 1e-300))
        rate = 0.0
        if len(gains) > 1:
            rate = min((gain / gains[0]) ** (1 / (len(gains) - 1)), 0.98)
        # Gains that shrink slowly add up to many times the next one.
        excess = gain / (1 - rate) / max(progress.enough(value), 1e-300)
        is_rounding = gain <= EPSILON**2 * 1e4 * progress.baseline
        if is_rounding or (excess <= 1 and objective.is_flat(gradient)):
            progress.converged = True
            return point + direction if steps or len(gains) > 1 else point
        if steps % STEPS_PER_ITERATION == 0 and not progress.begin_iteration(value):
            return point
        remaining = math.log(max(excess, 10)) / -math.log(rate) if rate else math.inf

        found = _search(objective, point, direction, value, slope)
        if found is None:
            if is_stuck:
                progress.converged = gain <= max(progress.enough(value), 1e-13 * value)
                return point
            is_stuck, memory = True, _Memory(objective)
            steps, remaining = 1000 * STEPS_PER_ITERATION, math.inf
            continue
        point, value, new_gradient = found
        memory.add(direction, new_gradient - gradient)
        gradient, steps, is_stuck = new_gradient, steps + 1, False


def _search(
    objective: Objective, point: Floats, step: Floats, value: float, slope: float
) -> tuple[Floats, float, Floats] | None:
    """Scale the step in place until it gains enough, and return where it ends."""
    may_grow = True
    for _ in range(_MOST_TRIALS):
        trial = point + step
        new_value, gradient = objective.evaluate(trial)
        new_slope = ddot(step, gradient)
        # Near the minimum, values differ by rounding alone, but slopes still tell.
        is_level = abs(new_value - value) <= 1e-13 * value and new_slope <= -0.9 * slope
        if new_value <= value + 1e-4 * slope or is_level:
            if not may_grow or new_slope >= 0.9 * slope:
                return trial, new_value, gradient
            factor = 8.0
        else:
            may_grow, bend = False, new_value - value - slope
            factor = min(max(-slope / (2 * bend), 0.01), 0.5) if bend > 0 else 0.01
        step *= factor
        slope *= factor
    return None
