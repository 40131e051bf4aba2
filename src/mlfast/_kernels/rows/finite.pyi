from typing import Any

from numpy.typing import NDArray

def all_finite(values: NDArray[Any], threads: int) -> bool: ...
