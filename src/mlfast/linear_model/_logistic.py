"""Logistic regression."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from mlfast._base.estimator import fitted_method
from mlfast._base.matrices import check_matrix, fitting, require_shape
from mlfast._base.scores import accuracy
from mlfast._base.targets import check_single_classes
from mlfast._base.warn import warn
from mlfast._base.weights import check_weights, require_usable
from mlfast._rows.lapack import Floats
from mlfast._rows.logistic import fit_logistic
from mlfast._rows.logistic_problem import LogisticProblem
from mlfast._rows.passes import LocalPasses
from mlfast._rows.quasi_newton import Progress
from mlfast._sklearn import logistic as versions
from mlfast.linear_model._base import LinearEstimator


class LogisticRegression(LinearEstimator, linear_model.LogisticRegression):
    """Binary or multinomial logistic regression, with an L2, L1 or mixed penalty.

    Parameters and attributes are those of
    :class:`sklearn.linear_model.LogisticRegression`. Columns need no scaling. `solver`,
    `dual` and `random_state` change nothing, except that "liblinear" penalises the
    intercept, as it does there.

    Examples
    --------
    >>> X = [[1e6, 0.1], [2e6, 0.9], [3e6, 0.2], [4e6, 0.8], [5e6, 0.3], [6e6, 0.7]]
    >>> model = LogisticRegression().fit(X, [0, 0, 1, 0, 1, 1])
    >>> model.predict([[1e6, 0.5], [6e6, 0.5]])
    array([0, 1])
    """

    _stock_class = linear_model.LogisticRegression
    _known_parameters = frozenset(
        {"C", "alpha", "class_weight", "dual", "fit_intercept", "intercept_scaling"}
        | {"l1_ratio", "max_iter", "n_jobs", "penalty", "random_state", "solver"}
        | {"tol", "verbose", "warm_start"}
    )
    _fitted_attributes = (
        "n_features_in_",
        "feature_names_in_",
        "classes_",
        "coef_",
        "intercept_",
        "n_iter_",
        "solver_",
    )

    if versions.HAS_ALPHA:

        def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
            """Fit to labels of two or more classes."""
            versions.check_fit_metadata(self, params)
            return self._fit(X, y, sample_weight=sample_weight)

    else:

        def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[misc]
            """Fit to labels of two or more classes."""
            versions.check_fit_metadata(self, {})
            return self._fit(X, y, sample_weight=sample_weight)

    @fitted_method
    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return each class's score, or for two classes the log odds of the second."""
        scores = self._answer(X, "scores")
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @fitted_method
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class of each row."""
        labels: NDArray[Any] = np.asarray(self.classes_)[self._answer(X, "class", True)]
        return labels

    @fitted_method
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return the probability of each class, in the order of `classes_`."""
        return self._answer(X, "probability", True)

    @fitted_method
    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        """Return the logarithms of the probabilities, also where those underflow."""
        return self._answer(X, "log probability", True)

    @fitted_method
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that are classified correctly."""
        return accuracy(y, self.predict(X), sample_weight)

    def sparsify(self) -> Self:
        """Store `coef_` as CSR."""
        check_is_fitted(self)
        as_array = get_config().get("sparse_interface") == "sparray"
        convert = sparse.csr_array if as_array else sparse.csr_matrix
        self.__dict__.get("_stock", self).coef_ = convert(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            self.__dict__.get("_stock", self).coef_ = self.coef_.toarray()
        return self

    def _warm_attributes(self) -> tuple[str, ...]:
        return ("coef_", "intercept_") if self.warm_start else ()

    def _fit_natively(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        penalty = versions.penalty_of(self)
        matrix, is_single = check_matrix(self, X, reset=True)
        self.classes_, codes = check_single_classes(self, y, matrix.values)
        classes = self._class_count()
        weights = self._weights(codes, check_weights(sample_weight, len(codes)))
        intercept = (
            penalty.intercept_scaling if self.solver == "liblinear" else math.inf
        )
        progress = Progress(self.tol, self.max_iter, _report if self.verbose else None)
        with fitting(self, matrix):
            problem = LogisticProblem(
                LocalPasses(matrix, codes, weights, is_single),
                classes,
                penalty.l1,
                penalty.l2,
                intercept if self.fit_intercept else 0.0,
            )
            model = fit_logistic(problem, self._start(problem.shape), progress)
        if not progress.converged:
            warn(
                f"LogisticRegression failed to converge after {progress.iterations} "
                "iteration(s). Raise max_iter or tol, or use a stronger penalty.",
                ConvergenceWarning,
            )
        dtype = np.float32 if is_single and self.solver != "liblinear" else np.float64
        self.coef_ = np.array(
            model[:, :-1], dtype, order="F" if matrix.is_sparse else "C"
        )
        self.intercept_ = model[:, -1].astype(dtype)
        self.n_iter_ = np.array([progress.iterations], np.int32)
        if versions.HAS_ALPHA:
            self.solver_ = versions.resolved_solver(self, penalty, matrix.shape)

    def _class_count(self) -> int:
        count = len(self.classes_)
        if count < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the "
                f"data contains only one class: {self.classes_[0]}"
            )
        if count > 2 and self.solver == "liblinear":
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification "
                "(n_classes >= 3). Use another solver, or OneVsRestClassifier."
            )
        return count

    def _weights(
        self, codes: NDArray[np.intp], weights: Floats | None
    ) -> Floats | None:
        if self.class_weight is None:
            return weights
        # One row for each class, with the class's weight, gives the same factors.
        totals = np.bincount(codes, weights, len(self.classes_))
        with np.errstate(divide="ignore"):
            factors = compute_class_weight(
                self.class_weight,
                classes=self.classes_,
                y=self.classes_,
                sample_weight=totals.astype(np.float64),
            )
        by_row: Floats = np.where(totals > 0, factors, 0.0)[codes]
        if weights is not None:
            by_row *= weights
        require_usable(by_row, "class_weight")
        return by_row

    def _start(self, shape: tuple[int, int]) -> Floats | None:
        if "coef_" not in self.__dict__:
            return None
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        if np.shape(coef) != (shape[0], shape[1] - 1):
            raise ValueError(
                f"Initialization coef is of shape {np.shape(coef)}, expected shape "
                f"{(shape[0], shape[1] - 1)}: warm_start needs the same columns and "
                "classes."
            )
        start = np.empty(shape)
        start[:, :-1], start[:, -1] = coef, self.__dict__.get("intercept_", 0)
        if not np.isfinite(start).all():
            raise ValueError("warm_start needs finite coef_ and intercept_.")
        return start

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(versions.installed_parameters(state))

    def _restore(self) -> None:
        outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        width = self.__dict__.get("n_features_in_", np.shape(self.coef_)[-1])
        require_shape(self, "coef_", (outputs, width))
        require_shape(self, "intercept_", (outputs,), ())


def _report(iteration: int, objective: float) -> None:
    print(f"[LogisticRegression] iteration {iteration}: objective {objective:.10g}")
