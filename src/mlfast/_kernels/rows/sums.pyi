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
def category_counts(
    rows: Rows,
    starts: _Indices,
    classes: int,
    codes: _Indices,
    weights: _Floats | None,
    threads: int,
) -> _Floats: ...
