import numpy as np
import pytest

from mlfast._kernels.boosting.quantiles import quantile

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: rng.integers(4, size=n) * 1.0,
    "long tail": lambda rng, n: (
        2.0 ** rng.integers(-900, 900, n) * rng.choice([-1, 1], n)
    ),
    "offset": lambda rng, n: 1.7e9 + rng.random(n) * 1e-5,
    "tiny": lambda rng, n: rng.random(n) * 1e-310,
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
}


@pytest.mark.parametrize("count", [1, 2, 24, 25, 300, 20_001])
@pytest.mark.parametrize("shape", SHAPES)
def test_quantiles_match_a_sort(shape, count):
    rng = np.random.default_rng(count)
    values, weights = SHAPES[shape](rng, count), rng.integers(1, 9, count) * 1.0
    for level in (0.0, 0.03, 0.5, 0.875, 1.0):
        for given in (None, weights):
            expected = np.quantile(values, level, method="inverted_cdf", weights=given)
            assert quantile(values, given, level, False) == expected
        if shape != "huge":
            expected = pytest.approx(np.quantile(values, level), rel=1e-14, abs=1e-320)
            assert quantile(values, None, level, True) == expected
