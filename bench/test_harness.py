"""The race's own rules: a wrong answer must not lead, and a miss must not pass."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from bench.definitions import OURS, SKLEARN
from bench.families.neighbors.quality import assess, reference
from bench.families.neighbors.search import Search
from bench.families.neighbors.workloads import F64, SELF, row
from bench.report import replace_block
from bench.results import Status, Timing
from bench.standing import Standing


@pytest.mark.parametrize("shape", ["isotropic", "lattice"])
def test_quality_tells_exact_neighbours_from_wrong_ones(shape: str) -> None:
    workload = row(shape, 3_000, 3, F64, SELF, k=5)
    job, data = workload.job, workload.load()
    data |= reference(job, data)
    nearest = NearestNeighbors(n_neighbors=100).fit(data["X"]).kneighbors()[1]

    assert assess(job, data, nearest[:, :5]) == (1.0, True)
    assert not assess(job, data, nearest[:, -5:]).equal
    assert not assess(job, data, nearest[:, :4]).equal
    assert not assess(job, data, nearest[:, [0] * 5]).equal


def test_quality_tells_the_vote_from_another_class() -> None:
    X = np.random.default_rng(0).standard_normal((600, 3))
    data = {"X": X[:500], "y": (X[:500, 0] > 0).astype(int), "queries": X[500:]}
    job = Search(500, 3, 100, k=5, classify=True)
    data |= reference(job, data)
    classes = KNeighborsClassifier(5).fit(data["X"], data["y"]).predict(X[500:])

    assert assess(job, data, classes) == (1.0, True)
    assert not assess(job, data, 1 - classes).equal


@pytest.mark.parametrize(("level", "met"), [("avx2", True), ("avx512", False)])
def test_bar_is_held_against_the_fastest_equal_peer(level: str, met: bool) -> None:
    wrong = Timing("wrong", "", Status.UNEQUAL, 0.5)
    right = Timing("right", "", Status.EQUAL, 2.5)
    ours = Timing(OURS, "", Status.EQUAL, 1.0, level=level)
    timings = [ours, wrong, right, Timing(SKLEARN, "", Status.SLOWER, 9.0)]
    standing = Standing(row("isotropic", 100, 3, F64, SELF, k=1), timings)

    assert (standing.peer, standing.excluded) == (right, [wrong])
    assert standing.meets_bar == met


def test_report_replaces_only_its_own_block() -> None:
    page = replace_block(replace_block("# Title\n", "a", "old"), "b", "other")
    assert replace_block(page, "a", "new") == page.replace("old", "new")
