import numpy as np
from numpy.typing import NDArray

KINDS: dict[str, int]
MAX_RADIANS: float

class Geometry:
    name: str
    norm: float
    width: int
    is_weighted: bool
    def __init__(
        self, name: str, p: float, weights: NDArray[np.float64] | None, width: int
    ) -> None: ...
    def chord_at(self, distance: float) -> float: ...
    def distance_at(self, chord: float) -> float: ...
