from typing import Any

import numpy as np

FEATURE: np.dtype[Any]
GROUP: np.dtype[Any]
GROUP_CELLS: int
GROUP_STRIDE: int
CANDIDATE_MULTIPLE: int

class Matrix:
    def __init__(self, layout: Any, threads: int) -> None: ...
