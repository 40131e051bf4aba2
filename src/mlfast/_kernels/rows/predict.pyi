from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.rows.panel import Rows

_Floats = NDArray[np.float64]
_Answer = tuple[NDArray[Any], bool]

def linear(
    rows: Rows,
    coef: _Floats,
    intercept: _Floats,
    answer: str,
    against_zero: bool,
    single: bool,
    threads: int,
    out: _Floats | None = None,
) -> _Answer: ...
def project(
    rows: Rows, table: _Floats, offsets: _Floats, single: bool, threads: int
) -> _Answer: ...
def squared_lengths(rows: Rows, factors: _Floats, threads: int) -> _Floats: ...
def gaussian(
    rows: Rows,
    means: _Floats,
    variances: _Floats,
    priors: _Floats,
    answer: str,
    single: bool,
    threads: int,
) -> _Answer: ...
def categorical(
    rows: Rows,
    table: _Floats,
    starts: NDArray[np.intp],
    intercept: _Floats,
    answer: str,
    threads: int,
) -> _Answer: ...
def few_rows(
    rows: Rows, table: _Floats, intercept: _Floats, answer: str
) -> _Answer: ...
def sparse_rows(
    values: NDArray[Any],
    columns: NDArray[Any],
    starts: NDArray[Any],
    width: int,
    threshold: float | None,
    needs_order: bool,
    table: _Floats,
    intercept: _Floats,
    answer: str,
    threads: int,
) -> _Answer: ...
def from_scores(
    scores: _Floats, answer: str, against_zero: bool, single: bool, threads: int
) -> _Answer: ...
