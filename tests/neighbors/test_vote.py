"""The vote kernels against slow, obvious twins."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mlfast._kernels.neighbors.vote import average, elect, inverse_distances

ROWS = 50


def slow_elect(starts, indices, weights, labels, classes):
    winners, shares = [], []
    for start, stop in pairwise(starts):
        tally, total = [0.0] * classes, 0.0
        for i in range(start, stop):
            tally[labels[indices[i]]] += weights[i]
            total += weights[i]
        winners.append(tally.index(max(tally)) if total else -1)
        shares.append([votes / (total or 1) for votes in tally])
    return winners, shares


def slow_average(starts, indices, weights, targets):
    means = np.full((len(starts) - 1, targets.shape[1]), np.nan)
    for query, (start, stop) in enumerate(pairwise(starts)):
        sums, total = np.zeros(targets.shape[1]), 0.0
        for i in range(start, stop):
            sums += weights[i] * targets[indices[i]].astype(float)
            total += weights[i]
        if total:
            means[query] = sums / total
    return means


def slow_inverse_distances(starts, distances):
    weights = []
    for start, stop in pairwise(starts):
        row = distances[start:stop].tolist()
        weights += [d == 0 for d in row] if 0 in row else [1 / d for d in row]
    return weights


@pytest.fixture(params=[(1, 5), (9, 1), (40, 3), (1500, 30), (3, 20_000)], ids=str)
def voters(request):
    """Neighbour lists of uneven lengths, with weights that often tie or are zero."""
    queries, most = request.param
    rng = np.random.default_rng(queries)
    starts = np.r_[0, rng.integers(most, size=queries).cumsum()].astype(np.intp)
    indices = rng.integers(ROWS, size=starts[-1], dtype=np.intp)
    return starts, indices, rng.choice([0, 0.1, 0.5, 1, 3], size=starts[-1])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [1, 3, 70])
def test_elect(voters, classes, weighted):
    starts, indices, weights = voters
    table = np.random.default_rng(0).integers(classes, size=(ROWS, 2), dtype=np.intp)
    labels = table[:, 1]
    counted = weights if weighted else np.ones_like(weights)
    winners, shares = slow_elect(starts, indices, counted, labels, classes)
    arguments = starts, indices, weights if weighted else None, labels, classes
    for threads in (1, 7):
        found = elect(*arguments, True, threads)
        assert_array_equal(found[0], winners)
        assert_array_equal(found[1], shares)
        found = elect(*arguments, False, threads)
        assert_array_equal(found[0], winners)
        assert found[1] is None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("dtype", "outputs"), [("f4", 1), ("f8", 1), ("f8", 11)])
def test_average(voters, dtype, outputs, weighted):
    starts, indices, weights = voters
    targets = np.random.default_rng(0).normal(size=(ROWS, outputs)).astype(dtype)
    counted = weights if weighted else np.ones_like(weights)
    expected = slow_average(starts, indices, counted, targets)
    for threads in (1, 7):
        found = average(
            starts, indices, weights if weighted else None, targets, threads
        )
        assert_array_equal(found, expected)


def test_inverse_distances(voters):
    starts, _, distances = voters
    expected = slow_inverse_distances(starts, distances)
    for threads in (1, 7):
        assert_array_equal(inverse_distances(starts, distances, threads), expected)


@pytest.mark.parametrize(
    ("starts", "indices", "weights"),
    [
        ([0, 2], [0, 3], None),
        ([0, 2], [-1, 0], None),
        ([0, 3], [0, 1], None),
        ([0, 9, 2], [0, 1], None),
        ([], [0, 1], None),
        ([0, 2], [0, 1], np.ones(1)),
    ],
)
def test_inconsistent_neighbours_are_refused(starts, indices, weights):
    voters = np.array(starts, np.intp), np.array(indices, np.intp), weights
    with pytest.raises(ValueError, match=r"out of range|do not match"):
        elect(*voters, np.zeros(3, np.intp), 1, True, 1)
    with pytest.raises(ValueError, match=r"out of range|do not match"):
        average(*voters, np.zeros((3, 1)), 1)


@pytest.mark.parametrize("label", [-1, 2])
def test_a_label_out_of_range_is_refused(label):
    starts, indices = np.arange(2, dtype=np.intp), np.zeros(1, np.intp)
    with pytest.raises(ValueError, match="out of range"):
        elect(starts, indices, None, np.array([label], np.intp), 2, True, 1)
