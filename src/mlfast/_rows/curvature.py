"""Estimates of the logistic objective's Hessian, and what they cost.

| Estimate | Used for |
|---|---|
| the whole Hessian | two classes, small multinomial models, and where blocks crawl |
| one block for each contrast among the classes | large multinomial models |
| the diagonal | the first steps where those are dear; very many columns |
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from mlfast._rows.hessians import HessianRequest
from mlfast._rows.lapack import (
    Cholesky,
    Floats,
    damped_cholesky,
    eigenpairs,
    reciprocal,
)
from mlfast._rows.logistic_problem import LogisticProblem, odd_step

_WHOLE_SIZE = 600
_MOST_COLUMNS = 3000
_MOST_BLOCK_VALUES = 1 << 25
_ROWS_PER_COLUMN = 20
_SINGLE_SIZE = 24
_PATIENCE = 4
_LEAST_SINGLE_EIGENVALUE = 2e-6
# Keeps rounding in the gradient from moving the model along null directions.
_JITTER = 1e-11


class Curvature:
    def __init__(self, problem: LogisticProblem, whole_size: int = _WHOLE_SIZE) -> None:
        self._problem = problem
        outputs, width = problem.shape
        self.is_whole = outputs == 1 or outputs * width <= whole_size
        self.is_possible = (
            width <= _MOST_COLUMNS and outputs * width**2 <= _MOST_BLOCK_VALUES
        )
        self._size = outputs * width if self.is_whole else width
        self._is_single = self._size >= _SINGLE_SIZE
        self._rows = 1000 + _ROWS_PER_COLUMN * math.sqrt(width * self._size)
        if not self.is_whole:
            self._rows /= 5
        self._contrasts: Floats | None = None
        self._wariness, self._widenings = 1.0, 0
        self._steps: dict[float, int] = {}
        shares = problem.class_weights / problem.weight
        doubt = max(1 - shares @ shares, 1e-6) / max(outputs - 1, 2)
        self._inverse_diagonal = reciprocal(doubt * problem.squares + problem.l2)
        self._rarity = self._inverse_diagonal[None]

    @property
    def rounding(self) -> float:
        """The relative error of an estimate's entries."""
        return 1e-7 if self._is_single else _JITTER

    @functools.cached_property
    def _caution(self) -> Floats:
        """The inverse of about the longest step that an entry of the model may take."""
        problem = self._problem
        if problem.classes == 2:
            return np.divide(problem.sizes, 10)
        # A rare class's probability grows exponentially, so its outermost row counts.
        ranges = problem.passes.ranges()
        reach = np.maximum(ranges.high - problem.shift, problem.shift - ranges.low)
        return np.append(np.minimum(reach, 300 * problem.sizes[:-1]) / 6, 1 / 6)

    def widen(self) -> None:
        """Use more rows from now on, and if that keeps failing, more digits."""
        self._widenings += 1
        if self._widenings > _PATIENCE:
            self._is_single = False
        self._rows *= 2

    def recover(self) -> None:
        """Ask for shorter steps, after one that was far too long."""
        self._wariness = min(8 * self._wariness, 1)
        self.widen()

    def cost(self) -> float:
        """Return the time of an estimate over that of a gradient, each in ns."""
        if not self.is_possible:
            return math.inf
        extent, (outputs, width) = self._problem.passes.extent, self._problem.shape
        length = extent.entries / extent.rows
        row = (
            length * (0.6 + 0.1 * outputs) * (2 if extent.is_sparse else 1)
            + 4 * outputs
        )
        gradient = extent.rows * row + 60_000 + 30 * outputs * width
        product = self._size**2 / (80 if self._is_single else 40) + self._size
        if extent.is_sparse and self._size == width:
            product = min(product + width, length**2)
        seen = extent.rows / self._step()
        blocks = 1 if self.is_whole else outputs - 1
        block = min(self._rows, seen) * product + 15 * seen + 100_000
        block += self._size**3 / 50 + 15 * self._size**2
        return (blocks * block + seen * row) / gradient

    def _step(self) -> int:
        """Rows are first taken at even steps, and then by what they add."""
        if self._rows not in self._steps:
            self._steps[self._rows] = self._problem.fair_step(3 * self._rows)
        return self._steps[self._rows]

    def hessians(self, model: Floats, gradient: Floats) -> Floats:
        """Return a stack of one matrix, or of one for each contrast."""
        problem, step = self._problem, self._step()
        passes = problem.passes.sample(step)
        weight = (
            passes.class_weights(problem.classes).sum() if step > 1 else problem.weight
        )
        share = self._rows / passes.extent.rows
        share = 1.0 if share > 0.7 or self._size < 2 * _SINGLE_SIZE else share
        if not self.is_whole:
            self._contrasts = self._find_contrasts(model)
        typical = problem.sizes if self._is_single else None
        stack = passes.hessians(
            HessianRequest(
                model, problem.shift, share, self._rarity, typical, self._contrasts
            )
        )
        stack /= weight
        width = problem.shape[1]
        # Rows that are surely wrong have a slope but no curvature, and would ask for an
        # endless step. This bounds it, and fades with the gradient and with time.
        pulls = gradient if self._contrasts is None else self._contrasts @ gradient
        damping = np.abs(pulls) * (self._caution * self._wariness) + problem.l2
        self._wariness /= 2
        for matrix, part in zip(stack, damping.reshape(len(stack), -1), strict=True):
            matrix.ravel()[:: len(matrix) + 1] += part
        if self.is_whole and len(model) > 1:
            # A column can be rare among the doubts about one class and not another.
            floor = 1e-6 * reciprocal(self._inverse_diagonal)
            self._rarity = reciprocal(
                np.maximum(stack[0].diagonal().reshape(model.shape), floor)
            )
        if not problem.intercept:
            stack[:, width - 1 :: width] = stack[:, :, width - 1 :: width] = 0
        return stack

    def _find_contrasts(self, model: Floats) -> Floats:
        """Return the directions among the classes that the mean curvature decouples."""
        problem = self._problem
        sample = problem.passes.sample(odd_step(problem.passes.extent.rows / 2000))
        mean = sample.class_curvature(model, problem.shift)
        # Adding the same to every class changes nothing, so that direction is left out.
        mean -= mean.trace() + 1
        return eigenpairs(mean)[1][:-1]

    def inverse(self, model: Floats, gradient: Floats) -> Callable[[Floats], Floats]:
        """Return a function that solves with a new estimate, for a flat gradient."""
        stack = self.hessians(model, gradient)
        outputs, width = self._problem.shape
        if self.is_whole and outputs > 1:
            # No gradient points along the classes' common shift, so it is made stiff.
            blocks, own = (
                stack.reshape(outputs, width, outputs, width),
                np.arange(width),
            )
            blocks[:, own, :, own] += (
                stack[0].diagonal().reshape(-1, width).min(0)[:, None, None]
            )
        factors = [damped_cholesky(matrix, _JITTER) for matrix in stack]
        if self._is_single and not all(map(_survives_float32, factors[:1])):
            self._is_single = False
            return self.inverse(model, gradient)
        contrasts = self._contrasts

        def solve(gradient: Floats) -> Floats:
            if contrasts is None:
                step = factors[0].solve(gradient[:, None]).reshape(outputs, width)
                if outputs > 1:
                    step -= step.mean(axis=0)
                return step.ravel()
            parts = contrasts @ gradient.reshape(outputs, width)
            for part, factor in zip(parts, factors, strict=True):
                part[:] = factor.solve(part[:, None])[:, 0]
            mixed: Floats = contrasts.T @ parts
            return mixed.ravel()

        return solve

    def divide_by_diagonal(self, gradient: Floats) -> Floats:
        step: Floats = gradient.reshape(self._problem.shape) * self._inverse_diagonal
        return step.ravel()


def _survives_float32(factor: Cholesky) -> bool:
    return factor.jitter == _JITTER and (
        factor.least_eigenvalue() > _LEAST_SINGLE_EIGENVALUE
    )
