"""Fitting, shared by all neighbour estimators: the rows go into a distance Index."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.neighbors import BallTree, KDTree

from mlfast._base.estimator import Estimator
from mlfast._base.rows import check_rows, clean_rows
from mlfast._base.threads import thread_count
from mlfast._distance import Index
from mlfast.neighbors._metric import (
    check_algorithm,
    effective_metric,
    engine_metric,
    unsupported_metric,
)

# Up to this width scikit-learn builds a tree, which holds float32 rows as a copy.
_STOCK_TREE_COLUMNS = 15


class Voters(NamedTuple):
    """The weighted neighbours of some queries, laid out for the vote kernels."""

    starts: NDArray[np.intp]
    indices: NDArray[np.intp]
    weights: NDArray[np.float64] | None


class NeighborsEstimator(Estimator):
    _known_parameters = frozenset(
        {"algorithm", "leaf_size", "metric", "metric_params", "n_jobs", "p"}
    )
    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        "effective_metric_",
        "effective_metric_params_",
        "feature_names_in_",
        "n_features_in_",
        "n_samples_fit_",
        "_fit_X",
        "_fit_method",
        "_index",
        "_tree",
    )
    _unsaved_attributes = ("_fit_method", "_index", "_tree")

    def _fit_targets(self, y: Any) -> None:
        """Check y against `_fit_X`, and set what the estimator keeps of it."""

    def _restore_targets(self) -> None:
        """Check what `_fit_targets` set, after loading."""

    def _voters(self, X: Any, threads: int) -> Iterator[Voters]:
        """Yield the weighted neighbours of successive chunks of the queries."""
        raise NotImplementedError

    def _hand_over_cause(self, X: Any) -> str | None:
        if isinstance(X, (BallTree, KDTree)):
            # The tree's own metric applies then, and it does not make that public.
            return f"a prebuilt {type(X).__name__} as X"
        cause = unsupported_metric(self.metric, self.metric_params)
        return cause or super()._hand_over_cause(X)

    def _fit_natively(self, X: Any, y: Any) -> None:
        threads = thread_count(self.n_jobs)
        if isinstance(X, BaseEstimator) and hasattr(X, "_fit_X"):
            X = X._fit_X if sparse.issparse(X._fit_X) else np.asarray(X._fit_X)
        name, params = effective_metric(self.metric, self.p, self.metric_params)
        self.effective_metric_, self.effective_metric_params_ = name, params
        rows = self._check_rows(X, threads, reset=True)
        check_algorithm(self.algorithm, name, params, sparse.issparse(rows))
        self._fit_X = rows.copy() if self._stock_would_copy(rows) else rows
        self.n_samples_fit_ = rows.shape[0]
        self._fit_targets(y)
        self._build_index(threads)

    def _restore(self) -> None:
        threads, rows = thread_count(self.n_jobs), self._fit_X
        if rows.shape != (self.n_samples_fit_, self.n_features_in_) or 0 in rows.shape:
            raise ValueError("its rows do not have the recorded shape.")
        if rows.dtype.kind != "f":
            raise ValueError("its rows are not floating-point numbers.")
        rows = rows if sparse.issparse(rows) else np.asarray(rows)
        self._fit_X = clean_rows(self, rows, threads, is_graph=self._is_precomputed())
        self._restore_targets()
        self._build_index(threads)

    def _build_index(self, threads: int) -> None:
        rows = self._fit_X
        if self._is_precomputed() and rows.shape[0] != rows.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, not {rows.shape}.")
        metric = engine_metric(self.effective_metric_, self.effective_metric_params_)
        self._index = Index(
            rows, metric, threads, getattr(self, "n_neighbors", None) or 1
        )
        # scikit-learn's estimators read these when they are fitted on one of ours.
        self._fit_method, self._tree = "brute", None

    def _is_precomputed(self) -> bool:
        return self.effective_metric_ == "precomputed"

    def _stock_would_copy(self, rows: Any) -> bool:
        """Tell whether scikit-learn lets a caller overwrite these rows later."""
        if not isinstance(rows, np.ndarray):
            return True
        in_tree = rows.shape[1] <= _STOCK_TREE_COLUMNS or "tree" in self.algorithm
        return in_tree and rows.dtype == np.float32

    def _check_rows(self, X: Any, threads: int, *, reset: bool = False) -> Any:
        is_graph = self._is_precomputed()
        if is_graph and sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
            raise TypeError(
                f"The sparse {X.format!r} format is not supported for precomputed "
                "distances, as it cannot tell a distance of zero from none. Use CSR."
            )
        return check_rows(self, X, threads, reset=reset, is_graph=is_graph)

    def _graph(
        self,
        starts: NDArray[np.intp],
        indices: NDArray[np.intp],
        distances: NDArray[np.float64] | None,
    ) -> Any:
        values = np.ones(len(indices)) if distances is None else distances
        shape = (len(starts) - 1, self.n_samples_fit_)
        graph = sparse.csr_array((values, indices, starts), shape=shape)
        wants_matrix = get_config().get("sparse_interface") == "spmatrix"
        return sparse.csr_matrix(graph) if wants_matrix else graph


def graph_has_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f"Unsupported mode {mode!r}: use 'connectivity' or 'distance'."
        )
    return mode == "distance"
