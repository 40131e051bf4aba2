from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.trees.bootstrap import Bootstrap
from mlfast._kernels.trees.columns import Columns

_Array = NDArray[Any]

def grow_trees(
    columns: Columns,
    targets: NDArray[np.float64],
    classes: int,
    weights: NDArray[np.float64] | None,
    target_ranks: NDArray[np.int32] | None,
    rules: Any,
    min_gain_share: float,
    bootstrap: Bootstrap,
    seeds: NDArray[np.uint64],
    threads: int,
) -> tuple[_Array, _Array, _Array, _Array, _Array, _Array, _Array, _Array]: ...
