from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class CompressedRows:
    def __init__(
        self,
        values: NDArray[Any],
        columns: NDArray[np.int32],
        starts: NDArray[np.int64],
        width: int,
    ) -> None: ...

def product(
    rows: CompressedRows, factors: _Floats, offsets: _Floats, out: _Floats, threads: int
) -> None: ...
def weighted_sum(rows: CompressedRows, weights: _Floats, threads: int) -> _Floats: ...
def gram(
    rows: CompressedRows,
    extras: _Floats | None,
    ones: bool,
    weights: _Floats | None,
    threads: int,
) -> _Floats: ...
def class_sums(
    rows: CompressedRows,
    classes: int,
    codes: NDArray[np.intp] | None,
    weights: _Floats | None,
    threshold: float,
    squares: bool,
    threads: int,
) -> tuple[_Floats, bool]: ...
