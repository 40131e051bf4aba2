"""Shifted rows times a large matrix, where BLAS's tiles beat ours.

Fixed blocks of rows go to BLAS on one thread each, so the thread count changes no bit.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._rows.lapack import Floats, one_blas_thread

_LEAST_SIDE = 96
_BLOCK_ROWS = 384


def is_large(coef: NDArray[Any]) -> bool:
    return len(coef) >= _LEAST_SIDE and coef.shape[1] >= _LEAST_SIDE


def large_product(
    values: NDArray[Any],
    shift: Floats | None,
    coef: NDArray[Any],
    intercept: Floats,
    single: bool,
    threads: int,
) -> NDArray[Any]:
    """Return (values - shift) @ coef.T + intercept, all in float32 if `single`."""
    dtype: Any = np.float32 if single else np.float64
    factors, out = np.asarray(coef, dtype).T, np.empty((len(values), len(coef)), dtype)
    origin = np.asarray(0 if shift is None else shift, dtype)
    offset = intercept.astype(dtype) if intercept.any() else None

    def multiply(start: int) -> None:
        rows = slice(start, start + _BLOCK_ROWS)
        with np.errstate(all="ignore"):
            np.matmul(
                np.subtract(values[rows], origin, dtype=dtype), factors, out=out[rows]
            )
            if offset is not None:
                out[rows] += offset

    starts = range(0, len(values), _BLOCK_ROWS)
    with one_blas_thread:
        if threads == 1 or len(starts) == 1:
            list(map(multiply, starts))
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(multiply, starts))
    return out
