"""Naive Bayes on counts and on binary columns, whose scores are linear in the row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import naive_bayes

from mlfast._base.matrices import check_matrix, require_shape
from mlfast._base.rows import as_floats
from mlfast._base.threads import thread_count
from mlfast._kernels.rows import predict, sums
from mlfast._kernels.rows.finite import all_finite
from mlfast._kernels.rows.logarithms import log_complements, log_shares
from mlfast._kernels.rows.panel import Rows
from mlfast._rows.lapack import Floats
from mlfast._rows.matrix import DenseMatrix, Indices, Matrix, SparseMatrix
from mlfast.naive_bayes._base import DiscreteNaiveBayes

# Stands for log(0), which would give NaN for a count of zero.
_IMPOSSIBLE = -1e250
_LOGARITHMS = ("scores", "log probability")
_FEW_ROWS = 4
_SERIAL_ENTRIES = 2048
_CSR = (sparse.csr_array, sparse.csr_matrix)
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))


class _Counting(DiscreteNaiveBayes):
    _fitted_attributes = (
        *DiscreteNaiveBayes._fitted_attributes,
        "feature_count_",
        "_linear",
    )
    _unsaved_attributes = ("_linear",)
    _accepts_negative = False

    def _log_probabilities(self, alpha: Floats, threads: int) -> Floats:
        """Take `alpha` for each column."""
        raise NotImplementedError

    def _threshold(self, is_single: bool) -> float | None:
        return None

    def _check_matrix(self, X: Any, reset: bool) -> tuple[Matrix, bool]:
        # Vectorizers leave their rows unsorted, and sorting would take longest of all.
        return check_matrix(self, X, reset=reset, is_multiplied=True)

    def _terms(self, logs: Floats) -> tuple[Floats, Floats | None]:
        """Return the scores' coefficients, and what they add to the priors."""
        return _possible(logs), None

    def _add_batch(
        self, matrix: Matrix, is_single: bool, codes: Indices, weights: Floats | None
    ) -> None:
        threshold = self._threshold(is_single)
        counts, has_negative = matrix.class_sums(
            len(self.classes_), codes, weights, threshold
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

    def _coefficients(self) -> tuple[Floats, Floats, bool]:
        """Return them in Fortran order, the intercept, and if they are the logs."""
        logs = self.feature_log_prob_
        source, coef, offsets = self.__dict__.get("_linear", (None, None, None))
        if source is not logs:
            logs = np.asfortranarray(logs, np.float64)
            coef, offsets = self._terms(logs)
        intercept = np.ascontiguousarray(self._priors(), np.float64)
        return coef, intercept if offsets is None else intercept + offsets, coef is logs

    def _answer(self, X: Any, answer: str) -> NDArray[Any]:
        if type(X) in _CSR and self._has_fitted_columns(X.shape) and _is_plain(X):
            # The kernel verifies the rows as it goes, and leaves doubts to the checks.
            is_single = X.data.dtype.char == "f"
            threads = 1 if len(X.data) <= _SERIAL_ENTRIES else thread_count()
            found, is_sound = self._linear_scores(X, is_single, answer, threads, False)
            if is_sound:
                return found
        return super()._answer(X, answer)

    def _scores(
        self, matrix: Matrix, is_single: bool, answer: str
    ) -> tuple[NDArray[Any], bool]:
        return self._linear_scores(
            matrix.values, is_single, answer, matrix.threads, True
        )

    def _linear_scores(
        self, X: Any, is_single: bool, answer: str, threads: int, is_checked: bool
    ) -> tuple[NDArray[Any], bool]:
        coef, intercept, are_logs = self._coefficients()
        threshold = self._threshold(is_single)
        if not isinstance(X, np.ndarray):
            # Repeated entries must be summed before they meet a threshold.
            needs_order = threshold is not None and not is_checked
            found, is_finite = predict.sparse_rows(
                as_floats(X.data),
                X.indices,
                X.indptr,
                self.n_features_in_,
                threshold,
                needs_order,
                coef.T,
                intercept,
                answer,
                threads,
            )
        elif len(X) < _FEW_ROWS:
            rows = Rows(X, None, threshold)
            found, is_finite = predict.few_rows(rows, coef.T, intercept, answer)
        else:
            found, is_finite = DenseMatrix(X, threads).answer(
                coef, intercept, answer, threshold=threshold
            )
        if not are_logs and answer in _LOGARITHMS and found is not None:
            found[found < _IMPOSSIBLE * 1e-100] = -np.inf
        return found, is_finite

    def _restore(self) -> None:
        super()._restore()
        for name in ("feature_count_", "feature_log_prob_"):
            require_shape(self, name, (len(self.classes_), self.n_features_in_))
        self.feature_log_prob_ = logs = np.asfortranarray(
            self.feature_log_prob_, np.float64
        )
        self._linear = logs, *self._terms(logs)


def _is_plain(X: Any) -> bool:
    """Whether the kernel can read the arrays of this CSR, whatever they hold."""
    for part in (X.indices, X.indptr):
        if type(part) is not np.ndarray or part.dtype not in _INDICES or part.ndim != 1:
            return False
        if not (part.flags.c_contiguous and part.flags.aligned):
            return False
    data = X.data
    is_real = type(data) is np.ndarray and data.dtype.kind in "fiub" and data.ndim == 1
    return bool(is_real and len(X.indptr) == X.shape[0] + 1)


def _possible(logs: Floats) -> Floats:
    if all_finite(logs.T, 1):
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
        return log_shares(self.feature_count_, None, alpha, totals, threads)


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
        logs = log_shares(counts, self.feature_all_, alpha, totals, threads)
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

    def _threshold(self, is_single: bool) -> float | None:
        if self.binarize is None:
            return None
        if is_single and type(self.binarize) in (float, int):
            # As in NumPy's comparison: a float32 0.1 is not above 0.1.
            return float(np.float32(self.binarize))
        return float(self.binarize)

    def _check_matrix(self, X: Any, reset: bool) -> tuple[Matrix, bool]:
        matrix, is_single = super()._check_matrix(X, reset)
        if isinstance(matrix, SparseMatrix) and self.binarize is not None:
            rows = matrix.values
            columns = np.asarray(rows.indices, np.int32)
            starts = np.asarray(rows.indptr, np.int64)
            if sums.has_repeats(columns, starts, matrix.shape[1]):
                return check_matrix(self, X, reset=reset)
        return matrix, is_single

    def _log_probabilities(self, alpha: Floats, threads: int) -> Floats:
        counts, sizes = self.feature_count_, self.class_count_
        if alpha.min() == alpha.max():
            return log_shares(counts, None, alpha, sizes + 2 * alpha[0], threads)
        shares = (counts + alpha) / (sizes[:, None] + 2 * alpha)
        logs: Floats = np.log(shares, order="F")
        return logs

    def _terms(self, logs: Floats) -> tuple[Floats, Floats]:
        absent = log_complements(logs.T, thread_count()).T
        offsets = np.einsum("kj->k", absent)
        return np.subtract(_possible(logs), absent, out=absent), offsets
