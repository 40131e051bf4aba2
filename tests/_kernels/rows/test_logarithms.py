import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlfast._kernels.rows.logarithms import log_complements, log_shares


@pytest.mark.parametrize("shape", [(1, 1), (3, 131), (20, 1000)])
@pytest.mark.parametrize("sign", [1, -1])
def test_log_shares(shape, sign):
    rng = np.random.default_rng(0)
    counts = rng.random(shape)
    by_class, by_column, totals = (1 + rng.random(shape[i]) for i in (0, 1, 0))
    found = log_shares(counts, sign, by_class, by_column, totals, 2)
    expected = (sign * counts + by_class[:, None] + by_column) / totals[:, None]
    assert_allclose(found, np.log(expected), atol=1e-15)


def test_logs_over_the_whole_range():
    counts = np.r_[0, np.logspace(-320, 308, 999)]
    found = log_shares(counts[None], 1, np.zeros(1), 0 * counts, np.ones(1), 1)
    assert_allclose(found[0], np.r_[-np.inf, np.log(counts[1:])], rtol=1e-15)


def test_log_complements():
    shares = np.random.default_rng(0).random((7, 3001))
    assert_allclose(log_complements(np.log(shares), 2), np.log1p(-shares), atol=1e-11)
    ends = log_complements(np.array([[0, -np.inf]]), 1)
    assert_allclose(ends, [[np.log(1e-300), 0]])
