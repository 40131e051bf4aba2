"""Principal component analysis."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from mlfast._base.estimator import Estimator, fitted_method
from mlfast._base.matrices import (
    check_matrix,
    checked_answer,
    dense_matrix,
    fitting,
    require_finite_rows,
    require_shape,
)
from mlfast._base.threads import thread_count
from mlfast._base.warn import warn
from mlfast._kernels.rows import predict
from mlfast._kernels.rows.panel import Rows
from mlfast._rows.lapack import EPSILON, Floats, one_blas_thread
from mlfast._rows.matrix import DenseMatrix, Matrix
from mlfast._rows.passes import LocalPasses
from mlfast._rows.principal import Request, principal_axes
from mlfast.decomposition._dimension import count_for_share, likeliest_count

_SCORED_VALUES = 1 << 17
# Fewer outputs leave the projection's lanes idle; fewer rows do not repay its table.
_PROJECTED_OUTPUTS = 8
_PROJECTED_ROWS = 32


class PCA(Estimator, decomposition.PCA):
    """Finds the orthogonal directions along which the rows vary most.

    Parameters and attributes are those of :class:`sklearn.decomposition.PCA`. The
    result is exact for every `svd_solver`, so that and the settings of the randomized
    solver change nothing. X is never written to.

    Examples
    --------
    >>> times = [[1.7e9, 0.0], [1.7e9 + 2, 0.0], [1.7e9 + 4, 0.0]]
    >>> PCA(n_components=1).fit(times).explained_variance_
    array([4.])
    """

    _stock_class = decomposition.PCA
    _known_parameters = frozenset(
        {"copy", "iterated_power", "n_components", "n_oversamples", "random_state"}
        | {"power_iteration_normalizer", "svd_solver", "tol", "whiten"}
    )
    _fitted_attributes = (
        "n_features_in_",
        "feature_names_in_",
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "mean_",
        "n_components_",
        "n_samples_",
        "noise_variance_",
        "singular_values_",
    )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components."""
        return self._fit(X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Find the components, and return the rows' coordinates along them."""
        if self._hand_over_cause(X) is not None:
            return self._fit(X).transform(X)
        checked: list[Any] = []  # so that X is converted only once
        return self._fit(X, checked_out=checked)._transform(*checked)

    @fitted_method
    def transform(self, X: Any) -> NDArray[Any]:
        """Return the rows' coordinates along the components."""
        return self._transform(*check_matrix(self, X, reset=False, is_multiplied=True))

    @fitted_method
    def inverse_transform(self, X: Any) -> NDArray[Any]:
        """Return the rows in the components' span that have these coordinates."""
        if not (
            type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size
        ):
            X = check_array(X, input_name="X", dtype=[np.float64, np.float32])
        axes = self.components_
        if X.shape[1] != len(axes):
            raise ValueError(
                f"X has {X.shape[1]} features, but PCA has {len(axes)} components."
            )
        single = X.dtype == axes.dtype == np.float32
        if self.whiten:
            axes = axes * self._deviations()[:, None]
        return self._combine(dense_matrix(X, thread_count()), axes, single)

    @fitted_method
    def get_covariance(self) -> NDArray[Any]:
        """Return the covariance of the probabilistic model: components plus noise."""
        return self._of_spectrum(self._variances(), float(self.noise_variance_))

    @fitted_method
    def get_precision(self) -> NDArray[Any]:
        """Return the inverse of the model's covariance."""
        variances, noise = self._invertible_spectrum()
        return self._of_spectrum(1 / variances, 1 / noise if noise else 0.0)

    @fitted_method
    def score_samples(self, X: Any) -> NDArray[Any]:
        """Return each row's log-likelihood under the probabilistic model."""
        matrix, is_single = check_matrix(self, X, reset=False, accept_sparse=False)
        variances, noise = self._invertible_spectrum()
        axes, (count, width) = np.asarray(self.components_, np.float64), matrix.shape
        constant = width * math.log(2 * math.pi) + np.log(variances).sum()
        if noise:
            constant += (width - len(axes)) * math.log(noise)
        distances, step = np.empty(count), _SCORED_VALUES // width + 32
        for start in range(0, count, step):
            rows = matrix.take(slice(start, start + step))
            along = self._project(rows, axes, False)
            part = np.einsum("ik,ik,k->i", along, along, 1 / variances)
            if noise:
                # Taken as a difference of rows, since one of squares would cancel.
                off = self._combine(DenseMatrix(along, rows.threads), axes, False)
                off -= rows.values
                part += np.einsum("ij,ij->i", off, off) / noise
            distances[start : start + step] = part
        dtype = self.components_.dtype if is_single else np.float64
        scores: NDArray[Any] = ((distances + constant) / -2).astype(dtype, copy=False)
        return scores

    @fitted_method
    def score(self, X: Any, y: Any = None) -> float:
        """Return the rows' mean log-likelihood."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def _fit_natively(
        self, X: Any, y: Any, checked_out: list[Any] | None = None
    ) -> None:
        matrix, is_single = check_matrix(self, X, reset=True)
        if checked_out is not None:
            checked_out += matrix, is_single
        rows, most = matrix.shape[0], min(matrix.shape)
        if matrix.is_sparse and self.svd_solver in ("full", "randomized"):
            raise TypeError(
                'PCA only support sparse inputs with the "arpack" and "covariance_eigh"'
                f' solvers, while "{self.svd_solver}" was passed.'
            )
        request = Request(
            self._count(matrix), self.tol, self._generator, matrix.threads
        )
        with fitting(self, matrix):
            axes = principal_axes(LocalPasses(matrix, is_single=is_single), request)
        if not axes.converged:
            warn("PCA did not converge. Raise tol.", ConvergenceWarning)

        dtype: Any = np.float32 if is_single else np.float64
        count = len(axes.squares)
        vectors = np.array(axes.vectors, dtype, order="F" if matrix.is_sparse else "C")
        largest = vectors[np.arange(count), np.abs(vectors).argmax(axis=1)]
        vectors *= np.where(largest < 0, -1, 1)[:, None]
        freedom, total = max(rows - 1, 1), axes.squares.sum() + axes.rest
        self.components_, self.mean_ = vectors, axes.mean.astype(dtype)
        self.n_components_, self.n_samples_ = count, rows
        self.explained_variance_ = (axes.squares / freedom).astype(dtype)
        self.explained_variance_ratio_ = (axes.squares / (total or 1)).astype(dtype)
        self.singular_values_ = np.sqrt(axes.squares).astype(dtype)
        self.noise_variance_ = dtype(axes.rest / freedom / max(most - count, 1))

    def _count(self, matrix: Matrix) -> int | Callable[[Floats], int]:
        wanted, solver, most = self.n_components, self.svd_solver, min(matrix.shape)
        is_partial = solver in ("arpack", "randomized")
        if wanted is None:
            return most - (
                solver == "arpack" or (solver == "auto" and matrix.is_sparse)
            )
        if wanted == "mle":
            if is_partial:
                raise ValueError(
                    f"n_components='mle' cannot be a string with svd_solver='{solver}'"
                )
            if matrix.shape[0] < matrix.shape[1]:
                raise ValueError(
                    "n_components='mle' is only supported if n_samples >= n_features"
                )
            return partial(likeliest_count, rows=matrix.shape[0])
        if not is_partial <= wanted <= most:
            raise ValueError(
                f"n_components={wanted} must be between {int(is_partial)} and "
                f"min(n_samples, n_features)={most} with svd_solver="
                f"'{'full' if solver == 'auto' else solver}'"
            )
        if solver == "arpack" and wanted == most:
            raise ValueError(
                f"n_components={wanted} must be strictly less than "
                f"min(n_samples, n_features)={most} with svd_solver='arpack'"
            )
        if isinstance(wanted, Integral):
            return int(wanted)
        return partial(count_for_share, share=wanted, most=most)

    def _generator(self) -> np.random.Generator:
        """An iteration's start shows only in the last digits, so None is fixed."""
        seed = self.random_state or 0
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return np.random.default_rng(int(seed))

    def _mean(self) -> Floats:
        return np.ascontiguousarray(self.mean_, np.float64)

    def _transform(self, matrix: Matrix, is_single: bool) -> NDArray[Any]:
        axes = self.components_
        single = is_single and axes.dtype == np.float32
        if self.whiten:
            axes = axes / self._deviations()[:, None]
        return self._project(matrix, axes, single)

    def _project(
        self, matrix: Matrix, axes: NDArray[Any], single: bool
    ) -> NDArray[Any]:
        if not len(axes):
            require_finite_rows(self, matrix)
            return np.empty((matrix.shape[0], 0), np.float32 if single else np.float64)
        return self._product(matrix, self._mean(), axes.T, np.zeros(len(axes)), single)

    def _combine(
        self, matrix: Matrix, axes: NDArray[Any], single: bool
    ) -> NDArray[Any]:
        if not len(axes):
            mean = self._mean().astype(np.float32 if single else np.float64)
            return np.tile(mean, (matrix.shape[0], 1))
        return self._product(matrix, None, axes, self._mean(), single)

    def _product(
        self,
        matrix: Matrix,
        shift: Floats | None,
        table: NDArray[Any],
        offsets: Floats,
        single: bool,
    ) -> NDArray[Any]:
        """Return (X - shift) @ table + offsets."""
        if (
            not matrix.is_sparse
            and matrix.shape[0] >= _PROJECTED_ROWS
            and len(offsets) >= _PROJECTED_OUTPUTS
        ):
            rows, table = Rows(matrix.values, shift), np.asarray(table, np.float64)
            found = predict.project(rows, table, offsets, single, matrix.threads)
        else:
            found = matrix.answer(table.T, offsets, shift=shift, single=single)
        return checked_answer(self, matrix, found)

    def _deviations(self) -> Floats:
        """A direction without variance holds only rounding, which stays that small."""
        deviations: Floats = np.sqrt(self.explained_variance_, dtype=np.float64)
        greatest = deviations.max(initial=0) or 1.0
        deviations[deviations <= 16 * EPSILON * greatest] = greatest
        return deviations

    def _variances(self) -> Floats:
        variances: Floats = np.maximum(
            self.explained_variance_, self.noise_variance_, dtype=np.float64
        )
        return variances

    def _invertible_spectrum(self) -> tuple[Floats, float]:
        """Return the variances along the components, and across if there is room."""
        variances = self._variances()
        has_rest = len(variances) < self.n_features_in_
        noise = float(self.noise_variance_) if has_rest else 0.0
        floor = EPSILON**2 * variances.max(initial=noise)
        if not floor:
            raise np.linalg.LinAlgError("The covariance is singular: X was constant.")
        return np.maximum(variances, floor), max(noise, floor) if has_rest else 0.0

    def _of_spectrum(self, along: Floats, across: float) -> NDArray[Any]:
        axes = self.components_
        with one_blas_thread:
            matrix: NDArray[Any] = (axes.T * (along - across) @ axes).astype(axes.dtype)
        matrix.flat[:: len(matrix) + 1] += across
        return matrix

    def _restore(self) -> None:
        count, width = self.n_components_, self.n_features_in_
        require_shape(self, "components_", (count, width))
        require_shape(self, "explained_variance_", (count,))
        require_shape(self, "mean_", (width,))
