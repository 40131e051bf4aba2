"""Passes over CSR rows. A shift is applied to the results, so that zeros stay zero."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.rows import compressed, gradient, predict
from mlfast._kernels.rows.finite import all_finite
from mlfast._rows.dense import DenseMatrix, Indices
from mlfast._rows.lapack import Floats, reciprocal
from mlfast._rows.summaries import (
    MOST_CANCELLATION,
    Moments,
    Ranges,
    Slope,
    require_finite,
)

_EXPANDED_VALUES = 1 << 21
_USES_TO_REPAY_A_COPY = 50


class SparseMatrix:
    """Verified, finite CSR of floats; canonical unless it is only multiplied."""

    is_sparse = True

    def __init__(self, values: Any, threads: int) -> None:
        self.values, self.threads = values, threads
        self.shape: tuple[int, int] = values.shape
        self.entries = int(values.indptr[-1])
        self.rows = _compressed(values, self.shape[1])
        self._transposed_uses = 0

    @functools.cached_property
    def _by_column(self) -> Any:
        return self.values.tocsc()

    @functools.cached_property
    def _transposed(self) -> compressed.CompressedRows:
        # Gathering from a transposed copy needs no sums for each task, and no merging.
        return _compressed(self._by_column, self.shape[0])

    def take(self, rows: slice | Indices) -> "SparseMatrix":
        return SparseMatrix(self.values[rows], self.threads)

    def expand(self, rows: slice | Indices) -> NDArray[Any]:
        dense: NDArray[Any] = self.values[rows].toarray()
        return dense

    def is_finite(self) -> bool:
        return all_finite(self.values.data, self.threads)

    def ranges(self) -> Ranges:
        columns = self._by_column
        low, high = columns.min(axis=0), columns.max(axis=0)
        return Ranges(
            *(end.toarray().ravel().astype(np.float64) for end in (low, high))
        )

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
        if coef.shape[1] != self.shape[1]:
            raise ValueError("The shapes of the fitted attributes do not match X.")
        rows, X = self.rows, self.values
        if shift is not None:
            intercept = intercept - np.einsum("kj,j->k", coef, shift)
        is_ready = coef.dtype == np.float64 and coef.flags.f_contiguous
        is_few = not is_ready and 0 < self.entries < self.shape[1] // 4
        if is_few or threshold is not None:
            data, columns = X.data[: self.entries], X.indices[: self.entries]
            if is_few:  # converting all coefficients would take longer than the product
                coef, columns = coef[:, columns], np.arange(self.entries)
            if threshold is not None:
                data = (data > np.float64(threshold)).astype(np.float32)
            rows = _from_parts(data, columns, X.indptr, coef.shape[1])
        scores = self._multiply(rows, self.shape[0], coef.T, intercept)
        if answer == "scores" and not single:
            return scores, True
        found, _ = predict.from_scores(
            scores, answer, against_zero, single, self.threads
        )
        return found, True

    def _multiply(
        self, rows: Any, count: int, factors: Any, offsets: Floats | None = None
    ) -> Floats:
        factors = np.ascontiguousarray(factors, np.float64)
        offsets = np.zeros(factors.shape[1]) if offsets is None else offsets
        out = np.empty((count, factors.shape[1]))
        compressed.product(rows, factors, offsets, out, self.threads)
        return out

    def transposed_product(self, factors: Floats, shift: Floats) -> Floats:
        return self._transposed_product(factors, np.einsum("ik->k", factors), shift)

    def _transposed_product(
        self, factors: Floats, totals: Floats, shift: Floats
    ) -> Floats:
        result = np.empty((factors.shape[1], self.shape[1] + 1))
        np.multiply(-totals[:, None], shift, out=result[:, :-1])
        self._transposed_uses += 1
        is_early = self._transposed_uses <= _USES_TO_REPAY_A_COPY
        if factors.shape[1] == 1 and is_early and "_by_column" not in self.__dict__:
            weights = np.ascontiguousarray(factors[:, 0], np.float64)
            result[0, :-1] += compressed.weighted_sum(self.rows, weights, self.threads)
        else:
            result[:, :-1] += self._multiply(self._transposed, self.shape[1], factors).T
        result[:, -1] = totals
        return result

    def slope(
        self,
        model: Floats,
        shift: Floats,
        truth: Any,
        weights: Floats | None,
        scores_out: Floats | None = None,
    ) -> Slope:
        intercept = model[:, -1] - model[:, :-1] @ shift
        scores = self._multiply(self.rows, self.shape[0], model[:, :-1].T, intercept)
        if scores_out is not None:
            scores_out[:] = scores
        loss, totals = gradient.scores_to_residuals(
            scores, truth, weights, self.threads
        )
        return Slope(loss, self._transposed_product(scores, totals, shift))

    def gram(
        self,
        shift: Floats,
        factors: Floats | None = None,
        *,
        extras: Floats | None = None,
        chosen: Indices | None = None,
        typical: Floats | None = None,
    ) -> Floats:
        count, width = self.shape
        is_plain = factors is None or factors.shape[1] == 1
        if not is_plain or self.entries > count * width // 4:
            return self._expanded_gram(shift, factors, extras, chosen, typical)
        weights = None if factors is None else factors[:, 0] ** 2
        if chosen is not None:
            weights = np.bincount(chosen, weights, count).astype(np.float64)
        result = compressed.gram(self.rows, extras, True, weights, self.threads)
        before = result.diagonal()[:width].copy()
        result[:width] -= shift[:, None] * result[-1]
        result[:, :width] -= result[:, -1:] * shift
        # Only a column that is nearly full, such as a timestamp, can cancel like this.
        (lost,) = (before > MOST_CANCELLATION * result.diagonal()[:width]).nonzero()
        if len(lost):
            full = self.columns(lost).toarray() - shift[lost]
            weighted = full if weights is None else full * weights[:, None]
            part = self.transposed_product(weighted, shift)
            part[:, lost] = weighted.T @ full
            result[lost, :width], result[lost, -1] = part[:, :-1], part[:, -1]
            if extras is not None:
                result[lost, width:-1] = weighted.T @ extras
            result[:, lost] = result[lost].T
        return result

    def _expanded_gram(
        self,
        shift: Floats,
        factors: Floats | None,
        extras: Floats | None,
        chosen: Indices | None,
        typical: Floats | None,
    ) -> Floats:
        chosen = np.arange(self.shape[0]) if chosen is None else chosen
        step = _EXPANDED_VALUES // self.shape[1] + 1
        total: Any = 0
        for start in range(0, len(chosen), step):
            rows = chosen[start : start + step]
            total += DenseMatrix(self.expand(rows), self.threads).gram(
                shift,
                None if factors is None else factors[start : start + step],
                extras=None if extras is None else extras[rows],
                typical=typical,
            )
        result: Floats = total
        return result

    def row_gram_product(
        self, factors: Floats, _: Floats, shares: Floats | None
    ) -> Floats:
        """As for dense rows. The mean is shares @ X, or zero for None."""
        if shares is not None:
            factors = factors - shares[:, None] * np.einsum("ik->k", factors)
        coef = self._multiply(self._transposed, self.shape[1], factors)
        result = self._multiply(self.rows, self.shape[0], coef)
        if shares is not None:
            result -= shares @ result
        return result

    def class_sums(
        self,
        classes: int,
        codes: Indices,
        weights: Floats | None,
        threshold: float | None,
    ) -> tuple[Floats, bool]:
        limit = math.nan if threshold is None else threshold
        (totals,), negative = compressed.class_sums(
            self.rows, classes, codes, weights, limit, False, self.threads
        )
        return totals, negative

    def moments(
        self, classes: int, codes: Indices | None, weights: Floats | None
    ) -> Moments:
        (totals, squares), _ = compressed.class_sums(
            self.rows, classes, codes, weights, math.nan, True, self.threads
        )
        require_finite(squares)
        every = np.zeros(self.shape[0], np.intp) if codes is None else codes
        mass = np.bincount(every, weights, classes).astype(np.float64)
        means = totals * reciprocal(mass)[:, None]
        centred = squares - totals * means
        (lost,) = (squares > MOST_CANCELLATION**2 * centred).any(axis=0).nonzero()
        if len(lost):
            full = DenseMatrix(self.columns(lost).toarray(), self.threads)
            exact = full.moments(classes, codes, weights)
            means[:, lost], centred[:, lost] = exact.means, exact.squares
        return Moments(mass, means, centred)

    def column_squares(self, weights: Floats) -> Floats:
        (_, squares), _ = compressed.class_sums(
            self.rows, 1, None, weights, math.nan, True, self.threads
        )
        result: Floats = squares[0]
        return result

    def row_squares(self, shift: Floats, factors: Floats) -> Floats:
        terms = self.values.copy()
        terms.data = terms.data * (terms.data - 2 * shift[terms.indices])
        squares: Floats = np.maximum(terms @ factors.T + factors @ shift**2, 0)
        return squares

    def columns(self, chosen: Indices) -> Any:
        return self._by_column[:, chosen]


def _compressed(values: Any, width: int) -> compressed.CompressedRows:
    return _from_parts(values.data, values.indices, values.indptr, width)


def _from_parts(
    data: Any, indices: Any, starts: Any, width: int
) -> compressed.CompressedRows:
    if width >= 2**31:
        raise ValueError("A sparse X must have fewer than 2**31 rows and columns.")
    return compressed.CompressedRows(
        data, np.asarray(indices, np.int32), np.asarray(starts, np.int64), width
    )
