"""Check a sample of an entrant's answers against a float64 brute-force search.

An answer to a query is a set of row numbers, or one class. The reference says, for each
checked query, which answers are accepted and how many are expected, so that one score
serves k neighbours, radius queries and classification.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

from bench.definitions import Data, Quality
from bench.families.neighbors.search import Search

# Generous on purpose: a peer that only rounds to float32 must still count as equal.
NEAR_TIE = 1e-3
EQUAL_SHARE = 0.98

# As many queries are checked as this many differences allow, within a range.
CHECKED_DIFFERENCES = 400_000_000
CHECKED_QUERIES = (16, 200)


def reference(job: Search, data: Data) -> Data:
    count = np.clip(CHECKED_DIFFERENCES // data["X"].size, *CHECKED_QUERIES)
    checked = np.unique(np.linspace(0, job.query_count - 1, count, dtype=np.intp))
    distances = _exact_distances(
        data.get("queries", data["X"])[checked], data["X"], job
    )
    own_rows = np.arange(len(checked)), checked
    if job.queries is None:
        distances[own_rows] = np.inf

    reach = job.radius or np.partition(distances, job.k - 1)[:, [job.k - 1]]
    accepted = distances <= reach * (1 + NEAR_TIE)
    certain = distances < reach * (1 - NEAR_TIE)
    if job.queries is None:
        # Peers drop the first of k + 1 neighbours: a row may stand in for a duplicate.
        accepted[own_rows] = distances.min(axis=1) == 0
    if job.classify:
        accepted = _possible_winners(accepted, certain, data["y"], job.k)
        expected = np.ones(len(checked))
    else:
        expected = certain.sum(axis=1) if job.radius else np.full(len(checked), job.k)
    return {
        "checked": checked,
        "accepted": sparse.csr_array(accepted),
        "expected": expected,
    }


def assess(job: Search, data: Data, answers: Sequence[Any]) -> Quality:
    right = total = 0
    for place, query in enumerate(data["checked"]):
        answer = np.atleast_1d(answers[query])
        right += len(np.intersect1d(answer, data["accepted"][[place]].indices))
        total += max(len(answer), int(data["expected"][place]))
    share = right / total if total else 1.0
    return Quality(share, share >= EQUAL_SHARE)


def _exact_distances(queries: Any, X: Any, job: Search) -> NDArray[np.float64]:
    queries, X = queries.astype(np.float64), X.astype(np.float64, copy=False)
    if job.is_sparse or job.metric == "haversine":
        # Imported late, to keep scikit-learn's OpenMP out of the other peers' workers.
        from sklearn.metrics import pairwise_distances

        return np.asarray(pairwise_distances(queries, X, metric=job.metric))
    # cdist sums differences; scikit-learn's Euclidean distance cancels on offset data.
    return np.asarray(cdist(X, queries, job.metric.replace("manhattan", "cityblock")).T)


def _possible_winners(
    accepted: NDArray[np.bool_], certain: NDArray[np.bool_], y: NDArray[np.intp], k: int
) -> NDArray[np.bool_]:
    """Mark the classes that lead the vote if ties in distance fall their way."""
    one_hot = np.eye(y.max() + 1)[y]
    least, most = certain @ one_hot, accepted @ one_hot
    open_places = k - least.sum(axis=1, keepdims=True)
    best_case = np.minimum(most, least + open_places)
    return np.asarray(best_case >= np.maximum(least.max(axis=1, keepdims=True), 1))
