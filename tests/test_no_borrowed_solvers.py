"""No fit or query of ours ends in scikit-learn's or SciPy's algorithms."""

import ast
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, spatial

import mlfast
from tests.support.calls import recorded_calls
from tests.support.estimators import (
    ESTIMATORS,
    answers,
    sample_data,
    skip_unless_accepted,
    stock_twin,
)

# Everything else in the two libraries counts as a solver.
ALLOWED = (
    "scipy._lib.",
    "scipy._external.",
    "scipy.linalg.",
    "scipy.sparse._",
    "sklearn._config.",
    "sklearn.base.",
    "sklearn.externals.",
    "sklearn.utils.",
)
SOLVER_PACKAGES = ("scipy.", "sklearn.")


def borrowed(calls):
    return {
        call
        for call in calls
        if call.startswith(SOLVER_PACKAGES)
        and not call.startswith(ALLOWED)
        and not call.endswith(".__sklearn_tags__")
    }


def borrowed_by(estimator, container=np.asarray, columns=3):
    X, y = sample_data(estimator, columns=columns)
    X = container(X)
    with recorded_calls() as calls:
        answers(estimator.fit(X, y), X)
        if hasattr(estimator, "score") and not (
            sparse.issparse(X) and hasattr(estimator, "score_samples")
        ):
            estimator.score(X, y)
    return borrowed(calls)


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.coo_array])
@pytest.mark.parametrize("columns", [3, 40])
@pytest.mark.parametrize("make", ESTIMATORS)
def test_defaults_borrow_nothing(make, container, columns):
    skip_unless_accepted(make(), container)
    assert borrowed_by(make(), container, columns) == set()


@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "l1", "chebyshev", "cosine", "haversine", "precomputed"]
)
@pytest.mark.parametrize("make", [m for m in ESTIMATORS if hasattr(m(), "metric")])
def test_metrics_borrow_nothing(make, metric):
    columns = 60 if metric == "precomputed" else 2
    assert borrowed_by(make(metric=metric), columns=columns) == set()


@pytest.mark.parametrize("make", ESTIMATORS)
def test_the_watch_trips_on_a_stock_estimator(make):
    assert borrowed_by(stock_twin(make()))


def test_the_watch_trips_on_scipy():
    with recorded_calls() as calls:
        spatial.KDTree(np.eye(3)).query(np.eye(3))
    assert borrowed(calls)


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_private_scikit_learn_names_are_imported_in_one_package_only():
    root = Path(mlfast.__file__).parent
    private = [
        (path.name, name)
        for path in root.rglob("*.py")
        if path.parent != root / "_sklearn"
        for name in imported_names(path)
        if name.startswith("sklearn.") and "._" in name.replace(".__version__", "")
    ]
    assert private == []
