"""Python 3.11 counts references to its constants, whichever Python built the wheel."""

import gc
import sys

import numpy as np
from scipy import sparse

from mlfast._distance import Index, Metric


def test_searches_release_no_constant_that_they_do_not_own():
    rows = np.random.default_rng(0).standard_normal((200, 3), np.float32)

    def counts_after(repeats):
        for _ in range(repeats):
            for name in ("euclidean", "cosine"):
                for given in (rows, sparse.csr_array(rows)):
                    index = Index(given, Metric(name), 2)
                    index.nearest(given, 3, 2)
                    index.within(None, 0.1, 2, budget=5)
        gc.collect()
        return np.array([sys.getrefcount(each) for each in (True, False, None)])

    before = counts_after(1)
    assert (before - counts_after(100)).max() < 50
