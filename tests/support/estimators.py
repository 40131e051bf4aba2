"""Every public estimator, and data to fit any of them, for the suite-wide tests."""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier

import mlfast
from mlfast._base.estimator import Estimator

QUERY_METHODS = (
    "kneighbors",
    "kneighbors_graph",
    "predict",
    "predict_proba",
    "radius_neighbors",
    "radius_neighbors_graph",
    "transform",
)


def _public_estimators():
    for found in pkgutil.iter_modules(mlfast.__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"mlfast.{found.name}")
            for _, member in inspect.getmembers(module, inspect.isclass):
                if issubclass(member, Estimator):
                    yield member


ESTIMATORS = tuple(_public_estimators())


def stock_twin(estimator):
    """Return scikit-learn's estimator with the same parameters."""
    return estimator._stock_class(**estimator.get_params(deep=False))


def sample_data(estimator, rows=60, columns=3, seed=0):
    """Return X in the unit cube, without ties, and a y that suits the estimator."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, columns))
    y = X[:, 0] + rng.random(rows)
    return X, (1.5 * y).astype(int) if is_classifier(estimator) else y


def skip_unless_accepted(estimator, container):
    is_sparse = sparse.issparse(container(np.ones((1, 3))))
    if is_sparse and not estimator.__sklearn_tags__().input_tags.sparse:
        pytest.skip("takes dense rows only, like scikit-learn's")


def answers(estimator, X):
    """Call every query method that the estimator has."""
    methods = [name for name in QUERY_METHODS if hasattr(estimator, name)]
    return {name: getattr(estimator, name)(X) for name in methods}


def assert_same(found, expected, rtol=0):
    """Compare nested results in type, shape, dtype and value."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected:
            assert_same(found[name], expected[name], rtol)
    elif sparse.issparse(expected):
        assert found.nnz == expected.nnz
        assert_same(found.toarray(), expected.toarray(), rtol)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, rtol)
    elif not isinstance(expected, np.ndarray):
        assert found == expected
    elif expected.dtype == object:
        assert found.dtype == object
        assert_same(found.tolist(), expected.tolist(), rtol)
    elif expected.dtype.kind == "f":
        assert_allclose(found, expected, rtol=rtol, atol=rtol, strict=True)
    else:
        assert_array_equal(found, expected, strict=True)
