from typing import Any

import numpy as np

from mlfast._kernels.boosting.losses import Objective
from mlfast._kernels.boosting.matrix import Matrix

RECORD: np.dtype[Any]

class Rounds:
    def __init__(
        self, matrix: Matrix, objective: Objective, rules: Any, threads: int
    ) -> None: ...
    def boost(self, number: int) -> bytes: ...
