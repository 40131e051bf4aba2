"""The four gradient boosting estimators."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.utils import column_or_1d, compute_sample_weight

from mlfast._base.estimator import fitted_method
from mlfast._base.targets import check_targets
from mlfast._base.weights import require_usable
from mlfast._boosting.losses import Floats
from mlfast._boosting.samples import Samples
from mlfast.ensemble._boosting import BoostedClasses, BoostedValues
from mlfast.ensemble._exact_boosting import ExactBoosting
from mlfast.ensemble._hist_boosting import HistBoosting
from mlfast.tree._tasks import balancing_factors


class HistGradientBoostingClassifier(
    HistBoosting, BoostedClasses, ensemble.HistGradientBoostingClassifier
):
    """Gradient boosting for classes, on binned features and all cores.

    Parameters and attributes are those of
    :class:`sklearn.ensemble.HistGradientBoostingClassifier`. It also takes sparse
    input, and has `feature_importances_`.

    Examples
    --------
    >>> X, y = [[0], [1], [5], [6]] * 20, ["low", "low", "high", "high"] * 20
    >>> HistGradientBoostingClassifier().fit(X, y).predict([[2], [4]]).tolist()
    ['low', 'high']
    """

    _stock_class = ensemble.HistGradientBoostingClassifier
    _is_zero_positive = False

    @fitted_method
    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield the result of `decision_function` after each round."""
        stages = self._staged_raw_predict(X)
        return map(np.ravel, stages) if self.n_trees_per_iteration_ == 1 else stages

    def _encode_validation_targets(self, y: Any, rows: Any) -> Floats:
        labels = column_or_1d(check_targets(self, y, rows), warn=True)
        distinct, places = np.unique(labels, return_inverse=True)
        code_of = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unseen := [label for label in distinct.tolist() if label not in code_of]:
            raise ValueError(f"y_val contains previously unseen labels: {unseen[:10]}")
        codes = np.array([code_of[label] for label in distinct.tolist()])
        return np.asarray(codes[places], np.float64)

    def _weigh_classes(self, targets: Floats, weights: Floats | None) -> Floats | None:
        if self.class_weight is None:
            return weights
        codes = targets.astype(np.intp)
        if isinstance(self.class_weight, str):
            factors = balancing_factors(codes[:, None], None)
        else:
            # scikit-learn takes the keys for the classes' numbers, so those work too.
            # A fold may lack a class that the keys name.
            named, labels = self.class_weight.keys(), set(self.classes_.tolist())
            is_labelled = named <= labels or named >= labels
            keys = self.classes_ if is_labelled else np.arange(len(self.classes_))
            by_class = compute_sample_weight(self.class_weight, keys)
            factors = np.asarray(by_class, np.float64)[codes]
        weights = factors if weights is None else weights * factors
        require_usable(weights, "class_weight")
        return weights


class HistGradientBoostingRegressor(
    HistBoosting, BoostedValues, ensemble.HistGradientBoostingRegressor
):
    """Gradient boosting for numbers, on binned features and all cores.

    Parameters and attributes are those of
    :class:`sklearn.ensemble.HistGradientBoostingRegressor`. It also takes sparse
    input, and has `feature_importances_`.

    Examples
    --------
    >>> X, y = [[0], [1], [5], [6]] * 20, [1, 1, 9, 9] * 20
    >>> HistGradientBoostingRegressor().fit(X, y).predict([[2], [4]]).round(2)
    array([1., 9.])
    """

    _stock_class = ensemble.HistGradientBoostingRegressor

    def _level(self) -> float:
        if self.quantile is None or not 0 < self.quantile < 1:
            error = TypeError if self.quantile is None else ValueError
            raise error(
                "loss='quantile' needs a quantile above 0 and below 1, not "
                f"{self.quantile}."
            )
        return float(self.quantile)


class GradientBoostingClassifier(
    ExactBoosting, BoostedClasses, ensemble.GradientBoostingClassifier
):
    """Gradient boosting for classes, with exact splits on all cores.

    Parameters and attributes are those of
    :class:`sklearn.ensemble.GradientBoostingClassifier`.

    Examples
    --------
    >>> model = GradientBoostingClassifier().fit([[0], [1], [5]], ["a", "a", "b"])
    >>> model.predict([[2], [4]]).tolist()
    ['a', 'b']
    """

    _stock_class = ensemble.GradientBoostingClassifier
    _is_zero_positive = True

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    @fitted_method
    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield the scores by row and output after each stage."""
        return self._staged_raw_predict(X)

    def _check_weighted_classes(self, samples: Samples) -> None:
        self.n_classes_ = len(self.classes_)
        totals = np.bincount(samples.targets.astype(np.intp), samples.weights)
        if (count := np.count_nonzero(totals)) < 2:
            raise ValueError(
                f"y contains {count} class after sample_weight trimmed classes with "
                "zero weights, while a minimum of 2 classes are required."
            )


class GradientBoostingRegressor(
    ExactBoosting, BoostedValues, ensemble.GradientBoostingRegressor
):
    """Gradient boosting for numbers, with exact splits on all cores.

    Parameters and attributes are those of
    :class:`sklearn.ensemble.GradientBoostingRegressor`.

    Examples
    --------
    >>> model = GradientBoostingRegressor().fit([[0], [1], [5]], [1, 2, 9])
    >>> model.predict([[2], [4]]).round(2)
    array([2., 9.])
    """

    _stock_class = ensemble.GradientBoostingRegressor

    def _level(self) -> float:
        return float(self.alpha)
