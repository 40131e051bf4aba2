from typing import Any

import numpy as np
from numpy.typing import NDArray

class Rows:
    def __init__(
        self,
        values: NDArray[Any],
        shift: NDArray[np.float64] | None = None,
        threshold: float | None = None,
        shifts_rows: bool = False,
    ) -> None: ...
