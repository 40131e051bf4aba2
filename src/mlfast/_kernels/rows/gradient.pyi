from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.rows.panel import Rows

_Floats = NDArray[np.float64]

def loss_and_gradient(
    rows: Rows,
    model: _Floats,
    truth: NDArray[Any] | None,
    weights: _Floats | None,
    scores_out: _Floats | None,
    threads: int,
) -> tuple[float, _Floats]: ...
def transposed_product(rows: Rows, factors: _Floats, threads: int) -> _Floats: ...
def scores_to_residuals(
    scores: _Floats, truth: NDArray[Any] | None, weights: _Floats | None, threads: int
) -> tuple[float, _Floats]: ...
