"""What single trees and forests share: their input, targets and queries."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config

from mlfast._base.categories import (
    categorical_mask,
    encode_categories,
    learn_categories,
)
from mlfast._base.columns import as_rows
from mlfast._base.rows import check_rows_with_missing, clean_rows_with_missing
from mlfast._base.threads import thread_count
from mlfast._trees.forest import Forest
from mlfast._trees.growing import Targets
from mlfast._trees.nodes import feature_importances
from mlfast.tree._rules import CRITERIA
from mlfast.tree._view import ViewedForest


class TreeModel(ViewedForest):
    _known_parameters = frozenset(
        {
            "categorical_features",
            "ccp_alpha",
            "class_weight",
            "criterion",
            "max_depth",
            "max_features",
            "max_leaf_nodes",
            "min_impurity_decrease",
            "min_samples_leaf",
            "min_samples_split",
            "min_weight_fraction_leaf",
            "monotonic_cst",
            "random_state",
        }
    )
    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        "classes_",
        "feature_names_in_",
        "is_categorical_",
        "n_classes_",
        "n_features_in_",
        "n_outputs_",
        "_categories",
        "_forest",
    )

    def _fit_targets(self, y: Any, rows: Any, sample_weight: Any) -> Targets:
        """Check y and the weights, and set what the estimator keeps of them."""
        raise NotImplementedError

    def _class_counts(self) -> tuple[int, ...]:
        return ()

    def _threads(self) -> int:
        return thread_count(self.__dict__.get("n_jobs"))

    def _check_forest(self, forest: Forest) -> None:
        expected = self.n_features_in_, self.n_outputs_, self._class_counts()
        if (forest.features, forest.outputs, forest.classes) != expected:
            raise ValueError(
                "the trees do not match the estimator's features, outputs or classes."
            )

    def _hand_over_cause(self, X: Any) -> str | None:
        if self.criterion not in CRITERIA:
            return f"the criterion {self.criterion!r}"
        return super()._hand_over_cause(X)

    def _fit_rows(self, X: Any, threads: int) -> tuple[Any, bool]:
        mask = categorical_mask(X, getattr(self, "categorical_features", None))
        self.is_categorical_, self._categories = mask, None
        if mask is None:
            return check_rows_with_missing(self, X, threads, reset=True)
        columns, self._categories = learn_categories(self, X, mask)
        return clean_rows_with_missing(self, as_rows(columns), threads)

    def _query_rows(self, X: Any, threads: int, check_input: bool) -> tuple[Any, bool]:
        """Without `check_input` only column names go unchecked."""
        categories = self.__dict__.get("_categories")
        if categories is not None:
            X = as_rows(encode_categories(self, X, categories))
        elif check_input or not _is_table(X):
            return check_rows_with_missing(self, X, threads, reset=False)
        return clean_rows_with_missing(self, X, threads)

    def _mean_values(self, X: Any, check_input: bool = True) -> NDArray[np.float64]:
        threads = self._threads()
        rows, has_missing = self._query_rows(X, threads, check_input)
        return self._current_forest().mean_values(rows, has_missing, threads)

    def _leaves(self, X: Any, check_input: bool = True) -> NDArray[np.int64]:
        threads = self._threads()
        rows, has_missing = self._query_rows(X, threads, check_input)
        return self._current_forest().walker.leaves(rows, has_missing, threads)

    def _paths(self, leaves: NDArray[np.int64]) -> Any:
        forest = self._current_forest()
        indices, starts = forest.paths(leaves)
        ones = np.ones(len(indices), np.intp)
        wants_matrix = get_config().get("sparse_interface") == "spmatrix"
        return (sparse.csr_matrix if wants_matrix else sparse.csr_array)(
            (ones, indices, starts), shape=(len(leaves), len(forest.nodes))
        )

    @property
    def feature_importances_(self) -> Any:
        """Each feature's share of the fall in impurity, averaged over the trees."""
        return self._fitted_property(
            "feature_importances_", lambda: feature_importances(self._current_forest())
        )

    def _restore(self) -> None:
        super()._restore()
        categories = self.__dict__.get("_categories")
        if categories is not None and len(categories) != self.n_features_in_:
            raise ValueError("its categories do not match its features.")


def _is_table(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f"
