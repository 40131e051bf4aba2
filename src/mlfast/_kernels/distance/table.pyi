from typing import Any

MAX_SIZE: int

class Table:
    def __init__(self, matrix: Any) -> None: ...
    def __len__(self) -> int: ...
