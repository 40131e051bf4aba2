"""Passes over dense rows, which are read in place."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.rows import gradient, gram, predict, sums
from mlfast._kernels.rows.panel import Rows
from mlfast._rows.lapack import Floats, reciprocal
from mlfast._rows.products import is_large, large_product
from mlfast._rows.summaries import (
    MOST_CANCELLATION,
    Moments,
    Ranges,
    Slope,
    require_finite,
)

Indices = NDArray[np.intp]

_FEW_OUTPUTS = 16


class DenseMatrix:
    """An aligned float32 or float64 array with any strides, not yet known as finite."""

    is_sparse = False

    def __init__(self, values: NDArray[Any], threads: int) -> None:
        self.values, self.threads = values, threads
        self.shape: tuple[int, int] = values.shape[0], values.shape[1]
        self.entries = values.size

    def take(self, rows: slice | Indices) -> "DenseMatrix":
        return DenseMatrix(self.values[rows], self.threads)

    def expand(self, rows: slice | Indices) -> NDArray[Any]:
        return self.values[rows]

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.ranges().low).all())

    def ranges(self) -> Ranges:
        return Ranges(*sums.column_ranges(Rows(self.values), self.threads))

    def answer(
        self,
        coef: NDArray[Any],
        intercept: Floats,
        answer: str = "scores",
        *,
        shift: Floats | None = None,
        threshold: float | None = None,
        against_zero: bool = False,
        single: bool = False,
    ) -> tuple[NDArray[Any], bool]:
        """Return an answer of the `predict` kernel, and whether X was surely finite."""
        if answer == "scores" and threshold is None and is_large(coef):
            scores = large_product(
                self.values, shift, coef, intercept, single, self.threads
            )
            return scores, bool(np.isfinite(scores[:, 0]).all())
        return predict.linear(
            Rows(self.values, shift, threshold),
            np.asarray(coef, np.float64),
            intercept,
            answer,
            against_zero,
            single,
            self.threads,
        )

    def transposed_product(self, factors: Floats, shift: Floats) -> Floats:
        """Return factors.T @ [X - shift, 1]."""
        if self.shape[1] > self.shape[0] and factors.shape[1] > _FEW_OUTPUTS:
            # Sums for each task would outgrow X, so tasks take its columns as rows.
            result = np.empty((self.shape[1] + 1, factors.shape[1]))
            columns, zeros = (
                Rows(self.values.T, shift, None, True),
                np.zeros(result.shape[1]),
            )
            predict.linear(
                columns,
                factors.T,
                zeros,
                "scores",
                False,
                False,
                self.threads,
                result[:-1],
            )
            result[-1] = factors.sum(axis=0)
            return result.T
        factors = np.ascontiguousarray(factors)
        rows = Rows(self.values, shift)
        return gradient.transposed_product(rows, factors, self.threads)

    def slope(
        self,
        model: Floats,
        shift: Floats,
        truth: Any,
        weights: Floats | None,
        scores_out: Floats | None = None,
    ) -> Slope:
        """The loss is logistic for class numbers, and squared for columns or None."""
        rows = Rows(self.values, shift)
        return Slope(
            *gradient.loss_and_gradient(
                rows, model, truth, weights, scores_out, self.threads
            )
        )

    def gram(
        self,
        shift: Floats,
        factors: Floats | None = None,
        *,
        extras: Floats | None = None,
        chosen: Indices | None = None,
        typical: Floats | None = None,
    ) -> Floats:
        """Return Z.T @ Z for chosen rows of Z = kron(factors, [X - shift, extras, 1]).

        Given each column's `typical` size, products are taken in float32.
        """
        rows, threads = Rows(self.values, shift), self.threads
        if typical is None:
            return gram.gram(rows, extras, True, chosen, factors, None, False, threads)
        # Powers of two, so that scaling rounds nothing.
        scale = np.ldexp(1.0, -np.frexp(typical)[1])
        if factors is not None:
            size = math.ldexp(1.0, math.frexp(factors.max())[1])
            factors, undo = factors / size, np.tile(size / scale, factors.shape[1])
        else:
            undo = 1 / scale
        result = gram.gram(rows, extras, True, chosen, factors, scale, True, threads)
        result *= undo
        result *= undo[:, None]
        return result

    def row_gram(self, shift: Floats, typical: float | None = None) -> Floats:
        """Return (X - shift) @ (X - shift).T, in float32 products given `typical`."""
        rows = Rows(self.values.T, shift, None, True)
        if typical is None:
            return gram.gram(rows, None, False, None, None, None, False, self.threads)
        scale = np.full(self.shape[0], math.ldexp(1.0, -math.frexp(typical)[1]))
        result = gram.gram(rows, None, False, None, None, scale, True, self.threads)
        result /= scale[0] ** 2
        return result

    def row_gram_product(
        self, factors: Floats, mean: Floats, _: Floats | None
    ) -> Floats:
        """Return C @ C.T @ factors for the centred rows C."""
        coef = self.transposed_product(factors, mean)[:, :-1]
        return self.answer(coef, np.zeros(len(coef)), shift=mean)[0]

    def class_sums(
        self,
        classes: int,
        codes: Indices,
        weights: Floats | None,
        threshold: float | None,
    ) -> tuple[Floats, bool]:
        """Return each class's column sums, and whether a value was negative."""
        rows = Rows(self.values, None, threshold)
        origins = np.broadcast_to(0.0, (classes, self.shape[1]))
        _, totals, _, negative = sums.class_sums(
            rows, origins, codes, weights, self.threads
        )
        require_finite(totals)
        return totals, negative

    def moments(
        self, classes: int, codes: Indices | None, weights: Floats | None
    ) -> Moments:
        rows = Rows(self.values)
        origins = self.values[_members(classes, codes, weights)].astype(np.float64)
        for _ in range(2):
            mass, totals, squares, _negative = sums.class_sums(
                rows, origins, codes, weights, self.threads
            )
            require_finite(squares)
            offsets = totals * reciprocal(mass)[:, None]
            centred = np.maximum(squares - totals * offsets, 0)
            origins = origins + offsets
            if (squares <= MOST_CANCELLATION**2 * centred).all():
                break
        origins[mass == 0] = 0
        return Moments(mass, origins, centred)

    def row_squares(self, shift: Floats, factors: Floats) -> Floats:
        """Return (X - shift)**2 @ factors.T."""
        return predict.squared_lengths(Rows(self.values, shift), factors, self.threads)


def _members(classes: int, codes: Indices | None, weights: Floats | None) -> Indices:
    """Return a row of each class that has one, and one that counts if there is any."""
    members = np.zeros(classes, np.intp)
    if codes is None:
        return members if weights is None else members + weights.argmax()
    for end in (64 * classes, len(codes)):
        head = codes[:end]
        rows = np.arange(len(head)) if weights is None else weights[:end].nonzero()[0]
        members.fill(-1)
        members[head[rows]] = rows
        if members.min() >= 0:
            break
    return members
