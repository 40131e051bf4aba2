import numpy as np
from numpy.typing import NDArray

def quantile(
    values: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    level: float,
    interpolates: bool,
) -> float: ...
