"""Least squares and ridge regression from the scatter of tall data.

One pass gives the normal equations. Where their rounding could show in the answer,
further passes correct it with residuals from the rows themselves.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlfast._rows.factors import SINGLE_EPSILON, Spectrum, factorize, penalised
from mlfast._rows.lapack import EPSILON, Cholesky, Floats, damped_cholesky, reciprocal
from mlfast._rows.passes import Passes
from mlfast._rows.quadratic import minimize_quadratic
from mlfast._rows.summaries import Scatter

# Refinement gains at least three digits a pass above these scaled eigenvalues.
LEAST_EIGENVALUE = 1e-11
_LEAST_SINGLE_EIGENVALUE = 2e-5
# From these widths on, float32 products save more than their extra passes cost.
_SINGLE_WIDTH = {True: 40, False: 256}
_MOST_REFINEMENTS = 8


@dataclass(frozen=True)
class Problem:
    alphas: Floats
    """The ridge penalty of each output."""
    centred: bool
    positive: bool
    cut: float = 0.0
    """Scaled singular values below this share of the greatest count as zero."""
    needs_spectrum: bool = False
    tol: float = 1e-4
    max_iter: int | None = None

    def groups(self) -> Iterator[tuple[float, Any]]:
        """Yield each penalty, and the outputs that have it."""
        for alpha in sorted(set(self.alphas.tolist())):
            yield alpha, (self.alphas == alpha).nonzero()[0]


@dataclass
class Solution:
    coef: Floats
    intercept: Floats
    rank: int | None = None
    root: Floats | None = None
    """A small matrix with the singular values of the centred rows."""
    iterations: int = 1
    converged: bool = True


def solve_tall(passes: Passes, problem: Problem) -> Solution:
    extent = passes.extent
    single = (
        extent.columns >= _SINGLE_WIDTH[extent.is_single]
        and extent.rows >= 4 * extent.columns
        and not (extent.is_sparse or problem.positive or problem.cut)
        and (extent.is_single or not problem.needs_spectrum)
    )
    solution = _solve(passes, problem, single=True) if single else None
    solution = solution or _solve(passes, problem, single=False)
    assert solution is not None
    return solution


def _solve(passes: Passes, problem: Problem, single: bool) -> Solution | None:
    width = passes.extent.columns
    scatter = passes.scatter(single)
    if not problem.centred:
        scatter = scatter.about_zero()
    model = np.empty((len(problem.alphas), width + 1))
    model[:, -1] = scatter.mean[width:]
    right = scatter.products[:, width:]
    solution = Solution(model[:, :-1], model[:, -1])
    factor: Cholesky | Spectrum
    for alpha, outputs in problem.groups():
        if problem.positive:
            for output in outputs:
                solution.converged &= _solve_positive(
                    passes, problem, scatter, model, output
                )
            continue
        if single:
            factor = Cholesky(penalised(scatter, width, alpha))
            if factor.least_eigenvalue() < _LEAST_SINGLE_EIGENVALUE:
                return None
        else:
            factor = factorize(
                passes,
                scatter,
                centred=problem.centred,
                least=LEAST_EIGENVALUE,
                alpha=alpha,
                cut=problem.cut,
            )
        if isinstance(factor, Spectrum) and factor.solution is not None:
            model[outputs, :-1] = factor.solution[outputs]
        else:
            model[outputs, :-1] = factor.solve(right[:, outputs]).T
            error = (SINGLE_EPSILON if single else EPSILON) / factor.least_eigenvalue()
            _refine(passes, problem, scatter, model, outputs, factor.solve, error)
        if isinstance(factor, Spectrum):
            model[outputs, :-1] = factor.least_norm(model[outputs, :-1])
        if problem.needs_spectrum:
            counted = factor.kept if isinstance(factor, Spectrum) else factor.scale
            solution.rank, solution.root = int(np.count_nonzero(counted)), factor.root()
    solution.intercept = model[:, -1] - solution.coef @ scatter.mean[:width]
    return solution


def _refine(
    passes: Passes,
    problem: Problem,
    scatter: Scatter,
    model: Floats,
    outputs: Any,
    solve: Callable[[Floats], Floats],
    error: float,
) -> None:
    """Correct some rows of the model, given the relative `error` of one solve."""
    width, alpha = passes.extent.columns, problem.alphas[outputs[0]]
    wanted = 1e-5 if passes.extent.is_single else 1e-12
    change = 1.0
    for _ in range(_MOST_REFINEMENTS):
        if change * error <= wanted:
            return
        scale = np.sqrt(np.abs(scatter.products.diagonal()))
        part = model[outputs]
        gradient = passes.slope(part, scatter.mean[:width], outputs).gradient
        step = solve((gradient[:, :-1] + alpha * part[:, :-1]).T).T
        model[outputs, :-1] -= step
        if problem.centred:
            model[outputs, -1] -= gradient[:, -1] / scatter.weight
        sizes = np.abs(part[:, :-1] * scale).max(axis=1)
        steps = np.abs(step * scale).max(axis=1)
        before, change = change, float((steps / np.where(sizes, sizes, math.inf)).max())
        if change > before / 4:
            return
        # The estimate is cautious, and a correction shows the real rate.
        error = min(error, 10 * change / before)


def _solve_positive(
    passes: Passes, problem: Problem, scatter: Scatter, model: Floats, output: int
) -> bool:
    width = passes.extent.columns
    gram = penalised(scatter, width, problem.alphas[output])
    right = scatter.products[:, width + output]
    coef, converged = minimize_quadratic(
        np.ascontiguousarray(gram),
        -right,
        np.zeros(width),
        np.zeros(width),
        positive=True,
        enough=1e-22 * (right**2 * reciprocal(gram.diagonal())).max(),
        rounds=problem.max_iter or 100,
    )
    model[output, :-1] = coef
    is_free = coef > 0
    factor = damped_cholesky(gram * is_free * is_free[:, None], 1e-15)
    least = factor.least_eigenvalue()
    if converged and least > LEAST_EIGENVALUE:
        _refine(
            passes, problem, scatter, model, [output], factor.solve, EPSILON / least
        )
        np.maximum(model[output, :-1], 0, out=model[output, :-1])
    return converged
