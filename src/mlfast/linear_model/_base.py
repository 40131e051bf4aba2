"""Prediction from `coef_` and `intercept_`, which users may assign or edit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlfast._base.estimator import Estimator
from mlfast._base.matrices import check_matrix, checked_answer
from mlfast._rows.matrix import Matrix, SparseMatrix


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
            if sparse.issparse(coef):
                coef, matrix = self._used_columns(coef, matrix)
            coef = np.asarray(coef)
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

    def _used_columns(self, coef: Any, matrix: Matrix) -> tuple[NDArray[Any], Matrix]:
        """Expand sparse coefficients, but only in columns that sparse rows hold."""
        X: Any = matrix.values
        if not matrix.is_sparse or coef.ndim != 2 or coef.shape[1] != X.shape[1]:
            return coef.toarray(), matrix
        if matrix.entries > X.shape[1] // 4:
            return coef.toarray(order="F"), matrix
        used, places = np.unique(X.indices[: matrix.entries], return_inverse=True)
        used = used if len(used) else np.zeros(1, np.intp)
        parts = X.data[: matrix.entries], places, X.indptr
        narrow = sparse.csr_array(parts, shape=(X.shape[0], len(used)))
        return coef.tocsr()[:, used].toarray(), SparseMatrix(narrow, matrix.threads)
