"""All that the solvers for tall data ask of the rows: passes with small results.

Every result of a pass adds up over blocks of rows with `+`. So a source of passes over
many blocks, wherever they lie, runs the same pass on each and adds the results.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mlfast._kernels.rows import predict
from mlfast._rows.hessians import HessianRequest, hessians
from mlfast._rows.lapack import Floats, triangle
from mlfast._rows.matrix import Matrix, require_finite
from mlfast._rows.summaries import (
    MOST_CANCELLATION,
    Moments,
    Ranges,
    Scatter,
    Slope,
    Triangle,
)

_ORIGIN_ROWS = 32
_COPIED_VALUES = 1 << 18
_FEW_TARGETS, _LEAST_BLOCK_ROWS = 48, 512
_TRIANGLE_VALUES = 1 << 15


@dataclass(frozen=True)
class Extent:
    """What a source knows about its rows without a pass."""

    rows: int
    columns: int
    entries: int
    is_sparse: bool
    is_single: bool
    """Whether the values were rounded to float32."""


class Passes(Protocol):
    """Weighted rows of X, with columns of targets, class numbers, or neither."""

    @property
    def extent(self) -> Extent: ...

    def class_weights(self, classes: int) -> Floats:
        """Return each class's total weight."""

    def moments(self) -> Moments:
        """Summarise the columns of X, as one class."""

    def ranges(self) -> Ranges:
        """Find the ends of the columns of X, over the rows that have weight."""

    def scatter(self, single: bool) -> Scatter:
        """Summarise [X, targets], with float32 products if `single`."""

    def triangle(self, shift: Floats) -> Triangle:
        """Decompose [1, [X, targets] - shift]."""

    def slope(self, model: Floats, shift: Floats, outputs: Any = None) -> Slope:
        """Return the logistic loss, or the squared one on some `outputs` or all."""

    def gram_product(self, directions: Floats, shift: Floats) -> Floats:
        """Return directions @ C.T @ C for C = X - shift."""

    def hessians(self, request: HessianRequest) -> Floats:
        """Return Hessians of the logistic loss."""

    def class_curvature(self, model: Floats, shift: Floats) -> Floats:
        """Return the Hessian of the multinomial loss by the intercepts alone."""

    def sample(self, step: int) -> "Passes":
        """Return a source over every `step`-th row."""


class LocalPasses:
    """Passes over one block of rows in memory."""

    def __init__(
        self,
        matrix: Matrix,
        truth: Any = None,
        weights: Floats | None = None,
        is_single: bool = False,
    ) -> None:
        self.matrix, self.truth, self.weights = matrix, truth, weights
        self.extent = Extent(*matrix.shape, matrix.entries, matrix.is_sparse, is_single)
        # A Hessian is mostly asked for at the model of the last gradient.
        self._scored: tuple[Floats, Floats, Floats] | None = None
        self._leverages: tuple[Floats, Floats] | None = None
        self._samples: dict[int, LocalPasses] = {}

    @property
    def shares(self) -> Floats:
        """Each row's part of the total weight."""
        if self.weights is None:
            return np.full(self.extent.rows, 1 / self.extent.rows)
        return self.weights / float(self.weights.sum())

    def class_weights(self, classes: int) -> Floats:
        return np.bincount(self.truth, self.weights, classes).astype(np.float64)

    def moments(self) -> Moments:
        return self.matrix.moments(1, None, self.weights)

    def ranges(self) -> Ranges:
        if self.weights is None or self.weights.all():
            return self.matrix.ranges()
        (rows,) = self.weights.nonzero()
        step = _COPIED_VALUES * self.extent.rows // (self.extent.entries + 1) + 1
        far = np.full(self.extent.columns, np.inf)
        parts = (
            self.matrix.take(rows[start : start + step]).ranges()
            for start in range(0, len(rows), step)
        )
        return functools.reduce(operator.add, parts, Ranges(far, -far))

    def scatter(self, single: bool) -> Scatter:
        width, matrix, weights = self.extent.columns, self.matrix, self.weights
        if self.truth is not None and self.truth.shape[1] > _FEW_TARGETS + width // 4:
            return self._scatter_with_many_targets(single)
        factors = None if weights is None else np.sqrt(weights)[:, None]
        origin, spread = self._guess_moments()
        typical = np.append(spread, 1.0) if single else None
        while True:
            extras = None if self.truth is None else self.truth - origin[width:]
            gram = matrix.gram(origin[:width], factors, extras=extras, typical=typical)
            squares = gram.diagonal()[:-1].copy()
            if typical is not None and not _fits_float32(gram, typical):
                typical = None
                continue
            require_finite(squares)
            weight, totals, products = gram[-1, -1], gram[-1, :-1], gram[:-1, :-1]
            offset = totals / weight if weight else totals
            products -= totals[:, None] * offset
            mean = origin + offset
            allowed = MOST_CANCELLATION if typical is None else 4
            is_lost = (squares > allowed * products.diagonal()) & (mean != origin)
            if spread is None or not is_lost.any():
                return Scatter(float(weight), mean, products[:width])
            origin, spread = mean, None

    def _scatter_with_many_targets(self, single: bool) -> Scatter:
        """Leave out the targets' products with each other, which nothing needs."""
        own = LocalPasses(self.matrix, None, self.weights).scatter(single)
        shares = self.shares
        origin = self.truth[shares.argmax()]
        step = max(_COPIED_VALUES // len(origin), _LEAST_BLOCK_ROWS)
        step = self.extent.rows if self.matrix.is_sparse else step
        # Shifting the rows by a rounded mean leaves their sums a little off zero.
        cross = np.zeros((len(origin), self.extent.columns + 1))
        drift = self.matrix.transposed_product(shares[:, None], own.mean)[0, :-1]
        for start in range(0, self.extent.rows, step):
            rows = slice(start, start + step)
            gaps = self.truth[rows] - origin
            if self.weights is not None:
                gaps *= self.weights[rows, None]
            cross += self.matrix.take(rows).transposed_product(gaps, own.mean)
        require_finite(cross)
        products = cross[:, :-1].T - np.outer(drift, cross[:, -1])
        mean = np.append(own.mean, origin + cross[:, -1] / own.weight)
        return Scatter(own.weight, mean, np.hstack([own.products, products]))

    def _guess_moments(self) -> tuple[Floats, Any]:
        """Take mean and spread from a few rows. A constant column's mean is exact."""
        count = self.extent.rows
        if self.weights is None:
            rows = np.arange(0, count, count // _ORIGIN_ROWS + 1)
        else:
            ends = self.weights.cumsum()
            rows = ends.searchsorted(np.linspace(0.01, 0.99, _ORIGIN_ROWS) * ends[-1])
        sample = self._joined(rows)
        with np.errstate(all="ignore"):
            gaps = sample - sample[0]
            origin = sample[0] + gaps.sum(axis=0) / len(gaps)
        return origin, np.abs(gaps).max(axis=0)

    def _joined(self, rows: Any) -> Floats:
        values = self.matrix.expand(rows)
        if self.truth is None:
            return np.asarray(values, np.float64)
        return np.concatenate([values, self.truth[rows]], axis=1)

    def triangle(self, shift: Floats) -> Triangle:
        step = max(_TRIANGLE_VALUES // len(shift), 8 * len(shift))

        def decompose(start: int) -> Triangle:
            values = self._joined(slice(start, start + step))
            block = np.ones((len(values), len(shift) + 1), order="F")
            np.subtract(values, shift, out=block[:, 1:])
            if self.weights is not None:
                block *= np.sqrt(self.weights[start : start + step, None])
            return Triangle(triangle(block))

        blocks = map(decompose, range(0, self.extent.rows, step))
        return functools.reduce(operator.add, blocks)

    def slope(self, model: Floats, shift: Floats, outputs: Any = None) -> Slope:
        truth = self.truth
        if outputs is not None and len(model) < truth.shape[1]:
            truth = np.ascontiguousarray(truth[:, outputs])
        scores = None
        if self._scored is not None:
            scores = self._scored[2]
            self._scored = model.copy(), shift, scores
        return self.matrix.slope(model, shift, truth, self.weights, scores)

    def gram_product(self, directions: Floats, shift: Floats) -> Floats:
        model = np.zeros((len(directions), len(shift) + 1))
        model[:, :-1] = directions
        return self.matrix.slope(model, shift, None, self.weights).gradient[:, :-1]

    def hessians(self, request: HessianRequest) -> Floats:
        leverages = None
        if request.share < 1:
            if self._leverages is None or self._leverages[0] is not request.rarity:
                squares = self.matrix.row_squares(request.shift, request.rarity[:, :-1])
                squares += request.rarity[:, -1]
                self._leverages = request.rarity, squares
            leverages = self._leverages[1]
        chances = self.probabilities(request.model, request.shift)
        return hessians(self.matrix, self.weights, chances, leverages, request)

    def probabilities(self, model: Floats, shift: Floats) -> Floats:
        """Return a column for each class, also where the model has one row for two."""
        known = self._scored
        if known is None or known[1] is not shift or (known[0] != model).any():
            intercept = np.ascontiguousarray(model[:, -1])
            scores, _ = self.matrix.answer(model[:, :-1], intercept, shift=shift)
            known = self._scored = model.copy(), shift, scores
        return predict.from_scores(
            known[2], "probability", len(model) == 1, False, self.matrix.threads
        )[0]

    def class_curvature(self, model: Floats, shift: Floats) -> Floats:
        chances = self.probabilities(model, shift)
        masses = chances if self.weights is None else chances * self.weights[:, None]
        curvature: Floats = np.diag(masses.sum(axis=0)) - masses.T @ chances
        return curvature

    def sample(self, step: int) -> "LocalPasses":
        if step == 1:
            return self
        if step not in self._samples:
            self._samples[step] = self._sample(step)
        return self._samples[step]

    def _sample(self, step: int) -> "LocalPasses":
        truth, weights = (
            None if part is None else np.ascontiguousarray(part[::step])
            for part in (self.truth, self.weights)
        )
        matrix = self.matrix.take(slice(None, None, step))
        return LocalPasses(matrix, truth, weights, self.extent.is_single)


def _fits_float32(gram: Floats, typical: Floats) -> bool:
    """Whether the guessed scales kept all products far inside float32's range."""
    squares, touched = gram.diagonal(), gram.any(axis=0)
    with np.errstate(all="ignore"):
        relative = squares / (np.where(typical > 0, typical, 1) ** 2 * squares[-1])
    return bool(((relative > 1e-24) & (relative < 1e24) | ~touched).all())
