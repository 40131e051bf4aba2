import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.rows.compressed import CompressedRows

_Floats = NDArray[np.float64]

def lanes_for(classes: int) -> int: ...
def sweep(
    rows: CompressedRows,
    order: NDArray[np.intp],
    weights: _Floats | None,
    softness: _Floats,
    classes: int,
    coef: _Floats,
    chances: _Floats,
    logs: _Floats,
) -> None: ...
