"""Prediction from `coef_` and `intercept_`, which users may assign or edit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlfast._base.estimator import Estimator
from mlfast._base.matrices import check_matrix, checked_answer


class LinearEstimator(Estimator):
    coef_: Any
    intercept_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__ or "_stock" in self.__dict__

    def _answer(self, X: Any, answer: str, against_zero: bool = False) -> NDArray[Any]:
        """Return an answer of the kernels, with a column for each output."""
        matrix, is_single = check_matrix(self, X, reset=False, is_multiplied=True)
        coef = self.coef_
        if type(coef) is not np.ndarray:
            coef = coef.toarray() if sparse.issparse(coef) else np.asarray(coef)
        if coef.ndim == 1:
            coef = coef[None]
        intercept = np.empty(len(coef))
        intercept[:] = self.intercept_
        found = matrix.answer(
            coef,
            intercept,
            answer,
            against_zero=against_zero and len(coef) == 1,
            single=is_single and coef.dtype == np.float32,
        )
        return checked_answer(self, matrix, found)
