from typing import Any

import numpy as np
from numpy.typing import NDArray

KINDS: dict[np.dtype[Any], int]

class Source:
    def __init__(
        self, columns: Any, chosen: NDArray[np.int64] | None = None
    ) -> None: ...
