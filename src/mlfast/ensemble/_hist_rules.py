"""From a histogram booster's parameters to the rules by which its trees grow."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._boosting.histograms import Rules
from mlfast.tree._classes import category_counts

_PATH_COLUMNS = {"no_interactions": 1, "pairwise": 2}


def rules_for(model: Any, rows: int) -> Rules:
    """Counts are capped just beyond what the data can reach, so any int will do."""
    min_leaf = min(int(model.min_samples_leaf), rows)
    max_depth = min(int(model.max_depth or rows), rows)
    reachable = min(rows // min_leaf, 2 ** min(max_depth, 31))
    max_leaves = min(int(model.max_leaf_nodes or reachable), reachable)
    interactions = model.interaction_cst
    is_named = isinstance(interactions, str)
    return Rules(
        most_bins=int(model.max_bins),
        category_counts=_category_counts(model),
        max_leaves=max_leaves,
        max_depth=max_depth,
        min_leaf=min_leaf,
        is_best_first=max_leaves < reachable,
        rate=float(model.learning_rate),
        l2=float(model.l2_regularization),
        feature_share=float(model.max_features),
        seed=int(model._random_seed),
        directions=_directions(model),
        path_columns=_PATH_COLUMNS[interactions] if is_named else 0,
        clubs=None if is_named else _clubs(interactions, model.n_features_in_),
    )


def _category_counts(model: Any) -> list[int]:
    counts = category_counts(model) or []
    names = getattr(model, "feature_names_in_", None)
    for column, count in enumerate(counts):
        if count > model.max_bins:
            name = f"at index {column}" if names is None else repr(names[column])
            raise ValueError(
                f"Categorical feature {name} is expected to have a cardinality <= "
                f"{model.max_bins} but actually has a cardinality of {count}."
            )
    return counts


def _directions(model: Any) -> NDArray[np.int8] | None:
    given = model.monotonic_cst
    if given is None:
        return None
    if model.n_trees_per_iteration_ > 1:
        raise ValueError(
            "monotonic constraints are not supported for multiclass classification."
        )
    directions = np.asarray(
        _by_name(model, given) if isinstance(given, dict) else given
    )
    if len(unexpected := np.setdiff1d(directions, (-1, 0, 1))):
        raise ValueError(
            "monotonic_cst must be an array-like of -1, 0 or 1. Observed values: "
            f"{unexpected.tolist()}."
        )
    if directions.shape != (model.n_features_in_,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but the input data X has "
            f"{model.n_features_in_} features."
        )
    if model.is_categorical_ is not None and directions[model.is_categorical_].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return directions.astype(np.int8) if directions.any() else None


def _by_name(model: Any, given: dict[str, Any]) -> list[Any]:
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{type(model).__name__} was not fitted on data with feature names. Pass "
            "monotonic_cst as an integer array instead."
        )
    if unknown := sorted(given.keys() - set(model.feature_names_in_), key=str):
        shown = unknown[:5] + ["..."] * (len(unknown) > 5)
        raise ValueError(
            f"monotonic_cst contains {len(unknown)} unexpected feature names: {shown}."
        )
    for name, direction in given.items():
        if direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst['{name}'] must be either -1, 0 or 1. Got {direction!r}."
            )
    return [given.get(name, 0) for name in model.feature_names_in_]


def _clubs(given: Any, width: int) -> NDArray[np.bool_] | None:
    if given is None:
        return None
    try:
        groups = [set(group) for group in given]
    except TypeError:
        raise ValueError(
            "Interaction constraints must be a sequence of tuples or lists, got: "
            f"{given!r}."
        ) from None
    clubs = np.zeros((len(groups) + 1, width), bool)
    for club, group in zip(clubs, groups, strict=False):
        if not all(isinstance(j, Integral) and 0 <= int(j) < width for j in group):
            raise ValueError(
                "Interaction constraints must consist of integer indices in "
                f"[0, n_features - 1] = [0, {width - 1}], specifying the position of "
                f"features, got invalid indices: {group!r}"
            )
        club[list(map(int, group))] = True
    clubs[-1] = ~clubs.any(axis=0)  # the columns that no group names
    return clubs
