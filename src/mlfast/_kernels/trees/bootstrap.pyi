import numpy as np
from numpy.typing import NDArray

class Bootstrap:
    def __init__(
        self,
        rows: int,
        draws: int,
        weights: NDArray[np.float64] | None,
        balances_classes: bool,
    ) -> None: ...
    def rows_of(self, seed: int) -> NDArray[np.int32]: ...
