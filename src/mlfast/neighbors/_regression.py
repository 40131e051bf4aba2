"""Regression by the mean target of the neighbours."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors

from mlfast._base.estimator import fitted_method
from mlfast._base.scores import r2
from mlfast._base.targets import as_real_targets, check_targets
from mlfast._base.threads import thread_count
from mlfast._base.warn import warn
from mlfast._kernels.neighbors.vote import average
from mlfast.neighbors._base import NeighborsEstimator
from mlfast.neighbors._nearest import NearestSearch
from mlfast.neighbors._radius import RadiusSearch


class _Regressor(NeighborsEstimator):
    _known_parameters = NeighborsEstimator._known_parameters | {"weights"}
    _fitted_attributes = (*NeighborsEstimator._fitted_attributes, "_y")

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X, with targets of shape (n_samples[, n_outputs])."""
        return self._fit(X, y)

    @fitted_method
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the weighted mean target of each query's neighbours.

        With `X=None`, each fitted row is predicted from the others.
        """
        threads = thread_count(self.n_jobs)
        targets = self._y.reshape(len(self._y), -1)
        chunks = [average(*part, targets, threads) for part in self._voters(X, threads)]
        means = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
        if np.isnan(means).any():
            self._warn_of_nan()
        if self.weights in ("uniform", None):
            means = means.astype(targets.dtype, copy=False)
        return means.ravel() if self._y.ndim == 1 else means

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of the predictions; with `X=None`, the leave-one-out R²."""
        return r2(y, self.predict(X), sample_weight)

    def _warn_of_nan(self) -> None:
        warn(
            "Some samples have weights that are NaN or sum to zero; predicting NaN.",
            RuntimeWarning,
        )

    def _fit_targets(self, y: Any) -> None:
        self._y = as_real_targets(check_targets(self, y, self._fit_X))

    def _restore_targets(self) -> None:
        self._fit_targets(np.asarray(self._y))


class KNeighborsRegressor(_Regressor, NearestSearch, neighbors.KNeighborsRegressor):
    """Predicts the mean target of the nearest rows.

    Parameters and attributes are those of
    :class:`sklearn.neighbors.KNeighborsRegressor`. `algorithm` and `leaf_size` change
    nothing, and `n_jobs=None` uses all cores.

    Examples
    --------
    >>> model = KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [3]], [10, 20, 40])
    >>> model.predict([[2.5]])
    array([30.])
    """

    _stock_class = neighbors.KNeighborsRegressor
    _known_parameters = _Regressor._known_parameters | {"n_neighbors"}


class RadiusNeighborsRegressor(
    _Regressor, RadiusSearch, neighbors.RadiusNeighborsRegressor
):
    """Predicts the mean target of the rows within a radius, or NaN if there are none.

    Parameters and attributes are those of
    :class:`sklearn.neighbors.RadiusNeighborsRegressor`. `algorithm` and `leaf_size`
    change nothing, and `n_jobs=None` uses all cores.

    Examples
    --------
    >>> model = RadiusNeighborsRegressor(radius=1).fit([[0], [1], [3]], [10, 20, 40])
    >>> model.predict([[0.5]])
    array([15.])
    """

    _stock_class = neighbors.RadiusNeighborsRegressor
    _known_parameters = _Regressor._known_parameters | {"radius"}

    def _warn_of_nan(self) -> None:
        warn("One or more samples have no neighbors that carry weight; predicting NaN.")
