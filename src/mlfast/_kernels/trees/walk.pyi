from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.table import Table

class Walker:
    def __init__(self, forest: Any, turns: int = 1) -> None: ...
    def add_values(
        self,
        rows: Any,
        has_missing: bool,
        threads: int,
        sums: NDArray[np.float64],
        chosen: NDArray[np.int64] | None = None,
    ) -> None: ...
    def values_of(
        self, table: Table, has_missing: bool, threads: int, first: int, count: int
    ) -> NDArray[np.float64]: ...
    def leaves(
        self, rows: Any, has_missing: bool, threads: int
    ) -> NDArray[np.int64]: ...
