from typing import Any

import numpy as np
from numpy.typing import NDArray

SHOOT: np.dtype[Any]

class Levels:
    leaves: NDArray[np.int64]
    def __init__(
        self,
        matrix: NDArray[Any],
        others: NDArray[Any] | None,
        weights: NDArray[np.float64] | None,
        rules: Any,
        threads: int,
    ) -> None: ...
    def grow(
        self, targets: NDArray[np.float64], bag: NDArray[np.bool_] | None, seed: int
    ) -> bytes: ...
