import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.rows.panel import Rows

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

def class_sums(
    rows: Rows,
    origins: _Floats,
    codes: _Indices | None,
    weights: _Floats | None,
    threads: int,
) -> tuple[_Floats, _Floats, _Floats, bool]: ...
def column_ranges(rows: Rows, threads: int) -> tuple[_Floats, _Floats]: ...
def are_small_integers(rows: Rows, limit: float, threads: int) -> bool: ...
def has_repeats(
    columns: NDArray[np.int32], starts: NDArray[np.int64], width: int
) -> bool: ...
def category_counts(
    rows: Rows,
    starts: _Indices,
    classes: int,
    codes: _Indices,
    weights: _Floats | None,
    threads: int,
) -> _Floats: ...
