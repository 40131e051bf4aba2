from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.table import Table

class Screen:
    table: Table
    geometry: Geometry
    def __init__(self, table: Table, geometry: Geometry) -> None: ...

class StoredEntries(Screen): ...
