import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.boosting.losses import Objective

def settle_leaves(
    objective: Objective,
    output: int,
    leaves: NDArray[np.int64],
    nodes: int,
    rate: float,
) -> NDArray[np.float64]: ...
def draw_subsample(
    fractions: NDArray[np.float64], wanted: int
) -> NDArray[np.bool_]: ...
