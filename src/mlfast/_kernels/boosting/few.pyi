from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.trees.walk import Walker

FEW_ROWS: int

class Few:
    def __init__(
        self, walker: Walker, baseline: NDArray[np.float64], needs_finite: bool
    ) -> None: ...
    def scores(self, X: Any) -> NDArray[np.float64] | None: ...
    def flat_scores(self, X: Any) -> NDArray[np.float64] | None: ...
    def labels(
        self, X: Any, classes: NDArray[Any], is_zero_positive: bool
    ) -> NDArray[Any] | None: ...
