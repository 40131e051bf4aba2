"""Random forests and extra trees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.exceptions import DataConversionWarning

from mlfast import tree
from mlfast._base.estimator import fitted_method
from mlfast._base.scores import accuracy, r2
from mlfast._base.warn import warn
from mlfast._trees.growing import Targets
from mlfast.ensemble._forest import ForestModel
from mlfast.tree._tasks import Classification, Regression, balancing_factors


class _Classifier(ForestModel, Classification):
    @fitted_method
    def predict_proba(self, X: Any) -> Any:
        """Return the classes' mean shares: a list, for several outputs."""
        return self._shares(self._mean_values(X))

    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap and self.class_weight == "balanced_subsample")

    def _class_factors(
        self, codes: NDArray[np.intp], weights: NDArray[np.float64] | None
    ) -> NDArray[np.float64] | None:
        if not isinstance(self.class_weight, str):
            return super()._class_factors(codes, weights)
        if self.warm_start:
            warn(
                'class_weight presets "balanced" or "balanced_subsample" are not '
                "recommended for warm_start if the fitted data differs from the full "
                "dataset. Pass the result of compute_class_weight instead."
            )
        return None if self._balances_each_tree() else balancing_factors(codes, weights)

    def _score_out_of_bag(self, values: NDArray[np.float64], targets: Targets) -> None:
        truth = targets.values[:, 0]
        if self.n_outputs_ > 1:
            if set(targets.classes) != {2}:
                raise ValueError(
                    "The type of target cannot be used to compute OOB estimates: with "
                    "several outputs, each must have two classes."
                )
            values, truth = np.stack(self._shares(values), axis=2), targets.values
        self.oob_decision_function_, predicted = values, values.argmax(axis=1)
        if callable(self.oob_score):
            self.oob_score_ = self.oob_score(truth, predicted)
        else:
            self.oob_score_ = accuracy(truth, predicted, None)


class _Regressor(ForestModel, Regression):
    def _fit_targets(self, y: Any, rows: Any, sample_weight: Any) -> Targets:
        targets = super()._fit_targets(y, rows, sample_weight)
        if self.n_outputs_ == 1 and np.asarray(y).ndim == 2:
            warn(
                "A column-vector y was passed when a 1d array was expected: "
                "pass y.ravel() to avoid this warning.",
                DataConversionWarning,
            )
        return targets

    def _score_out_of_bag(self, values: NDArray[np.float64], targets: Targets) -> None:
        self.oob_prediction_ = self._predictions(values)
        truth = self._predictions(targets.values)
        if callable(self.oob_score):
            self.oob_score_ = self.oob_score(truth, self.oob_prediction_)
        else:
            self.oob_score_ = r2(truth, self.oob_prediction_, None)


class RandomForestClassifier(_Classifier, ensemble.RandomForestClassifier):
    """Averages classification trees with exact splits, each on a bootstrap sample.

    Parameters and attributes are those of
    :class:`sklearn.ensemble.RandomForestClassifier`. `n_jobs=None` uses all cores.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[1], [8]])
    array([0, 1])
    """

    _stock_class = ensemble.RandomForestClassifier
    _member_class, _splitter = tree.DecisionTreeClassifier, "best"


class RandomForestRegressor(_Regressor, ensemble.RandomForestRegressor):
    """Averages regression trees with exact splits, each on a bootstrap sample.

    Parameters and attributes are those of
    :class:`sklearn.ensemble.RandomForestRegressor`. `n_jobs=None` uses all cores.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[1], [8]]).round()
    array([0., 1.])
    """

    _stock_class = ensemble.RandomForestRegressor
    _member_class, _splitter = tree.DecisionTreeRegressor, "best"


class ExtraTreesClassifier(_Classifier, ensemble.ExtraTreesClassifier):
    """Averages classification trees with random thresholds.

    Parameters and attributes are those of
    :class:`sklearn.ensemble.ExtraTreesClassifier`. `n_jobs=None` uses all cores.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([[1], [8]])
    array([0, 1])
    """

    _stock_class = ensemble.ExtraTreesClassifier
    _member_class, _splitter = tree.ExtraTreeClassifier, "random"


class ExtraTreesRegressor(_Regressor, ensemble.ExtraTreesRegressor):
    """Averages regression trees with random thresholds.

    Parameters and attributes are those of
    :class:`sklearn.ensemble.ExtraTreesRegressor`. `n_jobs=None` uses all cores.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> ExtraTreesRegressor(random_state=0).fit(X, y).predict([[1], [8]])
    array([0., 1.])
    """

    _stock_class = ensemble.ExtraTreesRegressor
    _member_class, _splitter = tree.ExtraTreeRegressor, "random"
