"""What holds for every estimator on the rows engine."""

import pickle
import signal
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from threadpoolctl import threadpool_info, threadpool_limits

from mlfast import decomposition, linear_model, naive_bayes
from tests.support.estimators import answers, assert_same, skip_unless_accepted
from tests.support.isolation import isolated

each_estimator = pytest.mark.parametrize(
    "make",
    [
        getattr(module, name)
        for module in (linear_model, decomposition, naive_bayes)
        for name in module.__all__
    ],
)


def table(rows=200, columns=5):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(rows, columns)).astype(float)
    return X, (X[:, 0] + X[:, 1] + rng.integers(5, size=rows)).astype(int) // 5


def with_repeated_entries(X):
    rows, columns = np.tile(np.nonzero(X), 2)
    return sparse.coo_array((X[rows, columns] / 2, (rows, columns)), shape=X.shape)


def with_long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unaligned(X):
    buffer = np.zeros(X.nbytes + 1, np.uint8)
    view = buffer[1:].view(X.dtype).reshape(X.shape)
    view[:] = X
    return view


@each_estimator
@pytest.mark.parametrize(
    "container",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.uint8,
        unaligned,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda X: pd.DataFrame(X).astype({0: "int8", 1: "Int64"}),
        lambda X: pd.DataFrame(X).astype("int8"),
        pl.DataFrame,
        sparse.csc_matrix,
        with_repeated_entries,
        with_long_indices,
    ],
)
def test_any_container_gives_the_result_of_the_array(make, container):
    skip_unless_accepted(make(), container)
    X, y = table()
    options = {"n_components": 3} if make is decomposition.PCA else {}
    found = answers(make(**options).fit(container(X), y), container(X))
    assert_same(found, answers(make(**options).fit(X, y), X), 1e-5)


@each_estimator
@pytest.mark.parametrize("shape", [(200, 5), (20, 400)])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named(make, shape, value, name):
    X, y = table(*shape)
    model, weights = make().fit(X, y), np.arange(len(X)) < len(X) - 1
    X[-1, -1] = value
    calls = [lambda: make().fit(X, y), lambda: answers(model, X)]
    if make is not decomposition.PCA:
        calls.append(lambda: make().fit(X, y, sample_weight=weights))
    for call in calls:
        with config_context(assume_finite=True), pytest.raises(ValueError, match=name):
            call()


@pytest.mark.parametrize(
    "make",
    [
        linear_model.Ridge,
        linear_model.LogisticRegression,
        decomposition.PCA,
        naive_bayes.GaussianNB,
    ],
)
def test_overflow_is_named(make):
    X, y = table()
    with pytest.raises(ValueError, match="sum of their squares overflows"):
        make().fit(X * 1e200, y)


@each_estimator
def test_threads_change_no_bit(make):
    X, y = table(20_000, 30)
    saved = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            model = make().fit(X, y)
            saved.append(answers(model, X))
    assert_same(*saved)


@each_estimator
@pytest.mark.parametrize("order", "CF")
def test_x_is_not_copied(make, order):
    X, y = table(20_000, 80)
    X = X.astype(np.float32, order=order)
    make().fit(X[:100], y[:100])
    tracemalloc.start()
    try:
        make().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes


@each_estimator
def test_blas_gets_its_threads_back(make):
    before = threadpool_info()
    X, y = table()
    make().fit(X, y)
    X[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        make().fit(X, y)
    assert threadpool_info() == before


@each_estimator
def test_a_damaged_model_is_refused(make):
    model = make().fit(*table())
    model.n_features_in_ += 1
    with pytest.raises(ValueError, match="is damaged"):
        pickle.loads(pickle.dumps(model))


@isolated
def test_an_interrupt_ends_a_fit_and_leaves_it_unfitted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 300)), rng.integers(60, size=4000)
    model = linear_model.LogisticRegression(
        l1_ratio=1, solver="saga", tol=0, max_iter=10**6
    )
    threading.Thread(
        target=lambda: (time.sleep(0.3), signal.raise_signal(signal.SIGINT))
    ).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not hasattr(model, "classes_")
