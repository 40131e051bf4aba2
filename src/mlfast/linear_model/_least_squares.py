"""Ordinary least squares and ridge regression."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from mlfast._base.estimator import fitted_method
from mlfast._base.matrices import (
    check_matrix,
    fitting,
    require_shape,
)
from mlfast._base.scores import r2
from mlfast._base.targets import as_real_targets, check_targets
from mlfast._base.warn import warn
from mlfast._base.weights import check_weights
from mlfast._rows.least_squares import Problem, Solution, solve_tall
from mlfast._rows.matrix import Matrix
from mlfast._rows.passes import LocalPasses
from mlfast._rows.wide_least_squares import is_wide, solve_wide
from mlfast.linear_model._base import LinearEstimator

_DEFAULT_CUT = 1e-6


class _LeastSquares(LinearEstimator):
    _known_parameters = frozenset({"copy_X", "fit_intercept", "positive", "tol"})
    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        "n_features_in_",
        "feature_names_in_",
        "coef_",
        "intercept_",
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target, or to a column for each. X is never written to."""
        return self._fit(X, y, sample_weight=sample_weight)

    @fitted_method
    def predict(self, X: Any) -> NDArray[Any]:
        """Return X @ coef_.T + intercept_."""
        scores = self._answer(X, "scores")
        is_vector = scores.shape[1] == 1 and np.asarray(self.coef_).ndim == 1
        return scores.ravel() if is_vector else scores

    @fitted_method
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the variance of y that the predictions explain."""
        return r2(y, self.predict(X), sample_weight)

    def _solve(
        self,
        matrix: Matrix,
        is_single: bool,
        y: Any,
        sample_weight: Any,
        problem: Problem,
    ) -> Solution:
        y = as_real_targets(check_targets(self, y, matrix.values))
        targets = y.reshape(len(y), -1).astype(np.float64, copy=False)
        weights = check_weights(sample_weight, len(y))
        outputs = targets.shape[1]
        if len(problem.alphas) != outputs:
            if len(problem.alphas) != 1:
                raise ValueError(
                    "Number of targets and number of penalties do not correspond: "
                    f"{len(problem.alphas)} != {outputs}"
                )
            problem = replace(problem, alphas=problem.alphas.repeat(outputs))
        passes = LocalPasses(matrix, targets, weights, is_single)
        with fitting(self, matrix):
            solve = solve_wide if is_wide(passes.extent, problem) else solve_tall
            solution = solve(passes, problem)
        if not solution.converged:
            warn(
                f"{type(self).__name__} did not converge. Raise tol or max_iter, or "
                "use a stronger ridge penalty.",
                ConvergenceWarning,
            )
        dtype = np.float32 if is_single else np.float64
        coef = np.array(solution.coef, dtype, order="F" if matrix.is_sparse else "C")
        intercept = solution.intercept.astype(dtype)
        self.coef_ = coef[0] if y.ndim == 1 else coef
        self.intercept_ = intercept[0] if y.ndim == 1 else intercept
        if not self.fit_intercept:
            self.intercept_ = 0.0
        return solution

    def _restore(self) -> None:
        width = self.__dict__.get("n_features_in_", np.shape(self.coef_)[-1])
        outputs = np.size(self.coef_) // width
        require_shape(self, "coef_", (outputs, width), (width,))
        require_shape(self, "intercept_", (outputs,), ())


class LinearRegression(_LeastSquares, linear_model.LinearRegression):
    """Ordinary least squares, with the least norm where columns are dependent.

    Parameters and attributes are those of
    :class:`sklearn.linear_model.LinearRegression`. Rank is judged on columns scaled to
    unit length, and only rounding errors are cut off unless `tol` is above its default.

    Examples
    --------
    >>> X = [[1e7, 0.5], [3e7, 0.1], [2e7, 0.9], [5e7, 0.4]]
    >>> LinearRegression().fit(X, [2.0, 3.2, 3.8, 5.8]).predict([[4e7, 0.5]]).round(9)
    array([5.])
    """

    _stock_class = linear_model.LinearRegression
    _known_parameters = _LeastSquares._known_parameters | {"n_jobs"}
    _fitted_attributes = (
        *_LeastSquares._fitted_attributes,
        "rank_",
        "_spectrum",
        "singular_",
    )

    def _fit_natively(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        matrix, is_single = check_matrix(
            self, X, reset=True, n_jobs=self.n_jobs, accept_sparse=not self.positive
        )
        has_spectrum = not (self.positive or matrix.is_sparse)
        problem = Problem(
            np.zeros(1),
            self.fit_intercept,
            self.positive,
            cut=self.tol if has_spectrum and self.tol > _DEFAULT_CUT else 0.0,
            needs_spectrum=has_spectrum,
            tol=self.tol,
        )
        solution = self._solve(matrix, is_single, y, sample_weight, problem)
        if solution.root is not None:
            self.rank_ = solution.rank
            self._spectrum = _Spectrum(
                solution.root, min(matrix.shape), self.coef_.dtype
            )

    def __getattr__(self, name: str) -> Any:
        if name == "singular_" and "_spectrum" in self.__dict__:
            return self._spectrum.values()
        return super().__getattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_spectrum" in state:
            state["_spectrum"] = self._spectrum.values()
        return state

    def _restore(self) -> None:
        super()._restore()
        if "_spectrum" in self.__dict__:
            values = np.asarray(self.__dict__["_spectrum"])
            self._spectrum = _Spectrum(values, len(values), values.dtype)


class _Spectrum:
    """Singular values, found on first use: they can take longer than the fit."""

    def __init__(self, root: NDArray[Any], count: int, dtype: np.dtype[Any]) -> None:
        self._held, self._count, self._dtype = root, count, dtype

    def values(self) -> NDArray[Any]:
        held = self._held
        if held.ndim == 2:
            held = np.linalg.svd(held, compute_uv=False)[: self._count]
            self._held = held = held.astype(self._dtype)
        return held


class Ridge(_LeastSquares, linear_model.Ridge):
    """Least squares with a penalty on the squared coefficients.

    Parameters and attributes are those of :class:`sklearn.linear_model.Ridge`. `solver`
    and `random_state` change nothing. `tol` and `max_iter` apply where X is too wide to
    solve directly.

    Examples
    --------
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(9)
    array([1.])
    """

    _stock_class = linear_model.Ridge
    _known_parameters = _LeastSquares._known_parameters | {
        "alpha",
        "max_iter",
        "random_state",
        "solver",
    }
    _fitted_attributes = (*_LeastSquares._fitted_attributes, "n_iter_", "solver_")

    def _fit_natively(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        matrix, is_single = check_matrix(self, X, reset=True)
        self.solver_ = self._resolved_solver(matrix.is_sparse)
        alphas = np.array(self.alpha, np.float64).ravel()
        if not (len(alphas) and alphas.min() >= 0 and alphas.max() < np.inf):
            raise ValueError(
                f"alpha must be finite and not negative, not {self.alpha}."
            )
        problem = Problem(
            alphas,
            self.fit_intercept,
            self.positive,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        solution = self._solve(matrix, is_single, y, sample_weight, problem)
        if len(solution.coef) == 1:
            self.coef_ = self.coef_.ravel()
        self.n_iter_ = None
        if self.solver_ in ("lsqr", "sag", "saga"):
            self.n_iter_ = np.full(len(solution.coef), solution.iterations, np.int32)

    def _resolved_solver(self, is_sparse: bool) -> str:
        """Refuse what scikit-learn refuses, and name the solver that it would take."""
        solver: str = self.solver
        if solver == "lbfgs" and not self.positive:
            raise ValueError("'lbfgs' solver can be used only when positive=True.")
        if self.positive:
            if solver not in ("auto", "lbfgs"):
                raise ValueError(
                    f"solver='{solver}' does not support positive fitting. Use 'auto'."
                )
            return "lbfgs"
        if is_sparse and self.fit_intercept and solver in ("svd", "cholesky", "saga"):
            raise ValueError(
                f"solver='{solver}' does not support fitting the intercept on sparse "
                "data. Use 'auto'."
            )
        if is_sparse and solver == "svd":
            raise TypeError("SVD solver does not support sparse inputs. Use 'auto'.")
        if solver == "auto":
            return "sparse_cg" if is_sparse else "cholesky"
        return solver
