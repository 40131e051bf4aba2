"""Neighbour searches without targets."""

from typing import Any, Self

from sklearn import neighbors

from mlfast.neighbors._base import NeighborsEstimator
from mlfast.neighbors._nearest import NearestSearch
from mlfast.neighbors._radius import RadiusSearch

_SHARED_PARAMETERS = NeighborsEstimator._known_parameters


class NearestNeighbors(NearestSearch, RadiusSearch, neighbors.NearestNeighbors):
    """Exact search for the nearest rows, or for all rows within a radius.

    Parameters and attributes are those of :class:`sklearn.neighbors.NearestNeighbors`.
    `algorithm` and `leaf_size` change nothing, and `n_jobs=None` uses all cores.

    Examples
    --------
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0.0], [1.0], [3.0]])
    >>> search.kneighbors([[2.5]])
    (array([[0.5, 1.5]]), array([[2, 1]]))
    """

    _stock_class = neighbors.NearestNeighbors
    _known_parameters = _SHARED_PARAMETERS | {"n_neighbors", "radius"}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X. y is ignored."""
        return self._fit(X)


class KNeighborsTransformer(NearestSearch, neighbors.KNeighborsTransformer):
    """Turns rows into a sparse graph of their nearest fitted rows.

    Parameters and attributes are those of
    :class:`sklearn.neighbors.KNeighborsTransformer`. `algorithm` and `leaf_size` change
    nothing, and `n_jobs=None` uses all cores.

    Examples
    --------
    >>> graph = KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]])
    >>> graph.toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    _stock_class = neighbors.KNeighborsTransformer
    _known_parameters = _SHARED_PARAMETERS | {"mode", "n_neighbors"}
    _fitted_attributes = (*NeighborsEstimator._fitted_attributes, "_n_features_out")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X. y is ignored."""
        return self._fit(X)

    def transform(self, X: Any) -> Any:
        """Return the graph from X to the fitted rows, as CSR.

        With `mode="distance"` it has one more neighbour than `n_neighbors`, because a
        fitted row finds itself first.
        """
        count = self.n_neighbors + (self.mode == "distance")
        return self.kneighbors_graph(X, count, self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Index the rows of X, and return their graph. y is ignored."""
        return self.fit(X).transform(X)

    def _build_index(self, threads: int) -> None:
        super()._build_index(threads)
        self._n_features_out = self.n_samples_fit_  # read by get_feature_names_out
