"""What the naive Bayes classifiers share. A fit is a first batch of `partial_fit`."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import unique_labels

from mlfast._base.estimator import Estimator, fitted_method
from mlfast._base.matrices import check_matrix, checked_answer, fitting, require_shape
from mlfast._base.scores import accuracy
from mlfast._base.targets import check_single_classes
from mlfast._base.warn import warn
from mlfast._base.weights import check_weights
from mlfast._rows.lapack import Floats
from mlfast._rows.matrix import DenseMatrix, Indices, Matrix
from mlfast._sklearn.parameters import check_parameters

_LEAST_ALPHA = 1e-10
_SMALL_QUERY = 1 << 13
_FLOAT64 = np.dtype(np.float64)


class NaiveBayes(Estimator):
    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        "n_features_in_",
        "feature_names_in_",
        "classes_",
        "class_count_",
    )

    def _add_batch(
        self, matrix: Any, is_single: bool, codes: Indices, weights: Floats | None
    ) -> None:
        """Replace the fitted attributes, if any, by those that include these rows."""
        raise NotImplementedError

    def _scores(
        self, matrix: Any, is_single: bool, answer: str
    ) -> tuple[NDArray[Any], bool]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to labelled rows."""
        return self._fit(X, y, sample_weight=sample_weight)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a batch of rows to the fit. The first call must list all `classes`."""
        if "_stock" in self.__dict__:
            self._stock = self._current_stock().partial_fit(
                X, y, classes, sample_weight
            )
            return self
        check_parameters(self)
        before = self.__dict__
        try:
            self.__dict__ = before.copy()
            self._take_classes(classes)
            self._fit_natively(X, y, sample_weight)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    @fitted_method
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class of each row."""
        labels: NDArray[Any] = self.classes_[self._answer(X, "class")]
        return labels

    @fitted_method
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return the probability of each class, in the order of `classes_`."""
        return self._answer(X, "probability")

    @fitted_method
    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        """Return the logarithms of the probabilities."""
        return self._answer(X, "log probability")

    @fitted_method
    def predict_joint_log_proba(self, X: Any) -> NDArray[Any]:
        """Return log P(class) + log P(row | class) for each class."""
        return self._answer(X, "scores")

    @fitted_method
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that are classified correctly."""
        return accuracy(y, self.predict(X), sample_weight)

    def _answer(self, X: Any, answer: str) -> NDArray[Any]:
        # The general checks would take longer than the answer to a small, plain array.
        if (
            type(X) is np.ndarray
            and 0 < X.size <= _SMALL_QUERY
            and X.dtype.kind in "fiub"
            and self._has_fitted_columns(X.shape)
        ):
            is_single = X.dtype.char == "f"
            matrix: Matrix = DenseMatrix(X.astype(_FLOAT64), 1)
        else:
            matrix, is_single = self._check_matrix(X, reset=False)
        return checked_answer(self, matrix, self._scores(matrix, is_single, answer))

    def _has_fitted_columns(self, shape: tuple[int, ...]) -> bool:
        """Whether an X of this shape and without column names matches the fit."""
        return (
            len(shape) == 2
            and shape[1] == self.n_features_in_
            and "feature_names_in_" not in self.__dict__
        )

    def _check_matrix(self, X: Any, reset: bool) -> tuple[Matrix, bool]:
        return check_matrix(self, X, reset=reset, accept_sparse=False)

    def _take_classes(self, classes: Any) -> None:
        if "classes_" not in self.__dict__:
            if classes is None:
                raise ValueError(
                    "classes must be passed on the first call to partial_fit."
                )
            self.classes_: NDArray[Any] = unique_labels(classes)
        elif not (
            classes is None
            or np.array_equal(self.classes_, classes)
            or np.array_equal(self.classes_, unique_labels(classes))
        ):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to "
                f"partial_fit, was: {self.classes_!r}"
            )

    def _fit_natively(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        matrix, is_single = self._check_matrix(X, "class_count_" not in self.__dict__)
        labels, codes = check_single_classes(self, y, matrix.values)
        if "classes_" not in self.__dict__:
            self.classes_ = labels
        elif not np.array_equal(labels, self.classes_):
            codes = self._places_of(labels)[codes]
        weights = check_weights(sample_weight, len(codes))
        # A class or a category that was not seen has the logarithm minus infinity.
        with fitting(self, matrix), np.errstate(divide="ignore", invalid="ignore"):
            self._add_batch(matrix, is_single, codes, weights)

    def _places_of(self, labels: NDArray[Any]) -> Indices:
        place_of = {label: place for place, label in enumerate(self.classes_.tolist())}
        places = np.array(
            [place_of.get(label, -1) for label in labels.tolist()], np.intp
        )
        if places.min() < 0:
            raise ValueError(
                f"The target label(s) {labels[places < 0]} in y do not exist in the "
                f"initial classes {self.classes_}"
            )
        return places

    def _given_priors(self, priors: Any) -> Floats:
        values = np.array(priors, np.float64)
        if values.shape != self.classes_.shape:
            raise ValueError("Number of priors must match number of classes.")
        if not (values >= 0).all():
            raise ValueError("Priors must be non-negative.")
        return values

    def _restore(self) -> None:
        require_shape(self, "class_count_", self.classes_.shape)


class DiscreteNaiveBayes(NaiveBayes):
    """Smoothed counts for each class."""

    _known_parameters = frozenset({"alpha", "class_prior", "fit_prior", "force_alpha"})
    _fitted_attributes = (
        *NaiveBayes._fitted_attributes,
        "class_log_prior_",
        "feature_log_prob_",
    )

    def _add_class_counts(self, codes: Indices, weights: Floats | None) -> None:
        count = len(self.classes_)
        totals = np.bincount(codes, weights, count) + self.__dict__.get(
            "class_count_", 0.0
        )
        self.class_count_ = totals
        if self.class_prior is not None:
            self.class_log_prior_ = np.log(self._given_priors(self.class_prior))
        elif self.fit_prior:
            self.class_log_prior_ = np.log(totals) - np.log(totals.sum())
        else:
            self.class_log_prior_ = np.full(count, -np.log(count))

    def _smoothing(self) -> Floats:
        alpha = np.asarray(self.alpha, np.float64)
        if alpha.ndim and alpha.shape != (self.n_features_in_,):
            raise ValueError(
                "When alpha is an array, it should contains `n_features`. Got "
                f"{alpha.size} elements instead of {self.n_features_in_}."
            )
        least = alpha.min()
        if not least >= 0:
            raise ValueError("All values in alpha must be greater than 0.")
        if least < _LEAST_ALPHA and not self.force_alpha:
            warn(
                "alpha too small will result in numeric errors, setting alpha = "
                f"{_LEAST_ALPHA:.1e}. Use `force_alpha=True` to keep alpha unchanged."
            )
            return np.maximum(alpha, _LEAST_ALPHA)
        return alpha

    def _refuse_negative(self) -> None:
        raise ValueError(
            f"Negative values in data passed to {type(self).__name__} (input X)."
        )

    def _restore(self) -> None:
        super()._restore()
        require_shape(self, "class_log_prior_", self.classes_.shape)
