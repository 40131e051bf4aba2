"""The solvers give one answer for rows in one block and in several."""

import functools
import operator
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlfast._rows.least_squares import Problem, solve_tall
from mlfast._rows.logistic import fit_logistic
from mlfast._rows.logistic_problem import LogisticProblem
from mlfast._rows.matrix import DenseMatrix
from mlfast._rows.passes import LocalPasses
from mlfast._rows.principal import Request, principal_axes
from mlfast._rows.quasi_newton import Progress


class Blocks:
    """Runs each pass on every block, and adds the results."""

    def __init__(self, blocks):
        self.blocks = blocks
        rows = sum(block.extent.rows for block in blocks)
        first = blocks[0].extent
        self.extent = replace(first, rows=rows, entries=rows * first.columns)

    def sample(self, step):
        return Blocks([block.sample(step) for block in self.blocks])

    def __getattr__(self, name):
        return lambda *arguments: functools.reduce(
            operator.add, (getattr(block, name)(*arguments) for block in self.blocks)
        )


def sources(X, truth, weights):
    def local(rows):
        parts = (None if part is None else part[rows] for part in (truth, weights))
        return LocalPasses(DenseMatrix(X[rows], 2), *parts)

    uneven = [slice(1), slice(1, 50), slice(50, 700), slice(700, None)]
    return local(slice(None)), Blocks([local(rows) for rows in uneven])


def table(kind, rows=1000, columns=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    scores = X @ rng.normal(size=(columns, 3)) / columns**0.5 + rng.normal(
        size=(rows, 3)
    )
    X[:, 0] = {
        "plain": X[:, 0],
        "repeated": X[:, 1],
        "close": X[:, 1] + 1e-7 * X[:, 0],
    }[kind]
    weights = rng.random(rows)
    weights[1:50] = 0
    return X + 100, scores, weights


@pytest.mark.parametrize("kind", ["plain", "repeated", "close"])
@pytest.mark.parametrize("positive", [False, True])
def test_least_squares(kind, positive):
    X, y, weights = table(kind)
    problem = Problem(np.array([0, 0, 2.0]), centred=True, positive=positive)
    whole, split = (solve_tall(source, problem) for source in sources(X, y, weights))
    assert_allclose(
        X @ split.coef.T + split.intercept,
        X @ whole.coef.T + whole.intercept,
        atol=1e-5,
    )


@pytest.mark.parametrize("kind", ["plain", "repeated", "close"])
def test_principal_axes(kind):
    request = Request(5, 0.0, np.random.default_rng)
    whole, split = (
        principal_axes(s, request) for s in sources(table(kind)[0], None, None)
    )
    assert_allclose(split.squares, whole.squares, rtol=1e-10)
    assert split.rest == pytest.approx(whole.rest, rel=1e-5)


@pytest.mark.parametrize(
    ("shape", "classes", "l1"),
    [((1000, 6), 3, 0), ((1000, 6), 3, 5), ((60_000, 4), 2, 0), ((1000, 220), 3, 0)],
)
def test_logistic_on_rows_sorted_by_label(shape, classes, l1):
    X, scores, weights = table("plain", *shape)
    codes = scores[:, :classes].argmax(axis=1)
    order = codes.argsort()
    whole, split = (
        fit_logistic(
            LogisticProblem(s, classes, l1, 1, np.inf), None, Progress(1e-9, 100)
        )
        for s in sources(X[order], codes[order], weights)
    )
    assert_allclose(split[:, :-1], whole[:, :-1], atol=1e-5)
