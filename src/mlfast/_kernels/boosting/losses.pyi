from typing import Any

import numpy as np
from numpy.typing import NDArray

OVERFLOW: str

class Objective:
    scores: NDArray[np.float64]
    slopes: NDArray[np.float64]
    def __init__(
        self,
        loss: Any,
        targets: list[NDArray[np.float64]],
        count: int,
        units: tuple[float, float] | None,
        threads: int,
    ) -> None: ...
    def weigh(self, weights: NDArray[np.float64] | None) -> None: ...
    def set_delta(self, delta: float) -> None: ...
    def differentiate(self, measures: bool) -> float: ...
    def total_loss(self, start: int, end: int) -> float: ...
