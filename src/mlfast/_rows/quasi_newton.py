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
from mlfast._rows.line_search import search_line

# Quasi-Newton steps on one preconditioner count as the inner steps of one iteration.
STEPS_PER_ITERATION = 10
_MEMORY = 10
_RATE_WINDOW = 4
_LIKELY_RATE = 0.03


class Objective(Protocol):
    """A smooth convex function of flat, contiguous points."""

    def evaluate(self, point: Floats) -> tuple[float, Floats]: ...

    def precondition(self, gradient: Floats) -> Floats: ...

    def renew(
        self, point: Floats, gradient: Floats, steps: int, remaining: float
    ) -> bool:
        """Maybe renew, given the steps since the last time and those likely to come."""

    def renew_if_in_doubt(
        self, point: Floats, gradient: Floats, steps: int, rate: float
    ) -> bool:
        """Renew at what seems the end, if the preconditioner may be hiding a gain."""

    def is_slight(self, step: Floats) -> bool:
        """Whether a last step is so short that it can be taken unchecked."""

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
        wanted = self.tol / 100 * max(value, self.baseline / 100)
        # A row's loss is the logarithm of a sum near 1, and so no finer than this.
        return wanted if self.baseline > 1e-9 else max(wanted, 10 * EPSILON)

    def begin_iteration(self, value: float) -> bool:
        if self.iterations >= self.max_iter:
            return False
        self.iterations += 1
        if self.report:
            self.report(self.iterations, value)
        return True


class _Memory:
    """The latest steps, and the changes of the gradient over them.

    Preconditioning is linear, so it is applied to each gradient once and never again.
    """

    def __init__(self, objective: Objective) -> None:
        self._precondition = objective.precondition
        self._history: deque[tuple[Floats, Floats, Floats, float]] = deque(
            maxlen=_MEMORY
        )
        self._last: tuple[Floats, Floats, Floats] | None = None
        self._scale = 1.0

    def direction(self, gradient: Floats) -> Floats:
        """Return the next step. The caller scales it in place to the one taken."""
        damped = self._precondition(gradient)
        if self._last is not None:
            step, change = self._last[0], gradient - self._last[1]
            damped_change = damped - self._last[2]
            curvature, size = ddot(step, change), ddot(change, damped_change)
            if curvature > 0 and size > 0:
                self._history.append((step, change, damped_change, curvature))
                self._scale = curvature / size
        rest, result, parts = -gradient, -damped, []
        for step, change, damped_change, curvature in reversed(self._history):
            parts.append(ddot(step, rest) / curvature)
            daxpy(change, rest, a=-parts[-1])
            daxpy(damped_change, result, a=-parts[-1])
        result *= self._scale
        for step, change, _, curvature in self._history:
            daxpy(step, result, a=parts.pop() - ddot(change, result) / curvature)
        self._last = result, gradient, damped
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
        if (steps or not gains) and objective.renew(point, gradient, steps, remaining):
            memory, steps = _Memory(objective), 0
        direction = memory.direction(gradient)
        slope = ddot(direction, gradient)
        gains.append(gain := max(-slope / 2, 1e-300))
        rate = _LIKELY_RATE
        if len(gains) > 1:
            rate = min((gain / gains[0]) ** (1 / (len(gains) - 1)), 0.98)
        # Gains that shrink slowly add up to many times the next one.
        excess = gain / (1 - rate) / max(progress.enough(value), 1e-300)
        is_rounding = gain <= EPSILON**2 * 1e4 * progress.baseline
        is_done = excess <= 1 and objective.is_flat(gradient)
        if is_done and objective.renew_if_in_doubt(point, gradient, steps, rate):
            memory, steps = _Memory(objective), 0
            continue
        if is_done or is_rounding:
            progress.converged = True
            if len(gains) == 1:
                return point
            last = point + direction
            is_better = (
                objective.is_slight(direction) or objective.evaluate(last)[0] < value
            )
            return last if is_better else point
        if steps % STEPS_PER_ITERATION == 0 and not progress.begin_iteration(value):
            return point
        remaining = math.log(max(excess, 10)) / -math.log(max(rate, 1e-9))

        found = _search(objective, point, direction, value, slope)
        if found is None:
            if is_stuck:
                progress.converged = gain <= max(progress.enough(value), 1e-13 * value)
                return point
            is_stuck, memory = True, _Memory(objective)
            steps, remaining = 1000 * STEPS_PER_ITERATION, math.inf
            continue
        (point, value, gradient), steps, is_stuck = found, steps + 1, False


def _search(
    objective: Objective, point: Floats, step: Floats, value: float, slope: float
) -> tuple[Floats, float, Floats] | None:
    """Scale the step in place until it gains enough, and return where it ends."""

    def probe(length: float) -> tuple[float, float, tuple[Floats, float, Floats]]:
        trial = point + (step if length == 1 else length * step)
        new_value, gradient = objective.evaluate(trial)
        return new_value, ddot(step, gradient), (trial, new_value, gradient)

    found = search_line(probe, value, slope)
    if found is None:
        return None
    step *= found[0]
    return found[1]
