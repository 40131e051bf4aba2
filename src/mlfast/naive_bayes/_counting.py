"""Naive Bayes on counts and on binary columns, whose scores are linear in the row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import naive_bayes

from mlfast._base.matrices import require_shape
from mlfast._base.threads import thread_count
from mlfast._kernels.rows.finite import all_finite
from mlfast._kernels.rows.logarithms import log_complements, log_shares
from mlfast._rows.lapack import Floats
from mlfast._rows.matrix import Indices, Matrix
from mlfast.naive_bayes._base import DiscreteNaiveBayes

# Stands for log(0), which would give NaN for a count of zero.
_IMPOSSIBLE = -1e250


class _Counting(DiscreteNaiveBayes):
    _fitted_attributes = (
        *DiscreteNaiveBayes._fitted_attributes,
        "feature_count_",
        "_linear",
    )
    _unsaved_attributes = ("_linear",)
    _accepts_sparse = True
    _accepts_negative = False

    def _log_probabilities(self, alpha: Floats, threads: int) -> Floats:
        """Take `alpha` for each column."""
        raise NotImplementedError

    def _threshold(self) -> float | None:
        return None

    def _terms(self, logs: Floats) -> tuple[Floats, Floats | float]:
        """Return the scores' coefficients, and what they add to the priors."""
        return _possible(logs), 0.0

    def _add_batch(
        self, matrix: Matrix, is_single: bool, codes: Indices, weights: Floats | None
    ) -> None:
        counts, has_negative = matrix.class_sums(
            len(self.classes_), codes, weights, self._threshold()
        )
        if has_negative and not self._accepts_negative:
            self._refuse_negative()
        if "feature_count_" in self.__dict__:
            counts += self.feature_count_
        self.feature_count_: Floats = counts
        self._add_class_counts(codes, weights)
        alpha = np.full(matrix.shape[1], self._smoothing())
        self.feature_log_prob_ = logs = self._log_probabilities(alpha, matrix.threads)
        self._linear = logs, *self._terms(logs)

    def _priors(self) -> Any:
        return self.class_log_prior_

    def _scores(
        self, matrix: Matrix, is_single: bool, answer: str
    ) -> tuple[NDArray[Any], bool]:
        source, coef, offsets = self._linear
        if source is not self.feature_log_prob_:
            coef, offsets = self._terms(np.asarray(self.feature_log_prob_, np.float64))
        intercept = np.add(self._priors(), offsets, dtype=np.float64)
        found, is_finite = matrix.answer(
            coef, intercept, answer, threshold=self._threshold()
        )
        if coef is not source and answer in ("scores", "log probability"):
            found[found < _IMPOSSIBLE * 1e-100] = -np.inf
        return found, is_finite

    def _restore(self) -> None:
        super()._restore()
        for name in ("feature_count_", "feature_log_prob_"):
            require_shape(self, name, (len(self.classes_), self.n_features_in_))
        self._linear = self.feature_log_prob_, *self._terms(self.feature_log_prob_)


def _possible(logs: Floats) -> Floats:
    if all_finite(logs.T if logs.flags.f_contiguous else np.ascontiguousarray(logs), 1):
        return logs
    return np.nan_to_num(logs, nan=_IMPOSSIBLE, posinf=-_IMPOSSIBLE, neginf=_IMPOSSIBLE)


class MultinomialNB(_Counting, naive_bayes.MultinomialNB):
    """Models a row as counts drawn from its class's distribution over the columns.

    Parameters and attributes are those of :class:`sklearn.naive_bayes.MultinomialNB`.

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 2]], [0, 1]).predict([[1, 4]])
    array([1])
    """

    _stock_class = naive_bayes.MultinomialNB

    def _log_probabilities(self, alpha: Floats, threads: int) -> Floats:
        totals = self.feature_count_.sum(axis=1) + alpha.sum()
        return log_shares(self.feature_count_, 1, 0 * totals, alpha, totals, threads)


class ComplementNB(_Counting, naive_bayes.ComplementNB):
    """Picks the class whose complement explains a row's counts worst.

    Parameters and attributes are those of :class:`sklearn.naive_bayes.ComplementNB`.

    Examples
    --------
    >>> ComplementNB().fit([[3, 0], [0, 2]], [0, 1]).predict([[1, 4]])
    array([1])
    """

    _stock_class = naive_bayes.ComplementNB
    _known_parameters = _Counting._known_parameters | {"norm"}
    _fitted_attributes = (*_Counting._fitted_attributes, "feature_all_")

    def _log_probabilities(self, alpha: Floats, threads: int) -> Floats:
        counts = self.feature_count_
        self.feature_all_ = counts.sum(axis=0)
        own = counts.sum(axis=1)
        totals = own.sum() - own + alpha.sum()
        logs = log_shares(
            counts, -1, 0 * own, self.feature_all_ + alpha, totals, threads
        )
        logs *= 1 / np.einsum("kj->k", logs)[:, None] if self.norm else -1
        return logs

    def _priors(self) -> Any:
        count = len(self.classes_)
        return self.class_log_prior_ if count == 1 else np.zeros(count)


class BernoulliNB(_Counting, naive_bayes.BernoulliNB):
    """Models whether each column is above `binarize`, as a coin for each class.

    Parameters and attributes are those of :class:`sklearn.naive_bayes.BernoulliNB`.

    Examples
    --------
    >>> BernoulliNB().fit([[3, 0], [0, 2]], [0, 1]).predict([[0, 7]])
    array([1])
    """

    _stock_class = naive_bayes.BernoulliNB
    _known_parameters = _Counting._known_parameters | {"binarize"}
    _accepts_negative = True

    def _threshold(self) -> float | None:
        return None if self.binarize is None else float(self.binarize)

    def _log_probabilities(self, alpha: Floats, threads: int) -> Floats:
        counts, sizes = self.feature_count_, self.class_count_
        if alpha.min() == alpha.max():
            return log_shares(
                counts, 1, 0 * sizes, alpha, sizes + 2 * alpha[0], threads
            )
        logs: Floats = np.log((counts + alpha) / (sizes[:, None] + 2 * alpha))
        return logs

    def _terms(self, logs: Floats) -> tuple[Floats, Floats]:
        absent = log_complements(np.asfortranarray(logs).T, thread_count()).T
        offsets = np.einsum("kj->k", absent)
        return np.subtract(_possible(logs), absent, out=absent), offsets
