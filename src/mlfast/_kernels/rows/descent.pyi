from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

def with_hessian(
    point: _Floats,
    slopes: _Floats,
    l1: _Floats,
    hessian: _Floats,
    positive: bool,
    enough: float,
    sweeps: int,
) -> int: ...
def with_columns(
    point: _Floats,
    slopes: _Floats,
    l1: _Floats,
    l2: _Floats,
    outputs: _Indices,
    columns: _Indices,
    matrix: tuple[NDArray[Any], ...],
    masses: _Floats,
    shares: _Floats | None,
    level: tuple[float, float],
    positive: bool,
    enough: float,
    sweeps: int,
) -> tuple[int, float]: ...
