from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.boosting.source import Source
from mlfast._kernels.distance.table import Table
from mlfast._kernels.trees.walk import Walker

MOST_NODES: int
LADDER_EDGES: int

class Batch:
    def __init__(
        self,
        walker: Walker,
        test_starts: NDArray[np.int64],
        set_count: int,
        ladders: Any,
    ) -> None: ...
    def score(
        self,
        rows: Source | Table,
        baseline: NDArray[np.float64] | None,
        scores: NDArray[np.float64],
        threads: int,
    ) -> None: ...
