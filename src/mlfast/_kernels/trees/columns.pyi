from typing import Any

MAX_SIZE: int

class Columns:
    def __init__(
        self, matrix: Any, has_missing: bool, needs_ranks: bool, threads: int
    ) -> None: ...
    @property
    def width(self) -> int: ...
