import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlfast._kernels.rows.logarithms import log_complements, log_shares


@pytest.mark.parametrize("shape", [(1, 1), (3, 131), (20, 1000)])
@pytest.mark.parametrize("has_wholes", [False, True])
def test_log_shares(shape, has_wholes):
    rng = np.random.default_rng(0)
    counts = rng.random(shape)
    wholes, smoothing, totals = (1 + rng.random(shape[i]) for i in (1, 1, 0))
    found = log_shares(counts, wholes if has_wholes else None, smoothing, totals, 2)
    expected = ((wholes - counts if has_wholes else counts) + smoothing) / totals[
        :, None
    ]
    assert_allclose(found, np.log(expected), atol=1e-15)


def test_logs_over_the_whole_range():
    counts = np.r_[0, np.logspace(-320, 308, 999)]
    found = log_shares(counts[None], None, 0 * counts, np.ones(1), 1)
    assert_allclose(found[0], np.r_[-np.inf, np.log(counts[1:])], rtol=1e-15)


def test_log_complements():
    shares = np.random.default_rng(0).random((7, 3001))
    assert_allclose(log_complements(np.log(shares), 2), np.log1p(-shares), atol=1e-11)
    ends = log_complements(np.array([[0, -np.inf]]), 1)
    assert_allclose(ends, [[np.log(1e-300), 0]])
