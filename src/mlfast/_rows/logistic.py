"""Logistic regression: chooses among the solvers, and runs the one for an L2 penalty."""

import math

from mlfast._rows.curvature import Curvature, odd_step
from mlfast._rows.lapack import Floats
from mlfast._rows.logistic_dual import minimize_dual, suits_dual
from mlfast._rows.logistic_l1 import minimize_l1
from mlfast._rows.logistic_problem import LogisticProblem
from mlfast._rows.quasi_newton import Progress, minimize

# A sample that has this many rows outside the largest class, for each unknown, ends
# close enough to the minimum to leave only a few passes over all rows.
_SAMPLE_ROWS_PER_UNKNOWN = 40
_LEAST_SAMPLE_STEP = 5
_SAMPLE_TOL = 3e-2


def fit_logistic(
    problem: LogisticProblem, start: Floats | None, progress: Progress
) -> Floats:
    """Return the model for the rows as they are. `start` is such a model too."""
    model, progress.baseline = problem.prior_model()
    if start is not None:
        model = problem.centre(start)
        model[:, -1] *= bool(problem.intercept)
        if len(model) > 1 and not problem.l1.any():
            model -= model.mean(axis=0)
    elif suits_dual(problem):
        model = minimize_dual(problem, model, progress)
    elif progress.max_iter:
        model = _start_from_sample(problem, model)
    if not progress.converged:
        model = _minimize(problem, model, progress, is_warm=start is not None)
    model[:, -1] -= model[:, :-1] @ problem.shift
    if len(model) > 1:
        model[:, -1] -= model[:, -1].mean()
    return model


def _minimize(
    problem: LogisticProblem, model: Floats, progress: Progress, is_warm: bool = False
) -> Floats:
    evaluated = problem.smooth_part(model)
    # A start from a sample can be worse than none, if the sample missed outliers.
    if not evaluated[0] <= 1.001 * progress.baseline and not is_warm:
        model = problem.prior_model()[0]
        evaluated = problem.smooth_part(model)
    if problem.l1.any():
        return minimize_l1(problem, model, progress, evaluated)
    objective, flat = (
        _Primal(problem, progress.tol),
        (evaluated[0], evaluated[1].ravel()),
    )
    return minimize(objective, model.ravel(), progress, flat).reshape(problem.shape)


def _start_from_sample(problem: LogisticProblem, prior: Floats) -> Floats:
    others = 1 - problem.class_weights.max() / problem.weight
    wanted = 1000 + _SAMPLE_ROWS_PER_UNKNOWN * prior.size
    step = odd_step(problem.passes.extent.rows * others / wanted)
    if step < _LEAST_SAMPLE_STEP:
        return prior
    passes = problem.passes.sample(step)
    if not passes.class_weights(problem.classes).all():
        return prior
    sample = problem.on(passes)
    model, baseline = sample.prior_model()
    model = _minimize(sample, model, Progress(_SAMPLE_TOL, 20, baseline=baseline))
    return problem.centre(model, sample.shift)


class _Primal:
    """The objective over the model's own entries.

    A new Hessian is taken once the steps since the last have cost about as much, unless
    the steps that are left would cost less.
    """

    memory = 10

    def __init__(self, problem: LogisticProblem, tol: float) -> None:
        self._problem, self._tol = problem, tol
        self._curvature = Curvature(problem)
        self._cost = self._curvature.cost()
        self._has_hessian = False
        self.precondition = self._curvature.diagonal_inverse()

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = self._problem.smooth_part(point.reshape(self._problem.shape))
        return value, gradient.ravel()

    def inner(self, left: Floats, right: Floats) -> float:
        return float(left @ right)

    def renew(self, point: Floats, steps: int, remaining: float) -> bool:
        cost = self._cost
        if self._has_hessian:
            is_due = steps >= cost / 3 and remaining > 1 + cost
        else:
            is_due = cost < 8 or (steps >= cost / 4 and remaining > cost / 2)
        if not is_due or math.isinf(cost):
            return False
        if self._has_hessian and steps > cost:
            self._curvature.widen()
        self.precondition = self._curvature.inverse(point.reshape(self._problem.shape))
        self._cost, self._has_hessian = self._curvature.cost(), True
        return True

    def is_flat(self, gradient: Floats) -> bool:
        return self._problem.is_flat(gradient.reshape(self._problem.shape), self._tol)
