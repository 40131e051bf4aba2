"""Logistic regression with an L2 penalty and more columns than rows.

The best coefficients are a mixture of the rows, A.T @ X, so L-BFGS can run on A, which
is smaller. A point carries A and its scores X @ X.T @ A side by side. Then the inner
product of two models is that of one's A with the other's scores, the steps are those
that L-BFGS would take on the coefficients, and each costs one product with X @ X.T.
"""

from dataclasses import replace

import numpy as np

from mlfast._kernels.rows.gradient import scores_to_residuals
from mlfast._rows.lapack import Floats
from mlfast._rows.logistic_problem import LogisticProblem
from mlfast._rows.matrix import DenseMatrix
from mlfast._rows.passes import LocalPasses
from mlfast._rows.quasi_newton import Progress, minimize

_LEAST_COLUMNS = 200
_MOST_STORED_ROWS = 1500
# This solver cannot scale the columns. It is left out where a few of them dominate,
# and hands over if it is slow.
_MOST_DOMINANCE = 1e4
_MOST_ITERATIONS = 50


def suits_dual(problem: LogisticProblem) -> bool:
    extent, (l1, l2) = problem.passes.extent, problem.penalties
    if l1 or not l2 or extent.columns <= max(extent.rows, _LEAST_COLUMNS):
        return False
    squares = problem.squares[:-1]
    is_even = (
        0 < squares.max() <= _MOST_DOMINANCE * np.sort(squares)[-_LEAST_COLUMNS // 2]
    )
    return isinstance(problem.passes, LocalPasses) and bool(is_even)


def minimize_dual(
    problem: LogisticProblem, prior: Floats, progress: Progress
) -> Floats:
    assert isinstance(problem.passes, LocalPasses)
    objective = _Dual(problem, problem.passes, progress.tol)
    stage = replace(progress, max_iter=min(progress.max_iter, _MOST_ITERATIONS))
    point = minimize(objective, objective.start(prior[:, -1]), stage)
    progress.iterations, progress.converged = stage.iterations, stage.converged
    return objective.model(point)


class _Dual:
    """The last row of either half of a point belongs to the intercept."""

    memory = 5

    def __init__(
        self, problem: LogisticProblem, passes: LocalPasses, tol: float
    ) -> None:
        self._problem, self._passes, self._tol = problem, passes, tol
        self._shape = (2, passes.extent.rows + 1, problem.shape[0])
        self._half = self._shape[1] * self._shape[2]
        self._shares = passes.shares
        # The square of the constant column that stands for the intercept. Where that
        # is free, any value gives the same minimum, and a typical one the fewest steps.
        self._constant = problem.intercept**2
        if problem.is_centred:
            self._constant = float(problem.squares[:-1].max())
        matrix, self._gram = passes.matrix, None
        if isinstance(matrix, DenseMatrix) and matrix.shape[0] <= _MOST_STORED_ROWS:
            self._gram = DenseMatrix(matrix.row_gram(problem.shift), matrix.threads)

    def start(self, intercept: Floats) -> Floats:
        point = np.zeros(self._shape)
        if self._constant:
            point[:, -1] = intercept / self._constant, intercept
        return point.ravel()

    def model(self, point: Floats) -> Floats:
        mixture, scores = point.reshape(self._shape)
        model = self._passes.matrix.transposed_product(
            mixture[:-1], self._problem.shift
        )
        model[:, -1] = scores[-1]
        return model

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        problem, matrix, l2 = self._problem, self._passes.matrix, self._problem.l2[0]
        mixture, scores = point.reshape(self._shape)
        gradient = np.empty(self._shape)
        residuals = np.add(scores[:-1], scores[-1], out=gradient[0, :-1])
        loss, gradient[0, -1] = scores_to_residuals(
            residuals, self._passes.truth, self._shares, matrix.threads
        )
        penalised = slice(-1 if problem.is_centred else None)
        gradient[0, penalised] += l2 * mixture[penalised]
        gradient[1, -1] = self._constant * gradient[0, -1]
        if self._gram is None:
            shares = self._shares if problem.is_centred else None
            gradient[1, :-1] = matrix.row_gram_product(residuals, problem.shift, shares)
        else:
            zeros = np.zeros(self._shape[2])
            gradient[1, :-1] = self._gram.answer(residuals.T, zeros)[0]
        penalty = l2 / 2 * float(np.vdot(mixture[penalised], scores[penalised]))
        return loss + penalty, gradient.ravel()

    def inner(self, left: Floats, right: Floats) -> float:
        return float(left[: self._half] @ right[self._half :])

    def precondition(self, gradient: Floats) -> Floats:
        return gradient

    def renew(self, point: Floats, steps: int, remaining: float) -> bool:
        return False

    def is_flat(self, gradient: Floats) -> bool:
        primal = self.model(gradient)
        primal[:, -1] = gradient.reshape(self._shape)[0, -1] * bool(self._constant)
        return self._problem.is_flat(primal, self._tol)
