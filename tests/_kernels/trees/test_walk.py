"""Our walk agrees with scikit-learn's over the same nodes, on every route."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from mlfast._kernels.trees.structure import float32_limits
from mlfast.ensemble import ExtraTreesRegressor, RandomForestClassifier
from mlfast.tree import DecisionTreeRegressor
from tests._trees.datasets import problem


@pytest.mark.parametrize("rows", [1, 7, 32, 33, 257, 1500])
@pytest.mark.parametrize("kind", ["float64", "float32", "missing", "sparse"])
@pytest.mark.parametrize(
    ("make", "task"),
    [(RandomForestClassifier, "gini5"), (ExtraTreesRegressor, "squared_outputs")],
)
def test_leaves_and_values(make, task, kind, rows):
    missing = 0.2 * (kind == "missing")
    _, X, y = problem(task, 150, missing=missing)
    model = make(9, min_samples_leaf=2, random_state=0).fit(X, y)
    queries = problem(task, rows + 1, seed=1, missing=missing)[1][:rows]
    rounded = queries.astype(np.float32)
    given = {"float32": rounded, "sparse": sparse.csr_array(queries)}.get(kind, queries)
    found = getattr(model, "predict_proba", model.predict)(given)
    assert_array_equal(
        model.apply(given).T, [member.tree_.apply(rounded) for member in model]
    )
    values = sum(member.tree_.predict(rounded).reshape(rows, -1) for member in model)
    assert_array_equal(found, values / 9)


def test_a_limit_ends_the_doubles_that_round_to_its_float32():
    rng = np.random.default_rng(0)
    thresholds = rng.normal(size=2000) * 10.0 ** rng.integers(-47, 37, 2000)
    thresholds = np.r_[thresholds, thresholds.astype(np.float32), 0.0, -0.0, 1.0, -1.0]
    limits = float32_limits(thresholds)
    assert (limits.astype(np.float32) <= thresholds).all()
    assert (np.nextafter(limits, np.inf).astype(np.float32) > thresholds).all()


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("rows", [40, 1400])
def test_any_two_distinct_values_can_be_told_apart(splitter, rows):
    tiny, huge = np.finfo(float).smallest_subnormal, np.finfo(float).max
    ends = np.array([tiny, 2 * tiny, 1e-50, 1.0, 3.4e38, 3.5e38, 1e300, huge])
    near = 1 + np.finfo(float).eps * np.arange(1, rows)
    X = np.r_[ends, -ends, near, 0.0][:, None]
    y = np.random.default_rng(0).permutation(len(X)).astype(float)
    model = DecisionTreeRegressor(splitter=splitter, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.predict([[-0.0]]) == y[-1]
