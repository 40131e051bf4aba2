"""From an estimator's parameters to the rules by which its trees grow."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._trees.growing import Rules, Targets

CRITERIA = {
    "absolute_error": "absolute",
    "entropy": "logarithmic",
    "friedman_mse": "quadratic",
    "gini": "quadratic",
    "log_loss": "logarithmic",
    "poisson": "logarithmic",
    "squared_error": "quadratic",
}
_MOST_CATEGORIES = {"best": 256, "random": 2**24}


def rules_for(model: Any, splitter: str, targets: Targets) -> Rules:
    """Counts are capped just beyond what the data can reach, so any int will do."""
    rows, features = len(targets.values), model.n_features_in_
    min_leaf = _row_count(model.min_samples_leaf, rows)
    if model.criterion == "poisson":
        _check_poisson(targets.values)
    directions = _directions(model.monotonic_cst, features, targets)
    if model.is_categorical_ is not None:
        _check_categories(model, splitter, targets, directions)
    return Rules(
        criterion=CRITERIA[model.criterion],
        is_random=splitter == "random",
        max_features=min(feature_count(model.max_features, features), features),
        max_depth=min(model.max_depth or rows, rows),
        max_leaves=min(model.max_leaf_nodes or 0, rows + 1),
        min_split=max(_row_count(model.min_samples_split, rows), 2 * min_leaf),
        min_leaf=min_leaf,
        min_weight_share=model.min_weight_fraction_leaf,
        min_impurity_decrease=model.min_impurity_decrease,
        ccp_alpha=model.ccp_alpha,
        directions=directions,
        is_categorical=model.is_categorical_,
    )


def feature_count(max_features: Any, features: int) -> int:
    if max_features is None:
        return features
    if isinstance(max_features, str):
        reduce = math.sqrt if max_features == "sqrt" else math.log2
        return max(1, int(reduce(features)))
    if isinstance(max_features, Integral):
        return int(max_features)
    return max(1, int(max_features * features))


def _row_count(size: Any, rows: int) -> int:
    count = size if isinstance(size, Integral) else math.ceil(size * rows)
    return max(min(int(count), rows + 1), 1)


def _check_poisson(y: NDArray[Any]) -> None:
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson "
            "regression."
        )
    if not y.any():
        raise ValueError(
            "Sum of y is not positive which is necessary for Poisson regression."
        )


def _directions(given: Any, features: int, targets: Targets) -> NDArray[np.int8] | None:
    if given is None:
        return None
    if targets.values.shape[1] > 1:
        raise ValueError(
            "Monotonicity constraints are not supported with multiple outputs."
        )
    directions = np.atleast_1d(given)
    if directions.shape != (features,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape[0]} but the input data X has "
            f"{features} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
            f"{np.unique(directions)}"
        )
    if sum(targets.classes) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    return directions.astype(np.int8) if directions.any() else None


def _check_categories(
    model: Any, splitter: str, targets: Targets, directions: NDArray[np.int8] | None
) -> None:
    if directions is not None and directions[model.is_categorical_].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    most = max(len(known) for known in model._categories if known is not None)
    if most > _MOST_CATEGORIES[splitter]:
        raise ValueError(
            "Values for categorical features should be integers in "
            f"[0, {_MOST_CATEGORIES[splitter] - 1}]. Found {most - 1}."
        )
    if splitter == "best" and targets.values.shape[1] > 1:
        raise ValueError(
            "Categorical features with splitter='best' are not supported with "
            "multi-output targets."
        )
    if splitter == "best" and sum(targets.classes) > 2:
        raise ValueError(
            "Categorical features with splitter='best' are only supported for binary "
            f"classification. Found {sum(targets.classes)} classes."
        )
    if model.criterion == "absolute_error":
        raise ValueError(
            "Categorical features are not supported with criterion='absolute_error'."
        )
