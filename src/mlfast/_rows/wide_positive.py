"""Least squares and ridge regression with many coefficients, none of them negative.

Few dense rows with a penalty are solved by Newton's method on the dual, and all others
by coordinate descent.
"""

import math

import numpy as np

from mlfast._rows.columns import ColumnSteps
from mlfast._rows.lapack import Floats, damped_cholesky
from mlfast._rows.least_squares import Problem, Solution
from mlfast._rows.matrix import DenseMatrix
from mlfast._rows.passes import Extent, LocalPasses

_LEAST_COLUMNS = 300
_MOST_STEPS = 100


def suits_dual_newton(extent: Extent, problem: Problem) -> bool:
    is_large = extent.columns > max(_LEAST_COLUMNS, 2 * extent.rows)
    return is_large and not extent.is_sparse and bool(problem.alphas.all())


def solve_wide_positive(
    passes: LocalPasses, problem: Problem, mean: Floats
) -> Solution:
    """The targets are centred already."""
    solution = None
    if suits_dual_newton(passes.extent, problem):
        solution = _dual_newton(passes, problem, mean)
    return solution or _descend(passes, problem, mean)


def _dual_newton(
    passes: LocalPasses, problem: Problem, mean: Floats
) -> Solution | None:
    """Find duals for which max(C.T @ duals, 0) is the best model, or give up.

    Their objective is quadratic while the same columns are positive, so Newton's method
    ends after a few changes of that set.
    """
    matrix, count = passes.matrix, passes.extent.rows
    roots = np.ones(count) if passes.weights is None else np.sqrt(passes.weights)

    def combine(duals: Floats) -> Floats:
        return matrix.transposed_product((duals * roots)[:, None], mean)[0, :-1]

    solution = Solution(np.zeros((len(problem.alphas), len(mean))), np.empty(0))
    for output, alpha in enumerate(problem.alphas):
        right = passes.truth[:, output] * roots
        duals, pulls = np.zeros(count), np.zeros(len(mean))
        is_free = combine(right) > 0
        for _ in range(problem.max_iter or _MOST_STEPS):
            gram = np.zeros((count, count))
            if is_free.any():
                part = DenseMatrix(matrix.values[:, is_free], matrix.threads)
                gram = part.row_gram(mean[is_free]) * roots * roots[:, None]
            fitted = matrix.answer(pulls.clip(0)[None], np.zeros(1), shift=mean)[0]
            residual = right - alpha * duals - fitted[:, 0] * roots
            if residual @ residual <= 1e-22 * (right @ right):
                break
            factor = damped_cholesky(gram + alpha * np.eye(count), 1e-15)
            step = factor.solve(residual[:, None])[:, 0]
            change = combine(step)
            length = _best_length(
                pulls, change, step @ (alpha * duals - right), alpha * step @ step
            )
            duals, pulls = duals + length * step, pulls + length * change
            is_free = pulls > 0
        else:
            return None
        solution.coef[output] = pulls.clip(0)
    return solution


def _best_length(pulls: Floats, change: Floats, slope: float, bend: float) -> float:
    """Minimise a parabola plus half the squares of the positive pulls, on a line."""
    length = 1.0
    for _ in range(_MOST_STEPS):
        is_free = pulls + length * change > 0
        moving = change * is_free
        before, length = length, -(slope + moving @ pulls) / (bend + moving @ moving)
        if abs(length - before) <= 1e-3 * length:
            break
    return length


def _descend(passes: LocalPasses, problem: Problem, mean: Floats) -> Solution:
    count, width = passes.matrix.shape
    masses = np.ones((1, count)) if passes.weights is None else passes.weights[None]
    solution = Solution(np.zeros((len(problem.alphas), width)), np.empty(0))
    for output, alpha in enumerate(problem.alphas):
        model, l2 = np.zeros((1, width + 1)), np.append(np.full(width, alpha), 0)
        steps = ColumnSteps(passes.matrix, mean, 0 * l2, l2, positive=True)
        objective, start = math.inf, 0.0
        for _ in range(problem.max_iter or 1000):
            slope = passes.slope(model, mean, [output])
            before, objective = objective, slope.loss + float(l2 @ model[0] ** 2) / 2
            start = start or objective
            enough = problem.tol**2 * max(objective, problem.tol * start)
            if before - objective <= enough:
                break
            gradient = slope.gradient + l2 * model
            is_open = (model > 0) | (gradient < 0)
            is_open[:, -1] = problem.centred
            model = steps.target(model, gradient, is_open, masses, None)
        else:
            solution.converged = False
        solution.coef[output] = model[0, :-1]
    return solution
