import numpy as np
import pytest

from mlfast._kernels.rows.finite import all_finite


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 3, 16, 37, 200_001])
def test_agrees_with_numpy_on_random_bits(dtype, size):
    rng = np.random.default_rng(size)
    values = np.frombuffer(rng.bytes(size * dtype().itemsize), dtype).copy()
    values[~np.isfinite(values)] = np.finfo(dtype).max
    assert all_finite(values, 2)
    for position in {0, size - 1, *rng.integers(size, size=20)}:
        spoiled = values.copy()
        spoiled[position] = rng.choice([np.nan, np.inf, -np.inf])
        assert not all_finite(spoiled, 2)


def test_an_empty_array_is_finite():
    assert all_finite(np.empty((0, 3)), 2)
