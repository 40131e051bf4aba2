"""What `mlfast demo` runs. A new family adds its lines to `CASES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits, make_classification, make_friedman1

Table = tuple[NDArray[Any], NDArray[Any]]


def share_equal(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """Return the share of predictions that are the same, up to rounding."""
    return float(np.isclose(ours, theirs).mean())


def correlation(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """For regressors that draw their own random numbers, and so never agree exactly."""
    return float(np.corrcoef(ours, theirs)[0, 1])


@dataclass(frozen=True)
class Case:
    """An estimator that both libraries have, and a table to fit it on."""

    estimator: str
    """Its path below `mlfast` and `sklearn`."""
    data_name: str
    load: Callable[[], Table]
    agreement: Callable[[NDArray[Any], NDArray[Any]], float] = share_equal


def digits() -> Table:
    X, y = load_digits(return_X_y=True)
    return X, y


def classes(rows: int, columns: int) -> Table:
    X, y = make_classification(
        rows,
        columns,
        n_informative=max(3, columns // 2),
        n_redundant=0,
        n_classes=4,
        random_state=0,
    )
    return X, y


def friedman(rows: int, columns: int) -> Table:
    X, y = make_friedman1(rows, columns, noise=1.0, random_state=0)
    return X, y


CASES = [
    Case("neighbors.KNeighborsClassifier", "digits", digits),
    Case("neighbors.KNeighborsClassifier", "generated", partial(classes, 300_000, 3)),
    Case("neighbors.KNeighborsRegressor", "generated", partial(friedman, 50_000, 8)),
    Case("neighbors.KNeighborsClassifier", "generated", partial(classes, 50_000, 50)),
    Case("neighbors.KNeighborsRegressor", "generated", partial(friedman, 30_000, 128)),
    Case(
        "tree.DecisionTreeRegressor",
        "generated",
        partial(friedman, 30_000, 10),
        correlation,
    ),
    Case("ensemble.RandomForestClassifier", "digits", digits),
    Case(
        "ensemble.RandomForestRegressor",
        "generated",
        partial(friedman, 3_000, 10),
        correlation,
    ),
    Case(
        "ensemble.HistGradientBoostingRegressor",
        "generated",
        partial(friedman, 50_000, 10),
        correlation,
    ),
    Case(
        "ensemble.GradientBoostingRegressor",
        "generated",
        partial(friedman, 3_000, 10),
        correlation,
    ),
    Case("linear_model.LogisticRegression", "generated", partial(classes, 100_000, 20)),
    Case("linear_model.LinearRegression", "generated", partial(friedman, 100_000, 50)),
]
