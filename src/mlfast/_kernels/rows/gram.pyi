import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.rows.panel import Rows

_Floats = NDArray[np.float64]

def gram(
    rows: Rows,
    extras: _Floats | None,
    ones: bool,
    chosen: NDArray[np.intp] | None,
    factors: _Floats | None,
    scale: _Floats | None,
    single: bool,
    threads: int,
) -> _Floats: ...
