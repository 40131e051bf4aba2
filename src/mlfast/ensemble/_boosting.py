"""What all boosters share: their targets, and the way from scores to predictions."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from mlfast._base.estimator import Estimator, fitted_method
from mlfast._base.scores import accuracy, r2
from mlfast._base.targets import as_real_targets, check_classes, check_targets
from mlfast._boosting.booster import Booster
from mlfast._boosting.losses import Floats, Loss, class_loss
from mlfast._kernels.boosting.few import Few
from mlfast._sklearn.boosting import stock_loss


class Boosting(Estimator):
    _booster: Booster
    _fitted_loss: Loss
    classes_: NDArray[Any]

    def _few(self) -> Few | None:
        """Return the short way for a few plain rows, if this model can take it."""
        raise NotImplementedError

    def _checked_scores(self, X: Any) -> Floats:
        raise NotImplementedError

    def _raw_predict(self, X: Any, n_threads: int | None = None) -> Floats:
        """Return the scores by row and output."""
        few = self._few()
        scores = None if few is None else few.scores(X)
        return self._checked_scores(X) if scores is None else scores

    def _predict_scored(self, X: Any) -> Any:
        raise NotImplementedError

    def _predict_checked(self, X: Any) -> Any:
        """Do what `fitted_method` does, which would add a sixth to one row's time."""
        if "_stock" in self.__dict__:
            return self._current_stock().predict(X)
        if "n_features_in_" not in self.__dict__:
            check_is_fitted(self)
        return self._predict_scored(X)

    def _staged_raw_predict(self, X: Any) -> Iterator[Floats]:
        raise NotImplementedError

    def _fit_targets(self, y: Any, rows: Any) -> tuple[Floats, Loss]:
        """Check y, and set what the estimator keeps of it."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_fitted_loss" in state:
            state["_fitted_loss"] = tuple(self._fitted_loss)
        return state

    def _restore_loss(self) -> None:
        self._fitted_loss = loss = Loss(*self._fitted_loss)
        is_right = loss.outputs == self.n_trees_per_iteration_
        if hasattr(self, "classes_"):
            # Labels taken from a memory map would claim to be one themselves.
            self.classes_ = np.asarray(self.classes_)
            is_right &= (
                loss.outputs == class_loss("log_loss", len(self.classes_)).outputs
            )
        if not is_right:
            raise ValueError("its loss does not match its outputs.")

    def __getattr__(self, name: str) -> Any:
        if name == "_loss" and "_fitted_loss" in self.__dict__:
            return stock_loss(self._fitted_loss)
        return super().__getattr__(name)


class BoostedClasses(Boosting):
    # Whether a score of exactly zero means the second of two classes.
    _is_zero_positive: ClassVar[bool]

    def predict(self, X: Any) -> Any:
        """Return the class with the highest score."""
        few = self._few()
        labels = few.labels(X, self.classes_, self._is_zero_positive) if few else None
        return self._predict_checked(X) if labels is None else labels

    def _predict_scored(self, X: Any) -> Any:
        return self._labels(self._checked_scores(X))

    @fitted_method
    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class."""
        return self._fitted_loss.probabilities(self._raw_predict(X))

    @fitted_method
    def decision_function(self, X: Any) -> Floats:
        """Return the score of each class, or of the second if there are two."""
        scores = self._raw_predict(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    @fitted_method
    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield the predictions after each round."""
        return map(self._labels, self._staged_raw_predict(X))

    @fitted_method
    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield the probabilities after each round."""
        return map(self._fitted_loss.probabilities, self._staged_raw_predict(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions."""
        return accuracy(y, self.predict(X), sample_weight)

    def _fit_targets(self, y: Any, rows: Any) -> tuple[Floats, Loss]:
        classes, codes = check_classes(self, y, rows)
        if codes.ndim > 1:
            column_or_1d(codes)  # raises
        if "_forest" in self.__dict__ and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"warm_start needs the same classes as before: the trees have "
                f"{self.classes_.tolist()}, and y has {classes.tolist()}."
            )
        self.classes_ = classes
        return codes.astype(np.float64), class_loss(self.loss, len(classes))

    def _labels(self, scores: Floats) -> Any:
        if scores.shape[1] > 1:
            return self.classes_.take(scores.argmax(axis=1))
        compare = np.greater_equal if self._is_zero_positive else np.greater
        return self.classes_.take(compare(scores.ravel(), 0.0), mode="clip")


class BoostedValues(Boosting):
    def predict(self, X: Any) -> Any:
        """Return the predicted values."""
        few = self._few()
        scores = few.flat_scores(X) if few else None
        return (
            self._predict_checked(X)
            if scores is None
            else self._fitted_loss.means(scores)
        )

    def _predict_scored(self, X: Any) -> Any:
        return self._fitted_loss.means(self._checked_scores(X))

    @fitted_method
    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Yield the predictions after each round."""
        return map(self._fitted_loss.means, self._staged_raw_predict(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of the predictions."""
        return r2(y, self.predict(X), sample_weight)

    def _level(self) -> float:
        """Return the parameter that a quantile or Huber loss takes."""
        raise NotImplementedError

    def _fit_targets(self, y: Any, rows: Any) -> tuple[Floats, Loss]:
        values = as_real_targets(check_targets(self, y, rows))
        if values.ndim > 1:
            values = column_or_1d(values, warn=True)
        targets = np.ascontiguousarray(values, np.float64)
        if not np.isfinite(targets).all():
            raise ValueError("Input y contains NaN or infinity.")
        if self.loss == "gamma" and targets.min() <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.loss == "poisson" and (targets.min() < 0 or not targets.any()):
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        if self.loss in ("huber", "quantile"):
            return targets, Loss(self.loss, level=self._level())
        return targets, Loss(self.loss)
