from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.boosting.source import Source

def find_edges(
    sample: Any, weights: NDArray[np.float64] | None, most_bins: int, threads: int
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int32]]: ...
def code_dense(
    source: Source, edges: Any, codes_out: NDArray[np.uint8], threads: int
) -> NDArray[np.bool_]: ...
def code_sparse(
    matrix: Any, edges: Any, threads: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]: ...
