"""Slow, obvious twins of the reference distance and the searches."""

import numpy as np

from mlfast._kernels.distance.screen import Screen
from mlfast._kernels.distance.table import Table
from mlfast._kernels.neighbors.search import Search


def ordered_sum(terms):
    """Sum the last axis in the reference order: eight sums, pairwise, then the rest."""
    whole = terms.shape[-1] // 8 * 8
    s = np.zeros((8, *terms.shape[:-1]))
    for column in range(whole):
        s[column % 8] += terms[..., column]
    total = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
    for column in range(whole, terms.shape[-1]):
        total = total + terms[..., column]
    return total


def all_distances(queries, rows, name="euclidean"):
    gaps = np.abs(queries[:, None].astype(float) - rows[None].astype(float))
    if name == "chebyshev":
        return gaps.max(axis=2)
    if name == "manhattan":
        return ordered_sum(gaps)
    squares = ordered_sum(gaps * gaps)
    return {"euclidean": np.sqrt(squares), "sqeuclidean": squares}[name]


def measured(queries, rows, geometry):
    """All the kernel's reference distances, with no screen involved."""
    count = queries.shape[0]
    search = Search(Screen(Table(rows), geometry), Table(queries), 2)
    return search.within(np.full(count, np.inf), False)[2].reshape(count, -1)


def nearest(distances, k, skip_self=False):
    order = np.argsort(distances, axis=1, kind="stable")
    if skip_self:
        others = order != np.arange(len(order))[:, None]
        order = order[others].reshape(len(order), -1)
    return np.take_along_axis(distances, order[:, :k], axis=1), order[:, :k]


def within(distances, radius, by_distance=False, skip_self=False):
    inside = distances <= np.reshape(radius, (-1, 1))
    if skip_self:
        np.fill_diagonal(inside, False)
    query, row = np.nonzero(inside)
    if by_distance:
        row = row[np.lexsort((row, distances[query, row], query))]
    return np.r_[0, inside.sum(axis=1).cumsum()], row, distances[query, row]


def assert_identical(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
