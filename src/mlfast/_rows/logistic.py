"""Logistic regression: chooses a solver, and runs the one for an L2 penalty."""

import math
from collections.abc import Callable

import numpy as np

from mlfast._rows.curvature import Curvature
from mlfast._rows.lapack import Floats, damped_cholesky
from mlfast._rows.logistic_ascent import minimize_by_ascent, suits_ascent
from mlfast._rows.logistic_l1 import minimize_l1
from mlfast._rows.logistic_problem import LogisticProblem
from mlfast._rows.matrix import DenseMatrix
from mlfast._rows.passes import LocalPasses
from mlfast._rows.quasi_newton import Progress, minimize

# A sample that has this many rows in doubt, for each unknown, ends
# close enough to the minimum to leave only a few passes over all rows.
_SAMPLE_ROWS_PER_UNKNOWN = 80
_LEAST_SAMPLE_STEP = 5
_SAMPLE_TOL = 3e-2
_SLOW_STEPS, _SLOW_RATE = 12, 0.3
_AFFORDABLE = 50
_MOST_SPAN_ROWS = 2900
_MOST_WHOLE_SIZE, _PATIENT_STEPS = 2999, 150


def fit_logistic(
    problem: LogisticProblem, start: Floats | None, progress: Progress
) -> Floats:
    """Return the model for the rows as they are. `start` is such a model too."""
    model, progress.baseline = problem.prior_model()
    if start is not None:
        start[:, -1] *= bool(problem.intercept)
        if len(start) > 1 and not problem.l1.any():
            start -= start.mean(axis=0)
    if not progress.max_iter:
        return np.zeros_like(model) if start is None else start
    if suits_ascent(problem):
        start = minimize_by_ascent(problem, start, progress)
        if progress.converged:
            return _with_balanced_intercepts(start)
    if start is not None:
        model = problem.centre(start)
    elif _suits_span(problem):
        model = _minimize_in_span(problem, progress)
    else:
        model = _start_from_sample(problem, model)
    model = _minimize(problem, model, progress)
    model[:, -1] -= model[:, :-1] @ problem.shift
    return _with_balanced_intercepts(model)


def _with_balanced_intercepts(model: Floats) -> Floats:
    if len(model) > 1:
        model[:, -1] -= model[:, -1].mean()
    return model


def _suits_span(problem: LogisticProblem) -> bool:
    extent, (l1, l2) = problem.passes.extent, problem.penalties
    is_wide = extent.rows <= _MOST_SPAN_ROWS and extent.columns > max(
        2 * extent.rows, 100
    )
    is_local = isinstance(problem.passes, LocalPasses) and not extent.is_sparse
    return is_wide and is_local and l2 > 0 and not l1


def _minimize_in_span(problem: LogisticProblem, progress: Progress) -> Floats:
    """The best coefficients are a mixture of the rows, so solve in their span."""
    passes = problem.passes
    assert isinstance(passes, LocalPasses)
    matrix = passes.matrix
    assert isinstance(matrix, DenseMatrix)
    factor = damped_cholesky(matrix.row_gram(problem.shift), 1e-13)
    coordinates = np.ascontiguousarray(factor.root().T)
    narrow = problem.on(
        LocalPasses(
            DenseMatrix(coordinates, matrix.threads), passes.truth, passes.weights
        )
    )
    found = _minimize(narrow, narrow.prior_model()[0], progress)
    mixture = factor.solve(coordinates @ found[:, :-1].T)
    model = matrix.transposed_product(mixture, problem.shift)
    model[:, -1] = found[:, -1] - found[:, :-1] @ narrow.shift
    return np.ascontiguousarray(model)


def _minimize(problem: LogisticProblem, model: Floats, progress: Progress) -> Floats:
    evaluated = problem.smooth_part(model)
    # A start can be worse than none, as when its sample missed outliers.
    if not evaluated[0] <= 1.001 * progress.baseline:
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
    step = problem.fair_step(2000 + _SAMPLE_ROWS_PER_UNKNOWN * prior.size)
    if step < _LEAST_SAMPLE_STEP:
        return prior
    sample = problem.on(problem.passes.sample(step))
    model, baseline = sample.prior_model()
    model = _minimize(sample, model, Progress(_SAMPLE_TOL, 20, baseline=baseline))
    return problem.centre(model, sample.shift)


class _Primal:
    """The objective over the model's own entries.

    A new Hessian is taken once the steps since the last have cost about as much, unless
    the steps that are left would cost less.
    """

    def __init__(self, problem: LogisticProblem, tol: float) -> None:
        self._problem, self._tol = problem, tol
        self._curvature = Curvature(problem)
        self._cost = self._curvature.cost()
        self._renewals = self._evaluations = 0
        self.precondition: Callable[[Floats], Floats] = (
            self._curvature.divide_by_diagonal
        )

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        self._evaluations += 1
        value, gradient = self._problem.smooth_part(point.reshape(self._problem.shape))
        return value, gradient.ravel()

    def renew(
        self, point: Floats, gradient: Floats, steps: int, remaining: float
    ) -> bool:
        cost, shape = self._cost, self._problem.shape
        if remaining > _SLOW_STEPS and self._took_whole_hessian():
            is_due = True
        elif self._renewals:
            is_due = steps >= cost / 3 and remaining > 1 + cost
        else:
            is_due = cost < 6 or (steps >= cost / 4 and remaining > cost / 2)
        if not is_due or math.isinf(cost):
            return False
        if self._renewals >= 2 and remaining > _SLOW_STEPS:
            self._curvature.widen()
        self.precondition = self._curvature.inverse(
            point.reshape(shape), gradient.reshape(shape)
        )
        self._cost, self._renewals = self._curvature.cost(), self._renewals + 1
        return True

    def _took_whole_hessian(self) -> bool:
        """Give up the blocks once they crawl, as on rare or separable classes."""
        size = math.prod(self._problem.shape)
        if self._curvature.is_whole or size > _MOST_WHOLE_SIZE:
            return False
        if self._evaluations < _PATIENT_STEPS * (1 + size // 1000):
            return False
        self._curvature = Curvature(self._problem, size)
        return True

    def renew_if_in_doubt(
        self, point: Floats, gradient: Floats, steps: int, rate: float
    ) -> bool:
        if not self._renewals and self._cost < _AFFORDABLE:
            steps = _AFFORDABLE  # the diagonal overrates the curvature of a good fit
        elif rate < _SLOW_RATE or steps < 2:
            return False
        return self.renew(point, gradient, steps, 2 + self._cost)

    def is_slight(self, step: Floats) -> bool:
        return self._problem.is_slight(step.reshape(self._problem.shape))

    def is_flat(self, gradient: Floats) -> bool:
        return self._problem.is_flat(gradient.reshape(self._problem.shape), self._tol)
