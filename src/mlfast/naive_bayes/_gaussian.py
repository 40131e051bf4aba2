"""Gaussian naive Bayes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import naive_bayes

from mlfast._base.matrices import require_shape
from mlfast._kernels.rows import predict
from mlfast._kernels.rows.panel import Rows
from mlfast._rows.lapack import Floats
from mlfast._rows.matrix import DenseMatrix, Indices
from mlfast._rows.summaries import Moments
from mlfast.naive_bayes._base import NaiveBayes


class GaussianNB(NaiveBayes, naive_bayes.GaussianNB):
    """Models each column within each class as an independent normal distribution.

    Parameters and attributes are those of :class:`sklearn.naive_bayes.GaussianNB`.
    Batches given to `partial_fit` lead to the same model as one `fit`.

    Examples
    --------
    >>> GaussianNB().fit([[0], [1], [10], [11]], list("aabb")).predict([[8]])
    array(['b'], dtype='<U1')
    """

    _stock_class = naive_bayes.GaussianNB
    _known_parameters = frozenset({"priors", "var_smoothing"})
    _fitted_attributes = (
        *NaiveBayes._fitted_attributes,
        "class_prior_",
        "epsilon_",
        "theta_",
        "var_",
        "_moments",
    )

    def _add_batch(
        self,
        matrix: DenseMatrix,
        is_single: bool,
        codes: Indices,
        weights: Floats | None,
    ) -> None:
        moments = matrix.moments(len(self.classes_), codes, weights)
        dtype: Any = np.float32 if is_single else np.float64
        if "class_count_" in self.__dict__:
            earlier, dtype = self._earlier_moments(), self._stored_dtype()
            moments = earlier + moments
        # In float64 and without the smoothing, so that no batch is rounded away.
        self._moments: tuple[Floats, ...] = (
            moments.weights,
            moments.means,
            moments.squares,
        )
        self.epsilon_: float = self.var_smoothing * moments.pooled().variances.max()
        self.class_count_: NDArray[Any] = moments.weights.astype(dtype)
        self.theta_: NDArray[Any] = moments.means.astype(dtype)
        self.var_: NDArray[Any] = (moments.variances + self.epsilon_).astype(dtype)
        priors = moments.weights / moments.weights.sum()
        if self.priors is not None:
            priors = self._given_priors(self.priors)
            if not np.isclose(priors.sum(), 1):
                raise ValueError("The sum of the priors should be 1.")
        self.class_prior_ = priors.astype(dtype)

    def _stored_dtype(self) -> Any:
        return np.float32 if np.asarray(self.theta_).dtype == np.float32 else np.float64

    def _earlier_moments(self) -> Moments:
        """Return those of the batches so far, or of edited attributes."""
        shown = self.class_count_, self.theta_, self.var_
        if "_moments" in self.__dict__:
            kept = Moments(*self._moments)
            fitted = kept.weights, kept.means, kept.variances + self.epsilon_
            dtype = self._stored_dtype()
            if all(map(np.array_equal, shown, (part.astype(dtype) for part in fitted))):
                return kept
        weights, means, variances = (np.array(part, np.float64) for part in shown)
        variances = np.maximum(variances - self.epsilon_, 0)
        return Moments(weights, means, variances * weights[:, None])

    def _scores(
        self, matrix: DenseMatrix, is_single: bool, answer: str
    ) -> tuple[NDArray[Any], bool]:
        return predict.gaussian(
            Rows(matrix.values),
            np.asarray(self.theta_, np.float64),
            np.asarray(self.var_, np.float64),
            np.ascontiguousarray(self.class_prior_, np.float64),
            answer,
            is_single and self.theta_.dtype == np.float32,
            matrix.threads,
        )

    def _restore(self) -> None:
        super()._restore()
        require_shape(self, "class_prior_", self.classes_.shape)
        for name in ("theta_", "var_"):
            require_shape(self, name, (len(self.classes_), self.n_features_in_))
