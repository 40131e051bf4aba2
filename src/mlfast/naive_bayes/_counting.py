"""Naive Bayes on counts and on binary columns, whose scores are linear in the row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import naive_bayes

from mlfast._base.matrices import require_shape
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

    def _log_probabilities(self, alpha: Floats) -> Floats:
        raise NotImplementedError

    def _threshold(self) -> float | None:
        return None

    def _terms(self, logs: Floats) -> tuple[Floats, Floats | float]:
        """Return the scores' coefficients, and what their intercepts add to the priors."""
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
        self.feature_log_prob_ = self._log_probabilities(self._smoothing())
        self._linear = self.feature_log_prob_, *self._terms(self.feature_log_prob_)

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
    if np.isfinite(logs.sum()):
        return logs
    return np.nan_to_num(logs, nan=_IMPOSSIBLE, posinf=-_IMPOSSIBLE, neginf=_IMPOSSIBLE)


def _log_shares(counts: Floats) -> Floats:
    """Overwrite each row of counts with the logarithms of its shares."""
    totals = np.log(counts.sum(axis=1, keepdims=True))
    np.log(counts, out=counts)
    counts -= totals
    return counts


class MultinomialNB(_Counting, naive_bayes.MultinomialNB):
    """Models a row as counts drawn from its class's distribution over the columns.

    Parameters and attributes are those of :class:`sklearn.naive_bayes.MultinomialNB`.

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 2]], [0, 1]).predict([[1, 4]])
    array([1])
    """

    _stock_class = naive_bayes.MultinomialNB

    def _log_probabilities(self, alpha: Floats) -> Floats:
        return _log_shares(self.feature_count_ + alpha)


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

    def _log_probabilities(self, alpha: Floats) -> Floats:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        logs = _log_shares(self.feature_all_ + alpha - self.feature_count_)
        logs /= logs.sum(axis=1, keepdims=True) if self.norm else -1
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

    def _log_probabilities(self, alpha: Floats) -> Floats:
        logs = self.feature_count_ + alpha
        np.log(logs, out=logs)
        logs -= np.log(self.class_count_[:, None] + 2 * alpha)
        return logs

    def _terms(self, logs: Floats) -> tuple[Floats, Floats]:
        absent = np.exp(logs)
        # A certain feature's absence is made all but impossible: it is subtracted again
        # for the rows that have it, which a huge number would not survive.
        np.subtract(1, absent, out=absent)
        np.log(np.fmax(absent, 1e-300, out=absent), out=absent)
        offsets = absent.sum(axis=1)
        return np.subtract(_possible(logs), absent, out=absent), offsets
