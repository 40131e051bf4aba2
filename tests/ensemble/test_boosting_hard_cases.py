"""Ordinary but awkward inputs, each checked against an independent answer."""

import multiprocessing
import os
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import ensemble as stock
from sklearn.metrics import log_loss

from mlfast.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from tests.support.isolation import isolated

EPOCH = 1.7e9  # a Unix time in seconds
CLASSIFIERS = [HistGradientBoostingClassifier, GradientBoostingClassifier]
REGRESSORS = [HistGradientBoostingRegressor, GradientBoostingRegressor]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def two_classes(rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    return X, (X[:, 0] + 0.5 * rng.normal(size=rows) > 0).astype(int)


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_splits_timestamps_seconds_apart(make):
    X, y = EPOCH + np.arange(200.0)[:, None] / 4, np.arange(200) >= 100
    assert_array_equal(make().fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    ("offset", "unit"), [(0, 1e-6), (0, 1e-120), (0, 1e120), (EPOCH, 1)]
)
@pytest.mark.parametrize("rows", [300, 11_000])
@pytest.mark.parametrize("make", REGRESSORS)
def test_fits_targets_of_any_scale(rng, make, rows, offset, unit):
    X = rng.random((rows, 2))
    model = make().fit(X, offset + unit * X[:, 0])
    assert_allclose((model.predict(X) - offset) / unit, X[:, 0], atol=0.06)
    assert model.feature_importances_[0] > 0.99


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_counts_and_weights_of_any_scale(rng, unit):
    X = rng.random((900, 2))
    y, weights = np.exp(X[:, 0]), rng.random(900)
    model = HistGradientBoostingRegressor(loss="poisson")
    assert_allclose(model.fit(X, unit * y).predict(X) / unit, y, rtol=0.05)
    assert_allclose(model.fit(X, y, unit * weights).predict(X), y, rtol=0.05)


@pytest.mark.parametrize("make", REGRESSORS)
def test_zero_weight_rows_are_ignored(rng, make):
    X, y = rng.random((400, 3)), rng.random(400)
    y[200:] = 1e30
    padded = make(random_state=0).fit(X, y, sample_weight=np.repeat([1.0, 0.0], 200))
    dropped = make(random_state=0).fit(X[:200], y[:200], sample_weight=np.ones(200))
    assert_allclose(padded.predict(X[:200]), dropped.predict(X[:200]), atol=1e-9)


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_rare_classes_do_not_diverge(rng, make):
    X, y = two_classes(rng, 19_800, 4)
    y[:30] = y[9900:9930] = 2 + np.arange(30) % 6
    rounds = "max_iter" if make is HistGradientBoostingClassifier else "n_estimators"
    model = make(**{rounds: 20}).fit(X[:9900], y[:9900])
    priors = special.entr(np.bincount(y) / len(y)).sum()
    assert log_loss(y[:9900], model.predict_proba(X[:9900])) < priors
    assert log_loss(y[9900:], model.predict_proba(X[9900:])) < priors


def test_class_with_one_row_in_large_data(rng):
    X, y = two_classes(rng, 10_500, 2)
    y[0] = 2
    model = HistGradientBoostingClassifier(max_iter=3).fit(X, y)
    assert model.predict_proba(X).shape == (10_500, 3)
    assert model.predict_proba(X[:1])[0, 2] > 1 / 10_500


@pytest.mark.parametrize("oddity", ["tails", "weights"])
def test_rounding_costs_no_accuracy(oddity):
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(24_000, 4))
        truth = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
        y = truth + (
            rng.standard_t(2, 24_000) if oddity == "tails" else rng.normal(size=24_000)
        )
        weights = rng.lognormal(sigma=2.5, size=20_000) if oddity == "weights" else None
        for make in (
            HistGradientBoostingRegressor,
            stock.HistGradientBoostingRegressor,
        ):
            model = make(max_iter=20, early_stopping=False).fit(
                X[:20_000], y[:20_000], weights
            )
            errors.append(np.mean((model.predict(X[20_000:]) - truth[20_000:]) ** 2))
    assert np.mean(errors[::2]) < 1.02 * np.mean(errors[1::2])


@pytest.mark.parametrize("container", ["bytes", "fortran", "frame"])
def test_no_float_copy_of_the_table_is_made(rng, container, monkeypatch):
    monkeypatch.setenv("MLFAST_NUM_THREADS", "2")
    X = rng.integers(200, size=(40_000, 128), dtype=np.uint8)
    y, cells = X[:, 0] > 99, X.size
    if container == "fortran":
        X = np.asfortranarray(X, np.float64)
    elif container == "frame":
        X = pd.DataFrame(X).astype({0: float, 1: np.int64})
    tracemalloc.start()
    try:
        HistGradientBoostingClassifier(max_iter=2).fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 3.5 * cells
    finally:
        tracemalloc.stop()


@isolated
def test_a_wide_sparse_table_stays_sparse():
    rng = np.random.default_rng(0)
    X = sparse.random_array((50_000, 20_000), density=1e-3, rng=rng, format="csr")
    y = X[:, [np.argmax((X != 0).sum(axis=0))]].toarray().ravel() > 0
    model = HistGradientBoostingClassifier(
        max_iter=12, max_leaf_nodes=4, early_stopping=False
    )
    assert_array_equal(model.fit(X, y).predict(X), y)


@isolated
def test_works_after_fork():
    X, y = two_classes(np.random.default_rng(0), 9000, 8)

    def work():
        HistGradientBoostingClassifier(max_iter=3).fit(X, y)
        GradientBoostingClassifier(n_estimators=3).fit(X, y)

    work()
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(10)
    code = child.exitcode
    child.kill()
    assert code == 0


@isolated
def test_ctrl_c_ends_a_fit_and_leaves_no_half_made_model():
    X, y = two_classes(np.random.default_rng(0), 50_000, 20)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for model in (
        HistGradientBoostingRegressor(max_iter=10**7, early_stopping=False),
        GradientBoostingRegressor(n_estimators=10**6),
    ):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("rounds", [2, 8])
@pytest.mark.parametrize(
    ("make", "loss"),
    [
        (HistGradientBoostingRegressor, "absolute_error"),
        (GradientBoostingRegressor, "absolute_error"),
        (GradientBoostingRegressor, "huber"),
        (GradientBoostingRegressor, "squared_error"),
    ],
)
def test_a_fit_that_overflows_says_so(rng, make, loss, rounds):
    X, model = rng.normal(size=(500, 2)), make(loss=loss, learning_rate=1e200)
    setattr(model, "max_iter" if hasattr(model, "max_iter") else "n_estimators", rounds)
    with pytest.raises(ValueError, match="overflowed: lower the learning_rate"):
        model.fit(X, X.sum(axis=1))


def test_the_baseline_survives_huge_weights(rng):
    X, y = rng.normal(size=(30, 1)), rng.uniform(1e30, 2e30, 30)
    model = HistGradientBoostingRegressor(max_iter=1).fit(X, y, np.full(30, 1e300))
    assert_allclose(model.predict(X), y.mean())
