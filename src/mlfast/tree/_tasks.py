"""What classification and regression each make of y, and of the trees' values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import compute_sample_weight

from mlfast._base.scores import accuracy, r2
from mlfast._base.targets import as_real_targets, check_classes, check_targets
from mlfast._base.weights import check_weights, require_usable
from mlfast._trees.growing import Targets
from mlfast.tree._base import TreeModel


class Classification(TreeModel):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions."""
        return accuracy(y, self.predict(X), sample_weight)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        return [np.log(s) for s in shares] if type(shares) is list else np.log(shares)

    def _fit_targets(self, y: Any, rows: Any, sample_weight: Any) -> Targets:
        self.classes_, codes = check_classes(self, y, rows)
        codes = codes.reshape(len(codes), -1)
        self.n_outputs_ = codes.shape[1]
        counts = self._class_counts()
        self.n_classes_ = counts[0] if len(counts) == 1 else list(counts)
        weights = check_weights(sample_weight, len(codes))
        factors = self._class_factors(codes, weights)
        if factors is not None:
            weights = factors if weights is None else weights * factors
            require_usable(weights, "class_weight")
        return Targets(codes, counts, weights)

    def _restore(self) -> None:
        # Labels taken from a memory map would claim to be one themselves.
        classes = [np.asarray(each) for each in self._class_lists()]
        self.classes_ = classes[0] if self.n_outputs_ == 1 else classes
        super()._restore()

    def _class_factors(
        self, codes: NDArray[np.intp], weights: NDArray[np.float64] | None
    ) -> NDArray[np.float64] | None:
        """Return what `class_weight` multiplies each row's weight by."""
        if self.class_weight is None:
            return None
        if isinstance(self.class_weight, str):
            return balancing_factors(codes, None)
        factors = compute_sample_weight(self.class_weight, self._labels_of(codes))
        return np.asarray(factors, dtype=np.float64)

    def _class_lists(self) -> list[Any]:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def _class_counts(self) -> tuple[int, ...]:
        return tuple(map(len, self._class_lists()))

    def _labels_of(self, codes: NDArray[np.intp]) -> NDArray[Any]:
        pairs = zip(self._class_lists(), codes.T, strict=True)
        return np.column_stack([classes.take(column) for classes, column in pairs])

    def _shares(self, values: NDArray[np.float64]) -> Any:
        if self.n_outputs_ == 1:
            return values
        return np.split(values, np.cumsum(self._class_counts()[:-1]), axis=1)

    def _predictions(self, values: NDArray[np.float64]) -> Any:
        if self.n_outputs_ == 1:
            return self.classes_.take(values.argmax(axis=1))
        codes = [shares.argmax(axis=1) for shares in self._shares(values)]
        return self._labels_of(np.column_stack(codes))


class Regression(TreeModel):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of the predictions."""
        return r2(y, self.predict(X), sample_weight)

    def _fit_targets(self, y: Any, rows: Any, sample_weight: Any) -> Targets:
        values = as_real_targets(check_targets(self, y, rows)).reshape(
            rows.shape[0], -1
        )
        if not np.isfinite(values).all():
            raise ValueError("Input y contains NaN or infinity.")
        self.n_outputs_ = values.shape[1]
        return Targets(values, (), check_weights(sample_weight, len(values)))

    def _predictions(self, values: NDArray[np.float64]) -> Any:
        return values[:, 0] if self.n_outputs_ == 1 else values


def balancing_factors(
    codes: NDArray[np.intp], weights: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """Return the factors that give all classes of an output the same total weight."""
    factors = np.ones(len(codes))
    for column in codes.T:
        totals = np.bincount(column, weights)
        factors *= (totals.mean() / np.where(totals > 0, totals, np.inf))[column]
    return factors
