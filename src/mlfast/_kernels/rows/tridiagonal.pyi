import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Reduction:
    diagonal: _Floats
    beside: _Floats
    def __init__(self, matrix: _Floats, scale: float, threads: int) -> None: ...
    def greatest_values(self, count: int) -> _Floats: ...
    def reflect_back(self, vectors: _Floats) -> None: ...
