"""Least squares and ridge regression where the columns are too many for their scatter.

Dense rows are solved through their own Gram matrix, sparse ones by conjugate gradients.
"""

import math

import numpy as np

from mlfast._rows.factors import SINGLE_EPSILON
from mlfast._rows.lapack import EPSILON, Cholesky, Floats, graded_svd, reciprocal, svd
from mlfast._rows.least_squares import LEAST_EIGENVALUE, Problem, Solution
from mlfast._rows.matrix import DenseMatrix
from mlfast._rows.passes import Extent, LocalPasses
from mlfast._rows.wide_positive import solve_wide_positive, suits_dual_newton

_ALWAYS_TALL = 300
_USUAL_STEPS = 100
_MOST_POSITIVE = 2000
# Sparse rows that are this few are solved exactly, as dense ones.
_FEW_ROWS, _FEW_VALUES = 300, 1 << 19
_GAIN_WINDOW = 4
# Columns whose lengths differ by more than this need the slower, careful SVD.
_GRADED = 1e7
_ARITHMETIC = 1e-14


def is_wide(extent: Extent, problem: Problem) -> bool:
    """Tell whether the scatter would cost more than the solvers here."""
    width = extent.columns
    # Centring takes one dimension from the rows.
    is_short = width > extent.rows - problem.centred
    if problem.positive:
        if is_short and suits_dual_newton(extent, problem):
            return True
        return width > max(_MOST_POSITIVE, extent.rows * (not extent.is_sparse))
    if width <= _ALWAYS_TALL:
        return is_short and width > 30
    if extent.is_sparse:
        direct = width**3 / 50 + extent.entries**2 / extent.rows
        return direct > _USUAL_STEPS * extent.entries * math.sqrt(len(problem.alphas))
    return is_short


def solve_wide(passes: LocalPasses, problem: Problem) -> Solution:
    matrix, (count, width) = passes.matrix, passes.matrix.shape
    moments = passes.moments()
    if matrix.is_sparse and count <= _FEW_ROWS and count * width <= _FEW_VALUES:
        matrix = DenseMatrix(matrix.expand(slice(None)), matrix.threads)
    mean, squares = moments.means[0], moments.squares[0]
    origin = passes.truth[passes.shares.argmax()]
    offset = origin + passes.shares @ (passes.truth - origin)
    if not problem.centred:
        squares = squares + moments.weights[0] * mean**2
        mean, offset = np.zeros(width), np.zeros_like(offset)
    centred = LocalPasses(
        matrix, passes.truth - offset, passes.weights, passes.extent.is_single
    )
    if problem.positive:
        solution = solve_wide_positive(centred, problem, mean)
    elif isinstance(matrix, DenseMatrix):
        solution = _solve_dual(centred, matrix, problem, mean)
    else:
        solution = _conjugate_gradients(centred, problem, mean, squares)
    solution.intercept = offset - solution.coef @ mean
    return solution


def _solve_dual(
    passes: LocalPasses, matrix: DenseMatrix, problem: Problem, mean: Floats
) -> Solution:
    count, width = matrix.shape
    roots = np.ones(count) if passes.weights is None else np.sqrt(passes.weights)
    gram = matrix.row_gram(mean)
    if passes.weights is not None:
        gram *= roots
        gram *= roots[:, None]
    lifted = gram
    if problem.centred:
        # Centring makes this direction null. No target has a part in it, so lift it.
        lifted = gram + np.outer(
            roots, roots * (gram.trace() / count / (roots @ roots))
        )
    epsilon = SINGLE_EPSILON if passes.extent.is_single else EPSILON
    size = np.sqrt(gram.trace() + (roots @ roots) * (mean @ mean))
    noise = 2 * epsilon * size / np.sqrt(count)
    solution = Solution(np.zeros((len(problem.alphas), width)), np.empty(0))
    for alpha, outputs in problem.groups():
        factor = Cholesky(lifted + alpha * np.eye(count) if alpha else lifted)
        least, largest = factor.least_eigenvalue(), factor.scale.max()
        right = passes.truth[:, outputs] * roots[:, None]
        floor = max(LEAST_EIGENVALUE, count * problem.cut**2)
        if least <= floor or not (alpha or least * largest**2 > noise**2):
            _solve_by_svd(
                matrix, problem, mean, roots, right, epsilon, outputs, solution
            )
            continue
        duals, coef = np.zeros_like(right), np.zeros((len(outputs), width))
        residual, error = right, 1.0
        while True:
            step = factor.solve(residual)
            duals += step
            coef += matrix.transposed_product(step * roots[:, None], mean)[:, :-1]
            error *= EPSILON / least
            if error < 1e-12:
                break
            fitted = matrix.answer(coef, np.zeros(len(coef)), shift=mean)[0]
            residual = right - fitted * roots[:, None] - alpha * duals
        solution.coef[outputs] = coef
        if problem.needs_spectrum:
            solution.rank = max(
                int(np.count_nonzero(factor.scale)) - problem.centred, 0
            )
            solution.root = factor.root()
            if problem.centred:
                unit = roots / np.linalg.norm(roots)
                solution.root -= np.outer(solution.root @ unit, unit)
    return solution


def _solve_by_svd(
    matrix: DenseMatrix,
    problem: Problem,
    mean: Floats,
    roots: Floats,
    right: Floats,
    epsilon: float,
    outputs: np.ndarray,
    solution: Solution,
) -> None:
    rows = matrix.values - mean
    weight, alpha = roots @ roots, problem.alphas[outputs[0]]
    if problem.centred:
        rows -= roots**2 @ rows / weight  # the rounding of the mean
    rows *= roots[:, None]
    lengths = np.linalg.norm(rows, axis=0)
    is_graded = lengths.max() > _GRADED * lengths[lengths > 0].min(initial=np.inf)
    left, values, axes = graded_svd(rows) if is_graded else svd(rows)
    # Each direction is held to the rounding of the columns that take part in it.
    noise = _ARITHMETIC * lengths
    if not alpha:
        sizes = np.sqrt((lengths**2 + weight * mean**2) / len(rows))
        noise += 2 * epsilon * sizes * (lengths > 0)
    share = max(problem.cut, 0 if is_graded else _ARITHMETIC)
    kept = values > np.maximum(np.abs(axes) @ noise, share * values[0])
    gains = values[kept] / (values[kept] ** 2 + alpha)
    solution.coef[outputs] = right.T @ left[:, kept] * gains @ axes[kept]
    solution.rank, solution.root = int(kept.sum()), np.diag(values)


def _conjugate_gradients(
    passes: LocalPasses, problem: Problem, mean: Floats, squares: Floats
) -> Solution:
    """Run on the normal equations of all outputs at once."""
    count, width = passes.matrix.shape
    alphas, targets = problem.alphas[:, None], passes.truth
    weighted = targets if passes.weights is None else targets * passes.weights[:, None]
    # With fewer rows than columns, scaling costs steps and the least norm. So then only
    # columns that dwarf the penalty, or without one the smallest column, are scaled.
    smallest = squares[squares > 0].min(initial=np.inf)
    floor = np.where(alphas > 0, 1e3 * alphas, 1e8 * smallest) if count < width else 0
    damping = reciprocal(np.maximum(squares, floor) + alphas)

    def inner(left: Floats, right: Floats) -> Floats:
        products: Floats = (left[:, None] @ right[:, :, None])[:, 0, 0]
        return products

    residual = passes.matrix.transposed_product(weighted, mean)[:, :-1].copy()
    direction = residual * damping
    first = size = inner(residual, direction)
    start = objective = inner(weighted.T, targets.T)
    solution = Solution(np.zeros_like(residual), np.empty(0), converged=False)
    gains = []
    for solution.iterations in range(1, (problem.max_iter or 10 * width) + 1):
        image = passes.gram_product(direction, mean)
        image += alphas * direction
        length = size * reciprocal(inner(direction, image))
        solution.coef += length[:, None] * direction
        image *= length[:, None]
        residual -= image
        gains.append(length * size)
        objective = objective - gains[-1]
        damped = residual * damping
        before, size = size, inner(residual, damped)
        # A small residual alone proves little where the spectrum is wide.
        level = np.maximum(objective, problem.tol * start)
        is_flat = sum(gains[-_GAIN_WINDOW:]) <= problem.tol * level
        is_done = is_flat & (size <= problem.tol**2 * first) | (size <= 1e-28 * first)
        if is_done.all():
            solution.converged = True
            break
        size[size <= 1e-28 * first] = 0
        direction *= (size * reciprocal(before))[:, None]
        direction += damped
    return solution
