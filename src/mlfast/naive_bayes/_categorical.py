"""Naive Bayes on columns of category numbers."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import naive_bayes

from mlfast._base.matrices import require_finite_rows
from mlfast._kernels.rows import predict, sums
from mlfast._kernels.rows.panel import Rows
from mlfast._rows.lapack import Floats
from mlfast._rows.matrix import DenseMatrix, Indices, require_finite
from mlfast.naive_bayes._base import DiscreteNaiveBayes

_MOST_COUNTS = 1 << 31


class CategoricalNB(DiscreteNaiveBayes, naive_bayes.CategoricalNB):
    """Models each column, of the numbers 0, 1, 2 and so on, as a die for each class.

    Parameters and attributes are those of :class:`sklearn.naive_bayes.CategoricalNB`.

    Examples
    --------
    >>> CategoricalNB().fit([[0, 2], [1, 0]], [0, 1]).predict([[1, 1]])
    array([1])
    """

    _stock_class = naive_bayes.CategoricalNB
    _known_parameters = DiscreteNaiveBayes._known_parameters | {"min_categories"}
    _fitted_attributes = (
        *DiscreteNaiveBayes._fitted_attributes,
        "category_count_",
        "n_categories_",
        "_joined",
    )
    _unsaved_attributes = ("_joined",)

    def _add_batch(
        self,
        matrix: DenseMatrix,
        is_single: bool,
        codes: Indices,
        weights: Floats | None,
    ) -> None:
        sizes = self._category_counts(matrix)
        starts = _starts(sizes)
        table = sums.category_counts(
            Rows(matrix.values),
            starts,
            len(self.classes_),
            codes,
            weights,
            matrix.threads,
        )
        earlier = self.__dict__.get("category_count_", ())
        for start, counts in zip(starts, earlier, strict=False):
            table[:, start : start + counts.shape[1]] += counts
        self._add_class_counts(codes, weights)
        smoothed = table + self._smoothing()
        totals = np.add.reduceat(smoothed, starts[:-1], axis=1)
        logs = np.log(smoothed) - np.log(totals).repeat(sizes, axis=1)
        self.n_categories_ = sizes
        self.category_count_ = _split(table, starts)
        self._keep_logs(np.ascontiguousarray(logs.T), starts)

    def _keep_logs(self, table: Floats, starts: Indices) -> None:
        """Show the kernel's table as views, so that edits to them reach it."""
        self.feature_log_prob_ = _split(table.T, starts)
        self._joined = tuple(self.feature_log_prob_), table, starts

    def _logs(self) -> tuple[Floats, Indices]:
        """Return a table with a row for each category, and each column's first row."""
        parts = self.feature_log_prob_
        views, table, starts = self.__dict__.get("_joined", ((), None, None))
        if len(parts) == len(views) and all(map(operator.is_, parts, views)):
            return table, starts
        table = np.concatenate(parts, axis=1, dtype=np.float64).T
        return np.ascontiguousarray(table), _starts([len(part[0]) for part in parts])

    def _category_counts(self, matrix: DenseMatrix) -> NDArray[np.int64]:
        sizes = np.maximum(
            self._greatest(matrix) + 1, self.__dict__.get("n_categories_", 0)
        )
        if self.min_categories is not None:
            least = np.asarray(self.min_categories)
            if least.dtype.kind not in "iu":
                raise ValueError(
                    f"'min_categories' should have integral type. Got {least.dtype} "
                    "instead."
                )
            if least.shape not in ((), (1,), sizes.shape):
                raise ValueError(
                    f"'min_categories' should have shape {sizes.shape} when an "
                    f"array-like is provided. Got {least.shape} instead."
                )
            sizes = np.maximum(sizes, least)
        if sizes.sum() * len(self.classes_) > _MOST_COUNTS:
            raise ValueError(
                f"Column {sizes.argmax()} would have {sizes.max():.3g} categories. "
                "Number them from 0, for example with OrdinalEncoder."
            )
        whole: NDArray[np.int64] = sizes.astype(np.int64)
        return whole

    def _greatest(self, matrix: DenseMatrix) -> Floats:
        """Return each column's greatest category. Fractions are cut off."""
        ranges = matrix.ranges()
        require_finite(ranges.low)
        if ranges.low.min() <= -1:
            self._refuse_negative()
        return np.trunc(ranges.high)

    def _scores(
        self, matrix: DenseMatrix, is_single: bool, answer: str
    ) -> tuple[NDArray[Any], bool]:
        table, starts = self._logs()
        priors = np.ascontiguousarray(self.class_log_prior_, np.float64)
        found, is_finite = predict.categorical(
            Rows(matrix.values), table, starts, priors, answer, matrix.threads
        )
        if not is_finite:
            require_finite_rows(self, matrix)
            greatest, sizes = self._greatest(matrix), np.diff(starts)
            for column in np.flatnonzero(greatest >= sizes):
                raise ValueError(
                    f"Column {column} holds the category {greatest[column]:.0f}, but "
                    f"was fitted with {sizes[column]} categories. Set min_categories."
                )
        return found, True

    def _restore(self) -> None:
        super()._restore()
        shapes = [(len(self.classes_), size) for size in self.n_categories_]
        for parts in (self.category_count_, self.feature_log_prob_):
            found = [part.shape for part in parts]
            if found != shapes or len(shapes) != self.n_features_in_:
                raise ValueError("its tables do not match n_categories_.")
        self._keep_logs(*self._logs())


def _split(table: Floats, starts: Indices) -> list[Floats]:
    return [table[:, start:end] for start, end in itertools.pairwise(starts.tolist())]


def _starts(sizes: Any) -> Indices:
    starts = np.zeros(len(sizes) + 1, np.intp)
    starts[1:] = sizes
    return starts.cumsum()
